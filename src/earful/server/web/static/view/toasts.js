// Passing messages, the chance to undo a removal, and the warning that nothing is being saved.

import { onChange } from "../state/changes.js";
import { desk } from "../state/desk.js";
import { records } from "../state/library.js";
import { storage } from "../state/storage.js";
import { listeningId } from "../work/dictation.js";
import { remove, restore } from "../work/runner.js";
import { byId, set } from "./dom.js";
import { counted } from "./wording.js";

const DOUBLE_TAP_MS = 300;
let removedAtMs = -Infinity;

export const removed = () => [...records.values()].filter((record) => record.isRemoved);

// The second half of a double click lands on whatever has moved into the first one's place.
export function removeOnce(id, { detail, timeStamp, pointerType }) {
  const isRepeat =
    detail > 1 || (pointerType === "touch" && timeStamp - removedAtMs < DOUBLE_TAP_MS);
  if (isRepeat) return;
  removedAtMs = timeStamp;
  remove(id);
}

export function undoRemovals() {
  for (const { id } of removed()) restore(id);
}

byId("undo").onclick = undoRemovals;
addEventListener("beforeunload", (event) => {
  if (listeningId() || (storage.hasFailed && records.size)) event.preventDefault();
});

onChange(() => {
  const gone = removed();
  const names = gone.length === 1 ? gone[0].name : counted(gone.length, "transcript");
  set("removed", { hidden: !gone.length });
  set("removed-names", { textContent: `Removed ${names}` });
  set("notice", { hidden: !desk.notice, textContent: desk.notice });
  set("not-kept", { hidden: !storage.hasFailed });
});
