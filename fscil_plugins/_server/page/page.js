// The page of `fscil serve`. Names of classes and files only ever become text, and never markup.

const REJECTION_RATE = 0.05;
const byId = (id) => document.getElementById(id);

let status = null; // What GET /status said.
let classes = [];
let shots = []; // The files of the class that is being taught.
let reviewed = null; // The fields that the review on the screen is about.
let queue = Promise.resolve();

// Talking to the server

async function request(address, fields) {
  const token = sessionStorage.getItem("token");
  const options = { headers: token ? { Authorization: `Bearer ${token}` } : {} };
  if (fields) {
    options.method = "POST";
    options.body = new FormData();
    for (const [name, value] of Object.entries(fields)) {
      for (const one of [value].flat()) options.body.append(name, one);
    }
  }
  const response = await fetch(address, options).catch(() => {
    throw new Error("The server doesn't answer. Is it still running?");
  });
  if (response.status === 401) {
    byId("token-form").hidden = false;
    byId("token").focus();
    throw new Error(token ? "That token is wrong." : "");
  }
  const answer = await response.json().catch(() => ({ detail: `The server failed with status ${response.status}.` }));
  if (response.ok) return answer;
  throw new Error(Array.isArray(answer.detail) ? answer.detail.map((fault) => fault.msg).join(" ") : answer.detail);
}

// Actions run one after the other, and show their errors on the page.
function act(action) {
  queue = queue.then(async () => {
    byId("error").textContent = "";
    document.body.classList.add("busy");
    try {
      await action();
    } catch (error) {
      byId("news").textContent = "";
      byId("error").textContent = error.message;
    } finally {
      document.body.classList.remove("busy");
    }
  });
}

function checkLimits(files) {
  const { images, bytes } = status.limits;
  if (files.length > images) throw new Error(`Choose at most ${images} photos at a time.`);
  if (files.reduce((sum, file) => sum + file.size, 0) > bytes) {
    throw new Error(`These photos are past the limit of ${bytes / 2 ** 20} MiB. Choose fewer at a time.`);
  }
}

async function edit(address, fields) {
  const answer = await request(address, fields);
  await refresh();
  byId("predictions").replaceChildren(); // They were made by the model as it was.
  byId("news").textContent = [answer.summary, ...answer.warnings].join("\n");
}

// Pieces of the page

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function button(text, label, onclick) {
  const node = element("button", { type: "button", onclick }, text);
  node.setAttribute("aria-label", label);
  return node;
}

function thumbnail(file) {
  const image = element("img", { src: URL.createObjectURL(file), alt: file.name });
  image.onload = image.onerror = () => URL.revokeObjectURL(image.src);
  return image;
}

const percent = (probability) => `${(100 * probability).toFixed(1)}%`;
const photoCount = (count) => (count === 1 ? "1 photo" : `${count} photos`);

// Choosing photos

