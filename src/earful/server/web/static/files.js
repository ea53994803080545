// Transcribes files: short ones as a stream, and long ones as jobs, which survive a reload.

import { call, curlCommand, formOf, upload } from "./api.js";
import { Card, clock } from "./card.js";

const LONG_SECONDS = 120;
const LONG_BYTES = 2e6; // for a file whose length the browser cannot tell
const POLL_MS = 1000;
const NO_JOBS_NOW = [503, 507];
// At most three files are sent at once. A browser opens only six connections to a server, and the
// page needs the others to follow jobs and show the server's state.
const lanes = [Promise.resolve(), Promise.resolve(), Promise.resolve()];

const remembered = () => JSON.parse(localStorage.getItem(`earful-jobs:${location.pathname}`)) ?? {};

function remember(id, details) {
  const jobs = { ...remembered(), [id]: details }; // undefined details remove the job
  localStorage.setItem(`earful-jobs:${location.pathname}`, JSON.stringify(jobs));
}

export async function transcribe(file, fields) {
  const card = new Card(file.name);
  card.report("Waiting");
  const seconds = await card.play(file);
  const isLong = Number.isFinite(seconds) ? seconds > LONG_SECONDS : file.size > LONG_BYTES;
  const send = async () => {
    if (!(isLong && (await startJob(card, file, fields)))) await stream(card, file, fields);
  };
  lanes.push(lanes.shift().then(send).catch((error) => card.fail(error)));
}

export function resumeJobs() {
  for (const [id, { name, fields }] of Object.entries(remembered())) {
    followJob(new Card(name), id, fields);
  }
}

function uploading(card) {
  const onUpload = (share) =>
    share < 1 ? card.report("Uploading", share) : card.report("Transcribing");
  return { signal: card.signal, onUpload };
}

async function stream(card, file, fields) {
  const route = "v1/audio/transcriptions";
  const form = formOf(file, { ...fields, response_format: "verbose_json", stream: true });
  let last;
  const onEvent = (event) => {
    last = event;
    if (event.type !== "transcript.text.delta") return;
    card.addLine(event.delta, event.start);
    card.report("Transcribing", event.progress);
  };
  await upload(route, form, { ...uploading(card), onEvent });
  if (last?.type !== "transcript.text.done") {
    throw new Error(last?.error?.message ?? "The reply was cut short.");
  }
  const { type, ...transcript } = last;
  // The server keeps nothing of a short file, so subtitles mean sending it again.
  finish(card, transcript, fields, (format) =>
    call(route, { method: "POST", body: formOf(file, { ...fields, response_format: format }) }),
  );
}

async function startJob(card, file, fields) {
  try {
    const { id } = JSON.parse(await upload("v1/jobs", formOf(file, fields), uploading(card)));
    remember(id, { name: file.name, fields });
    followJob(card, id, fields);
    return true;
  } catch (error) {
    if (NO_JOBS_NOW.includes(error.status)) return false;
    throw error;
  }
}

async function followJob(card, id, fields) {
  const route = `v1/jobs/${id}`;
  card.signal.addEventListener("abort", () => {
    remember(id, undefined);
    call(route, { method: "DELETE" }).catch(() => {});
  });
  for (let since = 0; !card.signal.aborted; await new Promise((go) => setTimeout(go, POLL_MS))) {
    try {
      const job = await (await call(`${route}?since=${since}`)).json();
      if (job.status === "done") {
        const result = (format) => call(`${route}/result?response_format=${format}`);
        return finish(card, await (await result("verbose_json")).json(), fields, result);
      }
      if (job.ended_at) return card.fail(job.error ?? new Error("It was cancelled."));
      for (const segment of job.segments) card.addLine(segment.text, segment.start);
      since = job.position;
      const state = job.status === "queued" ? "Waiting" : "Transcribing";
      card.report(job.warnings?.[0] ?? state, job.progress);
    } catch (error) {
      if (error.status === 404) return card.fail(new Error("The server no longer has it."));
      card.report("Waiting for the server");
    }
  }
}

function finish(card, transcript, fields, fetchFormat) {
  card.showSegments(transcript.segments);
  for (const warning of transcript.warnings ?? []) card.warn(warning);
  const language = transcript.language.replace(/^./, (first) => first.toUpperCase());
  const heard = transcript.text ? language.replace("Unknown", "Done") : "No speech found";
  const held = { text: `${transcript.text}\n`, verbose_json: JSON.stringify(transcript, null, 2) };
  card.finish(`${heard} · ${clock(transcript.duration)}`, {
    render: async (format) => held[format] ?? (await fetchFormat(format)).text(),
    curl: curlCommand(card.name, fields),
  });
}
