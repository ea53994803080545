// Transcribes a file: a short one as a stream, and a long one as a job, which outlives this tab
// and a restart of the server.

import { loadAudio } from "../state/audio.js";
import { records, report } from "../state/library.js";
import { server } from "../state/server.js";
import { withSegments } from "../text/paragraphs.js";
import { askServer, formOf, ServerError, sleep, upload } from "./api.js";
import { followJob, startJob } from "./jobs.js";

const JOB_FROM_BYTES = 2e6;
const JOB_FROM_S = 120;
const SENDS_AFTER_A_BREAK = 2; // and no more, in case it is this file that stops the server
const READY_CHECK_MS = 250;
const TRY_AGAIN_MS = 2000;
const NO_JOBS_NOW = [403, 503, 507];
// A browser opens only six connections to a server, and the page needs some to follow jobs.
const MOST_AT_ONCE = 3;
const waiting = [];
let sendingCount = 0;

// Resolves to `{ details, paragraphs }`.
export async function transcribeFile(id, signal) {
  const streamed = records.get(id).jobId ? null : await inTurn(id, signal);
  const { paragraphs, ...details } = streamed ?? (await followJob(id, signal));
  signal.throwIfAborted();
  return { details, paragraphs };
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
  let breaks = 0;
  for (;;) {
    signal.throwIfAborted();
    const file = await loadAudio(id);
    if (!file) throw new Error("The browser did not keep this file. Choose it again.");
    if (server.condition !== "ready") {
      report(id, { label: "Waiting for the server", share: null });
      await sleep(READY_CHECK_MS);
      continue;
    }
    try {
      return await send(id, file, signal);
    } catch (error) {
      const isBroken = error.status === 0 && [undefined, "unavailable"].includes(error.code);
      if (isBroken ? ++breaks > SENDS_AFTER_A_BREAK : !error.isPassing) throw error;
      report(id, { label: `Waiting: ${error.message}`, share: null });
      await sleep(TRY_AGAIN_MS);
      await askServer();
    }
  }
}

// Resolves to the transcript, or to null if a job has taken the file.
async function send(id, file, signal) {
  // A browser reports both of these only as a broken connection.
  const limitMb = Number((server.about.max_upload / 1e6).toPrecision(3));
  if (file.size > server.about.max_upload) {
    const message = `Larger than this server's limit of ${limitMb} MB (--max-upload)`;
    throw new ServerError(413, { message, code: "over_upload_limit" });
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
  const uploading = { signal, onUpload };
  const short = file.size < JOB_FROM_BYTES && (await stream(id, form, uploading, JOB_FROM_S));
  if (short) return short;
  try {
    await startJob(id, form, uploading);
    return null;
  } catch (error) {
    if (!NO_JOBS_NOW.includes(error.status)) throw error;
    return await stream(id, form, uploading, Infinity);
  }
}

// Resolves to the transcript, or to null if the server finds it longer than `limitS`.
async function stream(id, form, { signal, onUpload }, limitS) {
  const tooLong = new AbortController();
  let [draft, last] = [[], null];
  const onEvent = (event) => {
    last = event;
    if (event.type !== "progress") return;
    if (event.duration > limitS) return tooLong.abort();
    draft = withSegments(draft, event.segments, { isDraft: true });
    report(id, { label: "Transcribing", share: event.progress, draft });
  };
  const uploading = { signal: AbortSignal.any([signal, tooLong.signal]), onUpload, onEvent };
  await upload("web/api/transcriptions", form, uploading).catch((error) => {
    if (!tooLong.signal.aborted) throw error;
  });
  if (last?.type === "done") return last.transcript;
  if (tooLong.signal.aborted) return null;
  throw new ServerError(0, last?.error ?? { message: "The server's reply was cut short." });
}
