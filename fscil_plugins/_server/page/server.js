// Talks to the server, and keeps what it last said about the model.

const RETRIES = 3;
const PAUSE_MILLISECONDS = 1500;

export const model = { status: null, classes: [] };

export class Refusal extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

// One attempt. Unlike fetch, XMLHttpRequest says how far an upload has come.
function attempt(address, fields, { key, onProgress }) {
  return new Promise((resolve) => {
    const call = new XMLHttpRequest();
    call.open(fields ? "POST" : "GET", address);
    call.responseType = "blob";
    const token = sessionStorage.getItem("token");
    if (token) call.setRequestHeader("Authorization", `Bearer ${token}`);
    if (key) call.setRequestHeader("Idempotency-Key", key);
    if (onProgress) call.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    call.onloadend = () => resolve(call);
    const form = new FormData();
    for (const [name, value] of Object.entries(fields ?? {})) {
      for (const one of [value].flat()) form.append(name, one);
    }
    call.send(fields ? form : null);
  });
}

// The connection broke, or a proxy lost the server. The request may have been carried out all the same.
const isUnanswered = (call) => [0, 502, 504].includes(call.status);

export async function requestBlob(address, fields, options = {}) {
  let call = await attempt(address, fields, options);
  let mayHaveArrived = false;
  for (let retry = 0; retry < RETRIES && (isUnanswered(call) || call.status === 503); retry++) {
    mayHaveArrived ||= isUnanswered(call);
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
    call = await attempt(address, fields, options);
  }
  if (call.status >= 200 && call.status < 300) return call.response;
  if (options.key && (mayHaveArrived || isUnanswered(call))) {
    const message = "The connection was lost, so the change may or may not have been saved. Check the list of classes.";
    throw new Refusal(call.status, message);
  }
  throw new Refusal(call.status, await reasonOf(call));
}

async function reasonOf(call) {
  if (isUnanswered(call)) return "The server doesn't answer. Is it still running?";
  try {
    const { detail } = JSON.parse(await call.response.text());
    return Array.isArray(detail) ? detail.map((fault) => fault.msg).join(" ") : detail;
  } catch {
    return call.status === 413 ? "These photos are too large to send at once." : "The server couldn't do that.";
  }
}

export async function request(address, fields, options) {
  return JSON.parse(await (await requestBlob(address, fields, options)).text());
}

// An edit carries the version that the page shows, and a key by which a retry isn't carried out twice.
export async function sendEdit(address, fields, onProgress) {
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const answer = await request(address, { ...fields, version: model.status.version }, { key, onProgress });
  model.status.version = answer.version;
  model.classes = answer.classes;
  return answer;
}

export async function readModel() {
  // The version comes first. If an edit falls between the two, the page counts as stale, which is the safe side.
  const status = await request("status");
  Object.assign(model, { status, classes: await request("classes") });
}

// Divides files into as few requests of about equal numbers as the server's limits allow.
export function batchesOf(files, mostImages = model.status.limits.images) {
  const mostBytes = 0.99 * model.status.limits.bytes; // A request has the files' names too.
  const perBatch = Math.ceil(files.length / Math.ceil(files.length / mostImages));
  const batches = [];
  let bytes = Infinity;
  for (const file of files) {
    bytes += file.size;
    if (bytes > mostBytes || batches.at(-1).length === perBatch) {
      batches.push([]);
      bytes = file.size;
    }
    batches.at(-1).push(file);
  }
  return batches;
}
