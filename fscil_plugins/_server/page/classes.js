// The list of classes, with the photos of the one that is open.

import { actOnce, askForName, button, byId, edit, element, isKnown, photoCount, showBlob } from "./parts.js";
import { model, request, requestBlob } from "./server.js";
import { startAddingTo } from "./teaching.js";

const PHOTOS_AT_ONCE = 48;

let openClass = null;

function classRow({ name, images }) {
  const row = element("li", {}, element("span", { className: "name" }, name, element("small", {}, photoCount(images))));
  if (!model.status.allows_edits) return row;
  const list = element("div", { className: "learned" });
  const toggle = button("Photos", `Photos of ${name}`, () => {
    openClass = toggle.ariaExpanded === "true" ? null : name;
    showPhotos();
  });
  const showPhotos = () => {
    toggle.ariaExpanded = String(openClass === name);
    list.replaceChildren();
    if (openClass === name) listPhotos(name, list).catch((error) => (list.textContent = error.message));
  };
  showPhotos();
  row.append(
    toggle,
    button("Add", `Add photos to ${name}`, () => startAddingTo(name)),
    button("Rename", `Rename ${name}`, () => rename(name)),
    button("Remove", `Remove ${name}`, () => editList("remove", { name })),
    list,
  );
  return row;
}

async function listPhotos(name, list) {
  const photos = await request(`photos?${new URLSearchParams({ name })}`);
  const more = button("Show more", `Show more photos of ${name}`, () => showMore());
  const showMore = () => {
    more.before(...photos.splice(0, PHOTOS_AT_ONCE).map(learnedPhoto));
    more.hidden = !photos.length;
  };
  list.replaceChildren(more);
  showMore();
}

function learnedPhoto({ digest, file, label }) {
  const called = file || "a photo without a name";
  const figure = element(
    "figure",
    {},
    element("figcaption", {}, called),
    button("Move", `Move ${called} to another class`, () => move(digest, called, label)),
    button("Remove", `Remove the photo ${called}`, () => editList("forget", { photos: digest })),
  );
  // A model has no pixels. Where the server has none either, the name must do.
  const image = element("img", { alt: "" });
  requestBlob(`picture?${new URLSearchParams({ digest })}`)
    .then((blob) => showBlob(image, blob))
    .then(() => figure.prepend(image), () => {});
  return figure;
}

async function editList(address, fields) {
  await actOnce(() => edit(address, fields));
  byId("classes-heading").focus({ preventScroll: true }); // The button that had the focus may be gone.
}

async function rename(name) {
  const joins = (typed) => typed !== name && isKnown(typed);
  const newName = await askForName({
    heading: `Rename ${name}`,
    action: "Rename",
    suggestion: name,
    hintFor: (typed) => (joins(typed) ? `There is a class ${typed} already. The two will become one.` : ""),
  });
  if (!newName || newName === name) return;
  if (joins(newName)) editList("merge", { name, into: newName });
  else editList("rename", { name, new_name: newName });
}

async function move(digest, called, label) {
  const name = await askForName({
    heading: `Move ${called}`,
    action: "Move",
    hintFor: (typed) => (!typed || isKnown(typed) ? "" : "This will be a new class."),
  });
  if (name && name !== label) editList("relabel", { name, photos: digest });
}

document.addEventListener("model-changed", () => {
  const { status, classes } = model;
  byId("history").hidden = !status.allows_edits;
  byId("undo").disabled = status.edits_to_undo === 0;
  byId("redo").disabled = status.edits_to_redo === 0;
  byId("classes-heading").textContent = `${classes.length} classes`;
  byId("classes").replaceChildren(...classes.map(classRow));
  byId("known-names").replaceChildren(...classes.map(({ name }) => element("option", { value: name })));
});
byId("undo").onclick = () => editList("undo", {});
byId("redo").onclick = () => editList("redo", {});
