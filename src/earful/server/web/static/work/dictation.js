// Dictation: records first, and transcribes whenever the server can. It is done only when the
// server has answered for all of the audio.

import { keepAudio } from "../state/audio.js";
import { tell } from "../state/desk.js";
import { add, loadParagraphs, paragraphsOf, records, report, update } from "../state/library.js";
import { server } from "../state/server.js";
import { gapFor, withSegments } from "../text/paragraphs.js";
import { withStop } from "../text/words.js";
import { askServer, NO_ANSWER, ServerError, sleep } from "./api.js";
import { transcribeFile } from "./files.js";
import { LiveConnection } from "./live-connection.js";
import { openMicrophone } from "./microphone.js";
import { eraseBlocks, Recording } from "./recording.js";

const RECONNECT_MS = 1000;
const FIRST_PATIENCE_MS = 20_000;
const TRIES_FOR_A_TURN = 5;
export const OPTION_REFUSED = ["invalid_value", "model_not_found"];

const recordings = new Map(); // of this visit, until they are transcribed

export const listeningId = () => [...recordings].find(([, each]) => each.isOpen)?.[0];
export const recordingOf = (record) => recordings.get(record.id) ?? Recording.saved(record);

export function stopListening(id) {
  if (!recordings.get(id)?.isOpen) return;
  recordings.get(id).stop();
  update(id, { isListening: false });
}

// Resolves to the new record's id.
export async function startDictation(fields) {
  const microphone = await openMicrophone();
  const { sampleRate } = microphone;
  const when = new Date().toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const id = add({
    kind: "dictation",
    name: `Dictation, ${when}`,
    fields,
    sampleRate,
    settledS: 0,
    isListening: true,
  });
  recordings.set(id, new Recording(id, sampleRate));
  recordings.get(id).listenTo(microphone);
  microphone.onLost = () => {
    stopListening(id);
    tell("The microphone was disconnected, so dictation has stopped.");
  };
  return id;
}

export async function transcribeDictation(id, signal) {
  const recording = await recordingOf(records.get(id));
  await loadParagraphs(id);
  if (records.get(id).isListening && !recording.isOpen) {
    const notice = "Listening ended early, when the page was closed or reloaded.";
    update(id, { isListening: false, details: warned(id, notice) });
  }
  try {
    if (!records.get(id).awaitsSpeakers) await new Dictation(id, recording).run(signal);
  } finally {
    recording.onChange = null;
    stopListening(id);
    await keepAudio(id, recording.wav());
  }
  update(id, { details: { ...records.get(id).details, duration: recording.durationS } });
  const { details, paragraphs } = await withSpeakers(id, signal);
  await finishDictation(id, { details }, paragraphs);
}

export async function finishDictation(id, changes, paragraphs) {
  await update(id, { ...changes, status: "done" }, paragraphs);
  await eraseBlocks(id);
  recordings.delete(id);
}

// The record's details, with these warnings added.
function warned(id, ...warnings) {
  const { details } = records.get(id);
  return { ...details, warnings: [...new Set([...(details.warnings ?? []), ...warnings])] };
}

// Live text has no speakers. If they are wanted, the recording is transcribed again, as a file.
async function withSpeakers(id, signal) {
  const { fields, details } = records.get(id);
  const without = (cause) => ({
    details: warned(id, `The speakers were not told apart: ${cause}`),
  });
  if (!server.about?.models.length) await askServer();
  const isWanted = fields.speakers ?? fields.diarize ?? server.about?.defaults.wants_speakers;
  if (!isWanted || !paragraphsOf(id).length) return { details };
  if (server.about?.models.length && !server.about.has_voice_models) {
    return without("a microphone has one channel, and the server was started without --speakers.");
  }
  update(id, { awaitsSpeakers: true });
  report(id, { note: "The speakers are being told apart." });
  try {
    const whole = await transcribeFile(id, signal);
    const { warnings } = warned(id, ...whole.details.warnings);
    return { ...whole, details: { ...whole.details, warnings } };
  } catch (error) {
    signal.throwIfAborted();
    return without(error.message);
  }
}

// A browser does not tell why a connection was refused or lost, so the server is asked.
async function causeOf(error) {
  if (error.code === "silent") return error.message;
  if (error.code) return `Server: ${error.message}`;
  await askServer();
  if (server.condition === "silent") return error.message;
  if (server.condition === "locked") return "The server needs a key.";
  return `Server: ${server.about?.trouble?.status ?? "it closed the connection, or has too many"}`;
}

class Dictation {
  #id;
  #recording;
  #connection = null;
  #trouble = "";
  #failures = 0; // of the turn that is next to be settled

  constructor(id, recording) {
    this.#id = id;
    this.#recording = recording;
    recording.onChange = () => {
      this.#connection?.sendAudio();
      this.#report();
    };
  }

  async run(signal) {
    this.#report();
    let patienceMs = FIRST_PATIENCE_MS;
    for (;;) {
      signal.throwIfAborted();
      const { fields, settledS } = records.get(this.#id);
      this.#connection = new LiveConnection(this.#recording, {
        fields,
        fromS: settledS,
        patienceMs,
        onSilence: (isSilent) => this.#report(isSilent ? NO_ANSWER : ""),
        onDraft: (turns) => this.#showDraft(turns),
        onTurn: (turn, event) => this.#settle(turn, event),
      });
      try {
        return await this.#connection.run(signal);
      } catch (error) {
        if (!(error instanceof ServerError) || OPTION_REFUSED.includes(error.code)) throw error;
        // A server that is only slow must not be interrupted for ever.
        if (error.code === "silent") patienceMs *= 2;
        this.#report(await causeOf(error));
      } finally {
        this.#connection = null;
      }
      await sleep(RECONNECT_MS * 2 ** this.#failures, signal);
    }
  }

  #report(trouble = this.#trouble) {
    this.#trouble = trouble;
    const { isOpen, durationS } = this.#recording;
    const label = isOpen ? "Listening" : "Finishing";
    const note = trouble && `${withStop(trouble)} Your audio is kept, and will be sent again.`;
    report(this.#id, { label, note, recordedS: isOpen ? durationS : null });
  }

  #showDraft(turns) {
    const spoken = turns.filter((turn) => turn.text);
    report(this.#id, { draft: withSegments([], spoken, { isDraft: true }) });
  }

  // A turn that keeps failing becomes a gap, which the user can listen to and fill.
  #settle({ start, end, skipped }, { transcript, error, languages, warnings = [] }) {
    if (error && (error.code === "unavailable" || ++this.#failures < TRIES_FOR_A_TURN)) {
      throw new ServerError(0, { code: "failed", message: error.message });
    }
    this.#failures = 0;
    const segments = transcript ? [{ text: transcript, start, end }] : [];
    const gaps = error ? [{ start, end, reason: error.message }] : skipped;
    const { details: before, fields } = records.get(this.#id);
    const details = {
      language: before.language ?? languages?.[0]?.code,
      warnings: warned(this.#id, ...warnings).warnings,
      translated: fields.translate ?? server.about?.defaults.translate ?? false,
      duration: end,
    };
    const paragraphs = [...withSegments(paragraphsOf(this.#id), segments), ...gaps.map(gapFor)];
    update(this.#id, { settledS: end, details }, paragraphs);
  }
}
