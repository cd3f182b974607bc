// Choosing photos: from a dialogue, by dropping files or folders, or with a camera.

import { act, byId, element, photoCount } from "./parts.js";

const LITTER = /^(\.|__MACOSX$|@eaDir$|Thumbs\.db$|desktop\.ini$)/i;

export function setUpPicker(picker, onPhotos, { keepsShooting }) {
  const [files, capture] = picker.querySelectorAll("input");
  for (const input of [files, capture]) {
    input.onchange = () => {
      if (input.files.length) onPhotos([...input.files]);
      input.value = "";
    };
  }
  picker.querySelector(".choose").onclick = () => files.click();
  // Browsers lend the camera only to localhost and to HTTPS. Elsewhere, a phone opens its own camera app.
  picker.querySelector(".camera").onclick = () =>
    navigator.mediaDevices ? act(() => openCamera(onPhotos, keepsShooting)) : capture.click();
  picker.ondragover = () => picker.classList.add("over");
  picker.ondragleave = () => picker.classList.remove("over");
  picker.ondrop = (event) => {
    picker.classList.remove("over");
    // What was dropped can be asked for only during the event.
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const dropped = items.map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
    act(async () => {
      const photos = (await Promise.all(dropped.map(filesIn))).flat();
      if (!photos.length) throw new Error("There are no photos in what you dropped.");
      onPhotos(photos);
    });
  };
}

async function filesIn(entry) {
  if (entry instanceof File) return [entry];
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const reader = entry.createReader();
  const children = [];
  for (;;) {
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!some.length) break;
    children.push(...some.filter((child) => !LITTER.test(child.name)));
  }
  children.sort((one, other) => one.name.localeCompare(other.name));
  return (await Promise.all(children.map(filesIn))).flat();
}

let photosTaken = 0;

async function openCamera(onPhotos, keepsShooting) {
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } }).catch(() => {
    throw new Error("There is no camera, or the browser may not use it.");
  });
  const dialog = byId("camera-dialog");
  const video = dialog.querySelector("video");
  video.srcObject = stream;
  await video.play();
  dialog.onclose = () => stream.getTracks().forEach((track) => track.stop());
  byId("taken").textContent = "";
  let takenNow = 0;
  byId("shoot").onclick = async () => {
    const canvas = element("canvas", { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    const jpeg = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
    onPhotos([new File([jpeg], `camera ${++photosTaken}.jpg`)]);
    if (keepsShooting) byId("taken").textContent = photoCount(++takenNow);
    else dialog.close();
  };
  dialog.showModal();
}
