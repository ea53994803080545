// Where a transcript begins: chosen files, dropped files and folders, and dictation.

import { onChange } from "../state/changes.js";
import { chosenFields } from "../state/choices.js";
import { tell } from "../state/desk.js";
import { listeningId, startDictation } from "../work/dictation.js";
import { addFile } from "../work/runner.js";
import { byId, set } from "./dom.js";
import { droppedFiles } from "./dropped.js";
import { open } from "./navigation.js";
import { counted } from "./wording.js";

function take(files) {
  const fields = chosenFields();
  const ids = files.map((file) => addFile(file, fields));
  if (ids.length) begin(ids[0]);
}

function begin(id) {
  navigator.storage?.persist().catch(() => {}); // or the browser may clear its data when space is low
  open(id);
}

byId("choose").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => {
  take([...target.files]);
  target.value = "";
};

const hasFiles = (event) => event.dataTransfer.types.includes("Files");
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondragover = (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondrop = async (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("dragging");
  try {
    const { files, leftOut } = await droppedFiles(event.dataTransfer);
    take(files);
    if (!files.length) tell("That folder holds no audio or video.");
    else if (leftOut) tell(`Left out ${counted(leftOut, "file")} with no audio or video.`);
  } catch (error) {
    tell(`That folder cannot be read: ${error.message}`);
  }
};

const dictate = byId("dictate");
dictate.disabled = !navigator.mediaDevices;
byId("microphone-note").hidden = Boolean(navigator.mediaDevices);
dictate.onclick = async () => {
  if (dictate.ariaBusy) return;
  dictate.ariaBusy = "true";
  try {
    begin(listeningId() ?? (await startDictation(chosenFields())));
  } catch (error) {
    tell(error.message);
  }
  dictate.ariaBusy = null;
};

onChange(() =>
  set(dictate.lastChild, { textContent: listeningId() ? "Back to dictation" : "Dictate" }),
);