function setUpPicker(picker, onPhotos, { keepsShooting }) {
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
    if (event.dataTransfer.files.length) onPhotos([...event.dataTransfer.files]);
  };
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
  byId("shoot").onclick = async () => {
    const canvas = element("canvas", { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    const jpeg = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
    onPhotos([new File([jpeg], `camera ${++photosTaken}.jpg`)]);
    if (keepsShooting) byId("taken").textContent = photoCount(shots.length);
    else dialog.close();
  };
  dialog.showModal();
}

// Predicting

async function predict(files) {
  checkLimits(files);
  byId("news").textContent = "";
  const rejection = status.can_reject && byId("reject").checked ? `&reject=${REJECTION_RATE}` : "";
  const predictions = await request(`predict?top=3${rejection}`, { images: files });
  byId("predictions").replaceChildren(...predictions.map((prediction, index) => card(prediction, files[index])));
}

function card({ label, top }, file) {
  const choices = top.map((choice) => `${choice.label} ${percent(choice.probability)}`);
  const answer = label === null ? "unknown" : choices.shift();
  const details = [...choices, file.name].map((text) => element("small", {}, text));
  return element("li", {}, thumbnail(file), element("strong", {}, answer), ...details);
}

// Teaching

const typedName = () => byId("name").value.trim().normalize("NFC");
const isKnown = (name) => classes.some((known) => known.name === name);

function showTeaching() {
  reviewed = null;
  byId("review").hidden = true;
  byId("teach-hint").textContent = isKnown(typedName())
    ? "The model knows this class, so the photos will be added to it."
    : "About five photos, each of another example or from another side.";
}

function setShots(files) {
  shots = files;
  const items = shots.map((file) => {
    const leaveOut = button("×", `Leave out ${file.name}`, () => {
      setShots(shots.filter((other) => other !== file));
      byId("teach-photos").querySelector(".choose").focus();
    });
    return element("li", {}, thumbnail(file), leaveOut);
  });
  byId("shots").replaceChildren(...items);
  showTeaching();
}

function clearTeaching() {
  byId("name").value = "";
  setShots([]);
  byId("name").focus();
}

async function review() {
  if (!shots.length) throw new Error("Choose the class's photos first.");
  checkLimits(shots);
  const fields = { name: typedName(), images: shots, extend: isKnown(typedName()) };
  const answer = await request("review", fields);
  if (fields.name !== typedName() || fields.images !== shots) return; // They were changed meanwhile.
  reviewed = fields;
  const odd = answer.review.out_of_place ? answer.review.odd_one : null;
  shots.forEach((file, index) => byId("shots").children[index].classList.toggle("odd", file.name === odd));
  const warnings = odd ? [`${odd} looks out of place.`, ...answer.warnings] : answer.warnings;
  byId("findings").replaceChildren(
    ...warnings.map((text) => element("li", { className: "warning" }, text)),
    ...findings(answer.review).map((text) => element("li", {}, text)),
  );
  byId("review").hidden = false;
  byId("review").focus();
}

function findings({ name, photos, agreement, typical_agreement: typical, nearest }) {
  const lines = [`${name} gets ${photoCount(photos)}.`];
  if (agreement !== null) {
    const comparison = typical === null ? "" : `, against ${typical.toFixed(2)} in the known classes`;
    lines.push(`Their likeness to each other is ${agreement.toFixed(2)}${comparison}.`);
  }
  const neighbours = nearest.map(([other, similarity]) => `${other} (${similarity.toFixed(2)})`);
  return [...lines, `Nearest known classes: ${neighbours.join(", ")}.`];
}

async function accept() {
  if (!reviewed) return;
  await edit("classes", reviewed);
  clearTeaching();
}

// The list of classes

function classRow({ name, images }) {
  const row = element("li", {}, element("span", { className: "name" }, name, element("small", {}, photoCount(images))));
  if (status.allows_edits) {
    row.append(
      button("Add photos", `Add photos to ${name}`, () => startMoreShots(name)),
      button("Rename", `Rename ${name}`, () => askForNewName(name)),
      button("Remove", `Remove ${name}`, () => editList("remove", { name })),
    );
  }
  return row;
}

function editList(address, fields) {
  act(async () => {
    await edit(address, fields);
    byId("classes-heading").focus(); // The button that had the focus may be gone.
  });
}

function startMoreShots(name) {
  byId("name").value = name;
  showTeaching();
  byId("teach-photos").querySelector(".choose").focus();
}

function askForNewName(name) {
  const dialog = byId("rename-dialog");
  byId("rename-heading").textContent = `Rename ${name}`;
  byId("new-name").value = name;
  dialog.returnValue = "";
  dialog.onclose = () => {
    const newName = byId("new-name").value;
    if (dialog.returnValue && newName !== name) editList("rename", { name, new_name: newName });
  };
  dialog.showModal();
  byId("new-name").select();
}

async function refresh() {
  status = await request("status");
  classes = await request("classes");
  document.title = byId("title").textContent = status.name;
  byId("token-form").hidden = true;
  document.querySelector("main").hidden = false;
  byId("teach").hidden = byId("undo").hidden = !status.allows_edits;
  byId("undo").disabled = status.edits_to_undo === 0;
  byId("reject-choice").hidden = !status.can_reject;
  byId("cannot-reject").hidden = status.can_reject;
  byId("classes-heading").textContent = `${classes.length} classes`;
  byId("classes").replaceChildren(...classes.map(classRow));
  byId("known-names").replaceChildren(...classes.map(({ name }) => element("option", { value: name })));
  showTeaching();
}

// Starting

// A photo that is dropped beside a picker would otherwise replace the page.
for (const type of ["dragover", "drop"]) document.addEventListener(type, (event) => event.preventDefault());
setUpPicker(byId("predict-photos"), (files) => act(() => predict(files)), { keepsShooting: false });
setUpPicker(byId("teach-photos"), (files) => setShots([...shots, ...files]), { keepsShooting: true });
byId("name").oninput = showTeaching;
byId("accept").onclick = () => act(accept);
byId("discard").onclick = clearTeaching;
byId("undo").onclick = () => editList("undo", {});
byId("teach-form").onsubmit = (event) => {
  event.preventDefault();
  act(review);
};
byId("token-form").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.replace(/[^!-~]/g, ""));
  act(refresh);
};
act(refresh);
