// The page's controls, and the line that shows the server's state.

import { call } from "./api.js";
import { dictate } from "./dictation.js";
import { resumeJobs, transcribe } from "./files.js";

const WATCH_MS = 3000;
const byId = (id) => document.getElementById(id);
let models = [];

function fields() {
  const chosen = {
    model: models.length > 1 && byId("model").value,
    language: byId("language").value,
    translate: byId("translate").checked,
  };
  return Object.fromEntries(Object.entries(chosen).filter(([, value]) => value));
}

function fillSelect(select, options) {
  const before = select.value;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  if (options.some(([value]) => value === before)) select.value = before;
}

function showCapabilities() {
  const can = models.find((model) => model.id === byId("model").value).capabilities;
  const names = new Intl.DisplayNames(["en"], { type: "language" });
  const codes = can.language_hint ? can.languages : [];
  const languages = codes.map((code) => [code, names.of(code)]);
  languages.sort((a, b) => a[1].localeCompare(b[1]));
  fillSelect(byId("language"), [["", "Detect"], ...languages]);
  byId("translate").disabled = !can.translation;
  byId("translate").checked &&= can.translation;
}

async function showServer() {
  await call("health");
  const { data } = await (await call("v1/models")).json();
  if (JSON.stringify(data) !== JSON.stringify(models)) {
    models = data;
    fillSelect(byId("model"), models.map(({ id }) => [id, id]));
    byId("model-label").hidden = models.length < 2;
    showCapabilities();
  }
  const metrics = await (await call("metrics")).text();
  const gauge = (name) => Number(metrics.match(new RegExp(`^earful_${name} (.*)$`, "m"))[1]);
  const running = gauge("requests_running") + gauge("jobs_running") + gauge("live_connections");
  const waiting = gauge("queue_depth");
  const load = running + waiting ? `${running} running, ${waiting} waiting` : "queue empty";
  return `Model ${byId("model").value} · ${load}`;
}

async function watchServer() {
  if (!document.hidden || !models.length) {
    const [state, text] = await showServer().then(
      (description) => ["ready", description],
      (error) => ["waiting", error.status ? `Server: ${error.message}` : "No answer from the server"],
    );
    byId("server").dataset.state = state;
    byId("server").textContent = text;
  }
  setTimeout(watchServer, WATCH_MS);
}

function take(files) {
  for (const file of files) transcribe(file, fields());
}

byId("model").onchange = showCapabilities;
byId("choose").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => {
  take([...target.files]);
  target.value = "";
};
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  take(event.dataTransfer.files);
};

let recording = null;
byId("dictate").disabled = !navigator.mediaDevices;
byId("microphone-note").hidden = Boolean(navigator.mediaDevices);
byId("dictate").onclick = async ({ target: button }) => {
  if (recording) return recording.abort();
  recording = new AbortController();
  Object.assign(button, { textContent: "Stop", className: "recording" });
  await dictate(fields(), recording.signal);
  Object.assign(button, { textContent: "Dictate", className: "" });
  recording = null;
};

watchServer();
resumeJobs();
