// Transcribes a file: a small one as a stream, and a large one as a job, which outlives this tab.

import { loadAudio } from "../state/audio.js";
import { records, report, update } from "../state/library.js";
import { server } from "../state/server.js";
import { withSegments } from "../text/paragraphs.js";
import { formOf, ServerError, sleep, upload } from "./api.js";
import { followJob, startJob } from "./jobs.js";

const JOB_FROM_BYTES = 2e6;
const READY_CHECK_MS = 250;
const TRY_AGAIN_MS = 2000;
const NO_JOBS_NOW = [403, 503, 507];
// A browser opens only six connections to a server, and the page needs some to follow jobs.
const MOST_AT_ONCE = 3;
const waiting = [];
let sendingCount = 0;

export async function transcribeFile(id, signal) {
  const streamed = records.get(id).jobId ? null : await inTurn(id, signal);
  const { paragraphs, ...details } = streamed ?? (await followJob(id, signal));
  signal.throwIfAborted();
  await update(id, { status: "done", details }, paragraphs);
}

async function inTurn(id, signal) {
  report(id, { label: "Waiting" });
  if (sendingCount < MOST_AT_ONCE) sendingCount++;
  else await new Promise((resolve) => waiting.push(resolve));
  try {
    return await sendWhenWelcome(id, signal);
  } finally {
    if (waiting.length) waiting.shift()();
    else sendingCount--;
  }
}

async function sendWhenWelcome(id, signal) {
  const file = await loadAudio(id);
  if (!file) throw new Error("The browser did not keep this file. Choose it again.");
  for (;;) {
    signal.throwIfAborted();
    if (server.condition !== "ready") {
      report(id, { label: "Waiting for the server", share: null });
      await sleep(READY_CHECK_MS);
      continue;
    }
    try {
      return await send(id, file, signal);
    } catch (error) {
      if (!error.isPassing) throw error;
      report(id, { label: `Waiting: ${error.message}`, share: null });
      await sleep(TRY_AGAIN_MS);
    }
  }
}

// Resolves to the transcript, or to null if a job has taken the file.
async function send(id, file, signal) {
  // A browser reports both of these only as a broken connection.
  const limitBytes = server.about.max_upload;
  if (file.size > limitBytes) {
    throw new Error(
      `The file is larger than this server's limit of ${limitBytes} bytes (--max-upload).`,
    );
  }
  await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => {
      throw new Error("The file cannot be read. It may have been moved or changed.");
    });

  const form = formOf(file, records.get(id).fields);
  const onUpload = (share) =>
    report(id, share < 1 ? { label: "Uploading", share } : { label: "Transcribing", share: null });
  if (file.size >= JOB_FROM_BYTES) {
    try {
      await startJob(id, form, { signal, onUpload });
      return null;
    } catch (error) {
      if (!NO_JOBS_NOW.includes(error.status)) throw error;
    }
  }
  return await stream(id, form, { signal, onUpload });
}

async function stream(id, form, uploading) {
  let [draft, last] = [[], null];
  const onEvent = (event) => {
    last = event;
    if (event.type !== "progress") return;
    draft = withSegments(draft, event.segments, { isDraft: true });
    report(id, { label: "Transcribing", share: event.progress, draft });
  };
  await upload("web/api/transcriptions", form, { ...uploading, onEvent });
  if (last?.type === "done") return last.transcript;
  throw new ServerError(0, last?.error ?? { message: "The server's reply was cut short." });
}
