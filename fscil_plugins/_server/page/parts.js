// What all sections of the page use. Names of classes and files only ever become text, and never markup.

import { model, readModel, requestBlob, sendEdit } from "./server.js";

export const byId = (id) => document.getElementById(id);
export const photoCount = (count) => (count === 1 ? "1 photo" : `${count} photos`);
export const asName = (typed) => typed.trim().normalize("NFC");
export const isKnown = (name) => model.classes.some((known) => known.name === name);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function button(text, label, onclick) {
  const node = element("button", { type: "button", onclick }, text);
  node.setAttribute("aria-label", label);
  return node;
}

export function showBlob(image, blob) {
  image.src = URL.createObjectURL(blob);
  return image.decode().finally(() => URL.revokeObjectURL(image.src));
}

let thumbnailQueue = Promise.resolve();

// The server makes a picture of what the browser can't show, such as HEIC and TIFF.
export function thumbnail(file) {
  const image = element("img", { alt: file.name });
  showBlob(image, file).catch(() => {
    const fromServer = async () => showBlob(image, await requestBlob("thumbnail", { image: file }));
    thumbnailQueue = thumbnailQueue.then(fromServer).catch(() => image.removeAttribute("src"));
  });
  return image;
}

// Without a share, the bar only shows that work goes on.
export function showProgress(text, share) {
  byId("working").hidden = false;
  byId("working-text").textContent = text;
  if (share === undefined) byId("working-bar").removeAttribute("value");
  else byId("working-bar").value = share;
}

export const whileSending = (files, afterwards) => (share) =>
  share < 1 ? showProgress(`Sending ${photoCount(files.length)}…`, share) : showProgress(afterwards);

let queue = Promise.resolve();

// Actions run one after the other, and show their errors on the page.
export function act(action) {
  queue = queue.then(async () => {
    byId("error").textContent = "";
    try {
      await action();
    } catch (error) {
      byId("news").textContent = "";
      byId("error").textContent = await recoverFrom(error);
    } finally {
      byId("working").hidden = true;
    }
  });
  return queue;
}

async function recoverFrom({ code, message }) {
  if (code === 401) {
    byId("token-form").hidden = false;
    byId("token").focus();
    return sessionStorage.getItem("token") ? "That token is wrong." : "";
  }
  if (code !== 409) return message;
  return refresh().then(
    () => `${message} The page now shows the model as it is.`,
    () => message,
  );
}

export async function refresh() {
  await readModel();
  document.dispatchEvent(new Event("model-changed"));
}

let isEditing = false;

// Runs an action that edits. Until it has ended, nothing else can be started, changed or discarded.
export async function actOnce(action) {
  if (isEditing) return;
  isEditing = byId("controls").disabled = true;
  await act(async () => {
    try {
      await action();
    } finally {
      isEditing = byId("controls").disabled = false;
    }
  });
}

// Once the server has saved an edit, nothing that follows may make it look failed.
export async function edit(address, fields, onProgress) {
  showProgress("Saving…");
  const answer = await sendEdit(address, fields, onProgress);
  await refresh().catch(() => document.dispatchEvent(new Event("model-changed")));
  byId("news").textContent = [answer.summary, ...answer.warnings].join("\n");
  return answer;
}

// Gives the name that the user types, or null if they cancel.
export function askForName({ heading, action, suggestion = "", hintFor = () => "" }) {
  const [dialog, input] = [byId("name-dialog"), byId("asked-name")];
  byId("name-heading").textContent = heading;
  byId("name-action").textContent = action;
  input.value = suggestion;
  input.oninput = () => (byId("name-hint").textContent = hintFor(asName(input.value)));
  input.oninput();
  dialog.returnValue = "";
  dialog.showModal();
  input.select();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue ? asName(input.value) : null)));
}
