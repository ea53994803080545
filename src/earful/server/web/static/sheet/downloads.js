// The buttons that copy and download the open transcript.

import { audioOf } from "../state/audio.js";
import { onChange } from "../state/changes.js";
import { openRecord, shownParagraphs, tell } from "../state/desk.js";
import { updateServer } from "../state/server.js";
import { withStop } from "../text/words.js";
import { byId, element, set } from "../view/dom.js";
import { sentence } from "../view/wording.js";
import { recordingOf } from "../work/dictation.js";
import { curlCommand, plainText, rendered } from "../work/exports.js";

const SAVING_MS = 60_000;
const MAX_TITLE_CHARACTERS = 255;
const menu = byId("downloads");

async function copy(text, what) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Browsers offer no clipboard API over plain HTTP, so copy from a temporary field.
    const [focused, field] = [
      document.activeElement,
      element("textarea", { value: text, className: "unseen" }),
    ];
    byId("toasts").appendChild(field).select();
    const isCopied = document.execCommand("copy");
    field.remove();
    focused.focus();
    if (!isCopied) return tell("The browser did not allow copying.");
  }
  tell(`Copied the ${what}.`);
}

const titleOf = ({ kind, name }) => (kind === "file" ? name.replace(/(.)\.[^.]*$/, "$1") : name);

function save(blob, record, extension) {
  const href = URL.createObjectURL(blob);
  const stem = titleOf(record).replaceAll(":", ".");
  element("a", { href, download: `${stem}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
}

async function download({ format, extension }) {
  const record = openRecord();
  menu.ariaBusy = "true";
  try {
    const title = titleOf(record).slice(0, MAX_TITLE_CHARACTERS);
    save(new Blob([await rendered(record, format, title)]), record, extension);
  } catch (error) {
    if (error.status === 401) updateServer({ isAskingForKey: true });
    else tell(`${withStop(sentence(error.message))} Copy text works without the server.`);
  }
  menu.ariaBusy = null;
}

byId("copy").onclick = () => copy(plainText(), "text");
byId("curl").onclick = () => copy(curlCommand(openRecord()), "command");
byId("recording").onclick = async () => {
  const record = openRecord();
  const wav = record.status === "done" ? audioOf(record.id) : (await recordingOf(record)).wav();
  save(wav, record, "wav");
};
for (const button of menu.querySelectorAll("[data-format]")) {
  button.onclick = () => download(button.dataset);
}

export function closeMenu() {
  if (menu.contains(document.activeElement)) menu.firstElementChild.focus();
  menu.open = false;
}

document.addEventListener("click", ({ target }) => {
  if (menu.open && !target.closest("summary")) closeMenu();
});

onChange(() => {
  const record = openRecord();
  if (!record) return;
  const hasText = shownParagraphs().length > 0;
  const hasRecording =
    record.kind === "dictation" && (record.status !== "done" || Boolean(audioOf(record.id)));
  set("copy", { hidden: !hasText });
  set(menu, { hidden: !hasText && !hasRecording });
  set("recording", { hidden: !hasRecording });
  for (const button of menu.querySelectorAll("[data-format]")) set(button, { hidden: !hasText });
  set("curl", { hidden: record.kind !== "file" });
});
