// Starts and follows jobs, and deletes those that are no longer wanted, however long that takes.

import { desk } from "../state/desk.js";
import { records, refresh, report, update } from "../state/library.js";
import { read, write } from "../state/storage.js";
import { withSegments } from "../text/paragraphs.js";
import { call, ServerError, sleep, upload } from "./api.js";

const POLL_MS = 1000;
const QUEUED_POLL_MS = 3000;
const RESULT_MS = 300_000;

export async function startJob(id, form, { signal, onUpload }) {
  // Once the whole file is sent, the job may exist. Only the reply tells which one to delete.
  const untilSent = new AbortController();
  let isSent = false;
  signal.throwIfAborted();
  signal.addEventListener("abort", () => isSent || untilSent.abort());
  const reply = await upload("v1/jobs", form, {
    signal: untilSent.signal,
    onUpload: (share) => {
      isSent = share >= 1;
      if (!signal.aborted) onUpload(share);
    },
  });
  const jobId = JSON.parse(reply).id;
  // Without locks, a tab that the browser has frozen for a while may have been taken over.
  await refresh(id);
  if (signal.aborted || records.get(id)?.jobId) discardJob(jobId);
  else await update(id, { jobId });
  signal.throwIfAborted();
}

// Resolves to the transcript.
export async function followJob(id, signal) {
  const { jobId, retriesJob } = records.get(id);
  let [draft, sinceS, owesRetry] = [[], 0, retriesJob];
  for (;;) {
    let job;
    try {
      job = JSON.parse(await call(`v1/jobs/${jobId}?since=${sinceS}`, { signal }));
      if (job.status === "done") {
        return JSON.parse(await call(`web/api/jobs/${jobId}`, { signal, limitMs: RESULT_MS }));
      }
      if (owesRetry && job.can_retry) {
        await call(`v1/jobs/${jobId}/retry`, { method: "POST", signal });
        owesRetry = false;
        continue;
      }
    } catch (error) {
      signal.throwIfAborted();
      if (error.status === 404) throw lostJob(id, "The server no longer has this job.");
      report(id, { label: error.status ? `Waiting: ${error.message}` : "Waiting for the server" });
      await sleep(POLL_MS, signal);
      continue;
    }
    if (job.can_retry) throw new ServerError(0, { ...job.error, code: "server_error" });
    if (job.error) throw lostJob(id, job.error.message, "unfit");
    if (job.ended_at) throw lostJob(id, "It was cancelled on the server.");
    draft = withSegments(draft, job.segments, { isDraft: true });
    [sinceS, owesRetry] = [job.position, false];
    const isQueued = job.status === "queued";
    const label = job.warnings?.[0] ?? (isQueued ? "Waiting" : "Transcribing");
    report(id, { label, share: job.progress, draft });
    await sleep(isQueued && id !== desk.openId ? QUEUED_POLL_MS : POLL_MS, signal);
  }
}

// The job cannot go on, so a retry has to send the file again.
function lostJob(id, message, code) {
  discardJob(records.get(id).jobId);
  update(id, { jobId: null });
  return new ServerError(0, { message, code });
}

// The wish is saved first, so that it is carried out even after a reload.
export async function discardJob(jobId) {
  await write(["unwantedJobs"], (store) => store.put(jobId, jobId));
  const isGone = () =>
    call(`v1/jobs/${jobId}`, { method: "DELETE" }).then(
      () => true,
      (error) => error.status === 404,
    );
  while (!(await isGone())) await sleep(POLL_MS);
  await write(["unwantedJobs"], (store) => store.delete(jobId));
}

export async function resumeJobs() {
  for (const jobId of await read("unwantedJobs")) discardJob(jobId);
}
