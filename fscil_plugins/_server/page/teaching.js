// The section "Teach a class": photos and a name, their review, and accepting it.

import { setUpPicker } from "./choosing.js";
import { actOnce, asName, button, byId, edit, element, isKnown, photoCount, thumbnail, whileSending } from "./parts.js";
import { batchesOf, model, request } from "./server.js";

// Photos count as less alike than usual under this share of the known classes' likeness.
const LEAST_USUAL_LIKENESS = 0.7;

let shots = []; // Each has a file and its item in the list.
let reviewed = null; // The name and the readable files that the review on the screen is about.

const typedName = () => asName(byId("name").value);
const focusPicker = () => byId("teach-photos").querySelector(".choose").focus();

function closeReview() {
  reviewed = null;
  byId("review").hidden = true;
  byId("teach-hint").textContent = isKnown(typedName())
    ? "The model knows this class, so the photos will be added to it."
    : "About five photos, each of another example or from another side.";
}

function setShots(kept) {
  shots = kept;
  byId("shots").replaceChildren(...shots.map((shot) => shot.item));
  closeReview();
}

function newShot(file) {
  const leaveOut = button("×", `Leave out ${file.name}`, () => {
    setShots(shots.filter((other) => other !== shot));
    focusPicker();
  });
  const shot = { file, item: element("li", {}, thumbnail(file), leaveOut, element("small")) };
  return shot;
}

function mark(shot, text) {
  shot.item.classList.toggle("odd", Boolean(text));
  shot.item.querySelector("small").textContent = text;
}

function clear() {
  byId("name").value = "";
  setShots([]);
}

export function startAddingTo(name) {
  byId("name").value = name;
  closeReview();
  focusPicker();
}

async function review() {
  if (!shots.length) throw new Error("Choose the class's photos first.");
  const [name, looked] = [typedName(), shots];
  const [warnings, readable, reviews] = [[], [], []];
  let first = 0;
  for (const images of batchesOf(looked.map((shot) => shot.file))) {
    const onProgress = whileSending(images, `Looking at ${photoCount(images.length)}…`);
    const fields = { name, images, extend: isKnown(name), version: model.status.version };
    const answer = await request("review", fields, { onProgress });
    const doubtful = (answer.review?.doubtful ?? []).map(([position]) => position);
    images.forEach((file, position) => {
      const isUnreadable = answer.unreadable.includes(position);
      mark(looked[first + position], isUnreadable ? "left out" : doubtful.includes(position) ? "out of place" : "");
      if (!isUnreadable) readable.push(file);
    });
    warnings.push(...answer.warnings, ...doubtful.map((position) => `${images[position].name} looks out of place.`));
    if (answer.review) reviews.push(answer.review);
    first += images.length;
  }
  if (looked !== shots) return; // More were dropped meanwhile.
  if (!reviews.length) throw new Error(`${name} has all of these photos already.`);
  reviewed = { name, files: readable };
  byId("findings").replaceChildren(
    ...warnings.map((text) => element("li", { className: "warning" }, text)),
    ...findings(name, reviews).map((text) => element("li", {}, text)),
  );
  byId("review").hidden = false;
}

function findings(name, reviews) {
  const { agreement, typical_agreement: typical, nearest, doubtful } = reviews[0];
  const lines = [`${name} gets ${photoCount(reviews.reduce((sum, one) => sum + one.photos, 0))}.`];
  if (agreement !== null && typical !== null && !doubtful.length) {
    const areAlike = agreement >= LEAST_USUAL_LIKENESS * typical;
    lines.push(areAlike ? "They look like each other." : "They differ more than a class's photos usually do.");
  }
  return [...lines, `The most similar classes are ${nearest.map(([other]) => other).join(", ")}.`];
}

async function accept() {
  if (!reviewed) return;
  const { name, files } = reviewed;
  const accepted = shots;
  for (const images of batchesOf(files)) {
    const onProgress = whileSending(images, `Learning ${photoCount(images.length)}…`);
    await edit("classes", { name, images, extend: isKnown(name) }, onProgress);
  }
  if (accepted === shots) clear();
}

document.addEventListener("model-changed", closeReview);
setUpPicker(byId("teach-photos"), (files) => setShots([...shots, ...files.map(newShot)]), { keepsShooting: true });
byId("name").oninput = closeReview;
byId("accept").onclick = () => actOnce(accept).then(() => byId("name").focus());
byId("discard").onclick = () => {
  clear();
  byId("name").focus();
};
byId("teach-form").onsubmit = (event) => {
  event.preventDefault();
  actOnce(review).then(() => (reviewed ? byId("review") : byId("name")).focus());
};
