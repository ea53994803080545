// What the user can do to a transcript, and the loop that makes the work follow the library:
// whatever is "working" gets transcribed, and whatever stays removed gets erased.

import { audioOf, eraseAudio, keepAudio } from "../state/audio.js";
import { changed, onChange } from "../state/changes.js";
import { add, erase, records, refresh, report, update } from "../state/library.js";
import { server } from "../state/server.js";
import {
  finishDictation,
  OPTION_REFUSED,
  stopListening,
  transcribeDictation,
} from "./dictation.js";
import { transcribeFile } from "./files.js";
import { discardJob } from "./jobs.js";
import { claimNew, inOneTab } from "./one-tab.js";

const UNDO_MS = 10_000;
const FAULTS_OF_THE_FILE = ["invalid_audio", "too_large", "unfit"];
const running = new Map(); // an AbortController for each record that is worked on
const erasing = new Map(); // a timer for each removed record

export function addFile(file, fields) {
  const id = add({ kind: "file", name: file.name, sizeBytes: file.size, fields });
  claimNew(id);
  keepAudio(id, file);
  return id;
}

// Of a dictation, only the wait for its speakers can be cancelled.
export function cancel(id) {
  const { jobId, kind } = records.get(id);
  if (jobId) discardJob(jobId);
  if (kind === "dictation") finishDictation(id, { jobId: null });
  else update(id, { status: "cancelled", jobId: null });
}

// Only where another try could end otherwise.
export function canRetry({ id, kind, status, error, jobId, sizeBytes }) {
  if (status === "working" || status === "done") return false;
  if (kind === "file" && !jobId && !audioOf(id)) return false;
  if (error?.code === "over_upload_limit") return sizeBytes <= server.about?.max_upload;
  return !FAULTS_OF_THE_FILE.includes(error?.code);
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
    try {
      if (record.kind === "dictation") return await transcribeDictation(id, signal);
      const { details, paragraphs } = await transcribeFile(id, signal);
      await update(id, { status: "done", details }, paragraphs);
    } finally {
      report(id, null);
    }
  };
  try {
    await inOneTab(id, signal, work);
  } catch ({ message, code }) {
    if (!signal.aborted)
      update(id, { status: "failed", error: { message, code }, retriesJob: false });
  }
  stopListening(id);
  running.delete(id);
  changed(); // it may be wanted again already
}
