// What the user can do to a transcript, and the loop that makes the work follow the library:
// whatever is "working" gets transcribed, and whatever stays removed gets erased.

import { eraseAudio, keepAudio } from "../state/audio.js";
import { onChange } from "../state/changes.js";
import { add, erase, records, refresh, report, update } from "../state/library.js";
import { SCOPE } from "../state/storage.js";
import { OPTION_REFUSED, stopListening, transcribeDictation } from "./dictation.js";
import { transcribeFile } from "./files.js";
import { discardJob } from "./jobs.js";

const UNDO_MS = 10_000;
const running = new Map(); // an AbortController for each record that is worked on
const erasing = new Map(); // a timer for each removed record

export function addFile(file, fields) {
  const id = add({ kind: "file", name: file.name, sizeBytes: file.size, fields });
  keepAudio(id, file);
  return id;
}

export function cancel(id) {
  const { jobId } = records.get(id);
  if (jobId) discardJob(jobId);
  update(id, { status: "cancelled", jobId: null });
}

// It keeps its options, unless they were what the server refused.
export function retry(id, currentFields) {
  const { fields, error } = records.get(id);
  update(id, {
    status: "working",
    error: null,
    retriesJob: true,
    fields: OPTION_REFUSED.includes(error?.code) ? currentFields : fields,
  });
}

export const remove = (id) => update(id, { isRemoved: true });
export const restore = (id) => update(id, { isRemoved: false });

export function startRunner() {
  onChange(reconcile);
}

const needsWork = (record) => record?.status === "working" && !record.isRemoved;

function reconcile() {
  for (const [id, controller] of running) {
    if (!needsWork(records.get(id))) controller.abort();
  }
  for (const [id, timer] of erasing) {
    if (records.get(id)?.isRemoved) continue;
    clearTimeout(timer);
    erasing.delete(id);
  }
  for (const [id, record] of records) {
    if (needsWork(record) && !running.has(id)) run(id);
    if (record.isRemoved && !erasing.has(id)) erasing.set(id, setTimeout(purge, UNDO_MS, record));
  }
}

function purge({ id, jobId }) {
  if (jobId) discardJob(jobId);
  eraseAudio(id);
  erase(id);
}

async function run(id) {
  const controller = new AbortController();
  const { signal } = controller;
  running.set(id, controller);
  const work = async () => {
    await refresh(id);
    const record = records.get(id);
    if (!needsWork(record)) return;
    await (record.kind === "dictation" ? transcribeDictation : transcribeFile)(id, signal);
  };
  try {
    // One tab does the work, and another takes over if it closes. Plain HTTP has no locks.
    await (navigator.locks?.request(`${SCOPE}${id}`, { signal }, work) ?? work());
  } catch ({ message, code }) {
    if (!signal.aborted)
      update(id, { status: "failed", error: { message, code }, retriesJob: false });
  }
  stopListening(id);
  running.delete(id);
  report(id, null);
}
