// The section "What is this?", with a card for each photo.

import { setUpPicker } from "./choosing.js";
import { act, actOnce, askForName, button, byId, edit, element, isKnown, showProgress, thumbnail } from "./parts.js";
import { batchesOf, model, request } from "./server.js";

const PHOTOS_AT_ONCE = 4;

const percent = (probability) => `${(100 * probability).toFixed(1)}%`;

let isCorrecting = false;
let versionShown = null;

async function predict(files) {
  byId("news").textContent = "";
  byId("predictions").replaceChildren();
  versionShown = model.status.version;
  let done = 0;
  for (const batch of batchesOf(files, PHOTOS_AT_ONCE)) {
    showProgress(`Looking at photo ${done + 1} of ${files.length}…`, done ? done / files.length : undefined);
    byId("predictions").append(...(await answersFor(batch)).map((answer, index) => card(answer, batch[index])));
    done += batch.length;
  }
}

// The server refuses a request in which no file is a photo. That mustn't stop the later ones.
async function answersFor(batch) {
  try {
    return await request("predict?top=3", { images: batch });
  } catch (error) {
    if (![400, 413].includes(error.code)) throw error;
    if (batch.length === 1) return [{ error: error.message }];
    return (await Promise.all(batch.map((file) => answersFor([file])))).flat();
  }
}

function card({ error, top, unfamiliar, nearest }, file) {
  const small = (text) => element("small", {}, text);
  if (error) return element("li", { className: "unreadable" }, element("strong", {}, "Not a photo"), small(error));
  const choices = top.map((choice) => `${choice.label} ${percent(choice.probability)}`);
  const answer = element("strong", {}, unfamiliar && byId("reject").checked ? "unknown" : choices.shift());
  const mostLike = nearest.slice(0, 1).map((photo) => `Most like ${photo.file} of ${photo.label}`);
  const details = element("div", {}, ...[...choices, ...mostLike].map(small));
  const item = element("li", {}, thumbnail(file), answer, details, small(file.name));
  if (model.status.allows_edits) {
    item.append(button("Correct", `Correct ${file.name}`, () => correct(file, answer, details)));
  }
  return item;
}

async function correct(file, answer, details) {
  const name = await askForName({
    heading: `What is in ${file.name}?`,
    action: "Learn it",
    hintFor: (typed) => (!typed || isKnown(typed) ? "" : "This will be a new class."),
  });
  if (!name) return;
  await actOnce(async () => {
    isCorrecting = true;
    await edit("correct", { name, images: file }).finally(() => (isCorrecting = false));
    answer.textContent = `Learned as ${name}`;
    details.replaceChildren();
  });
  answer.parentElement.querySelector("button").focus();
}

// Cards go when the model changes. They stay through a correction, so that the others can be corrected too.
document.addEventListener("model-changed", () => {
  if (!isCorrecting && versionShown !== model.status.version) byId("predictions").replaceChildren();
  byId("reject-choice").hidden = !model.status.can_reject;
  byId("cannot-reject").hidden = model.status.can_reject;
});
setUpPicker(byId("predict-photos"), (files) => act(() => predict(files)), { keepsShooting: false });
