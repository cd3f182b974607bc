// Starts the page of `fscil serve`. Each section shows itself anew on the event "model-changed".

import "./classes.js";
import { act, byId, refresh } from "./parts.js";
import "./predicting.js";
import { model } from "./server.js";
import "./teaching.js";

document.addEventListener("model-changed", () => {
  document.title = byId("title").textContent = model.status.name;
  byId("token-form").hidden = true;
  document.querySelector("main").hidden = false;
  byId("teach").hidden = !model.status.allows_edits;
});

// A photo that is dropped beside a picker would otherwise replace the page.
for (const type of ["dragover", "drop"]) document.addEventListener(type, (event) => event.preventDefault());

// The second half of a double click would act again, or on whatever has moved under the pointer.
document.querySelector("main").addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button")) return;
    event.stopPropagation();
    event.preventDefault();
  },
  { capture: true },
);

byId("token-form").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.replace(/[^!-~]/g, ""));
  act(refresh);
};
act(refresh);
