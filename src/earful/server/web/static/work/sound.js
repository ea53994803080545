// Gets a copy of the open file's sound from the server, and keeps it.
//
// A browser may seek seconds off in the file itself, choose another of its tracks, or not know its
// format. The copy is what the model heard, on the transcript's clock.

import { audioOf, keepAudio, soundKey } from "../state/audio.js";
import { changed, onChange } from "../state/changes.js";
import { openRecord } from "../state/desk.js";
import { records } from "../state/library.js";
import { server } from "../state/server.js";
import { withStop } from "../text/words.js";
import { call, formOf, NO_ANSWER } from "./api.js";

const TRY_AGAIN_MS = 5000;
const failures = new Map(); // of each record's last request: `{ error, waitMs, isDue }`
let asking = null; // `{ id, controller }`

export const soundOf = ({ id }) => audioOf(soundKey(id));

// It waits while the file is on its way to be transcribed, so that the text comes first.
export function needsSound(record) {
  const { id, kind, status, jobId } = record;
  const isSent = status === "done" || (status === "working" && jobId);
  return Boolean(kind === "file" && isSent && audioOf(id)) && soundOf(record) === null;
}

// Empty while it is on its way.
export function whyNoSound(record) {
  if (!needsSound(record)) return "";
  if (server.condition === "silent") return NO_ANSWER;
  const error = failures.get(record.id)?.error;
  return error ? `The server gave no sound: ${withStop(error.message)}` : "";
}

async function ask(id) {
  asking?.controller.abort();
  const controller = new AbortController();
  asking = { id, controller };
  try {
    const request = { method: "POST", body: formOf(audioOf(id), {}), signal: controller.signal };
    const sound = await call("web/api/sound", { ...request, limitMs: null, as: "blob" });
    if (records.has(id)) keepAudio(soundKey(id), new File([sound], "sound", { type: sound.type }));
    failures.delete(id);
  } catch (error) {
    if (controller.signal.aborted) return;
    const waitMs = 2 * (failures.get(id)?.waitMs ?? TRY_AGAIN_MS / 2);
    failures.set(id, { error, waitMs, isDue: false });
    if (error.isPassing || !error.status) setTimeout(askAgain, waitMs, id);
  }
  asking = null;
  changed();
}

function askAgain(id) {
  failures.get(id).isDue = true;
  changed();
}

onChange(() => {
  const record = openRecord();
  if (!record || !needsSound(record) || asking?.id === record.id) return;
  if (server.condition !== "silent" && failures.get(record.id)?.isDue !== false) ask(record.id);
});
