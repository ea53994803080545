// One connection to /v1/realtime. It sends a recording from a given second, and keeps up with it.
//
// The server answers events in order, so its answer to a repeated `session.update` shows both that
// it is alive and that it has taken all the audio sent before. That serves as a ping.
//
// A server that stops cuts the open turn short, perhaps in mid-word, and answers no ping after that.
// So a turn counts only once a ping was answered after its end. Otherwise it is sent again.

import { server } from "../state/server.js";
import { address, ServerError } from "./api.js";

const TRANSCRIPTION = "conversation.item.input_audio_transcription";
const TICK_MS = 1000;
const SILENT_AFTER_MS = 4000;
const MOST_UNCONFIRMED_S = 10;

function openSocket() {
  const url = address("v1/realtime?intent=transcription");
  url.protocol = url.protocol.replace("http", "ws");
  const key = encodeURIComponent(server.key).replaceAll("(", "%28").replaceAll(")", "%29");
  return new WebSocket(url, ["realtime", ...(key ? [`openai-insecure-api-key.${key}`] : [])]);
}

export class LiveConnection {
  #socket = openSocket();
  #ended = Promise.withResolvers();
  #turns = new Map(); // those not yet settled: `{ start, end, text, hasEnded, isWhole, answer }`
  #recording;
  #task;
  // Positions in the recording, in samples.
  #sent;
  #confirmed = null; // null until the server has accepted the options
  #pinged; // null while no ping is awaited
  #heardAtMs = performance.now();
  #isCommitSent = false;
  #isCommitTaken = false;

  // `task` has `fields`, `fromS`, `patienceMs`, and the callbacks `onSilence(isSilent)`,
  // `onDraft(turns)` and `onTurn(turn, event)`.
  constructor(recording, task) {
    this.#recording = recording;
    this.#task = task;
    this.#sent = Math.min(recording.sampleCount, Math.round(task.fromS * recording.sampleRate));
    this.#pinged = this.#sent;
  }

  // Resolves once the recording has ended and all of its words have come, and only then.
  async run(signal) {
    const { reject } = this.#ended;
    const timer = setInterval(() => this.#tick(), TICK_MS);
    signal.addEventListener("abort", () => reject(signal.reason));
    this.#socket.onopen = () => this.#ping();
    this.#socket.onclose = ({ reason }) =>
      reject(new ServerError(0, reason ? { message: reason, code: "closed" } : {}));
    this.#socket.onmessage = ({ data }) => {
      try {
        this.#take(JSON.parse(data));
      } catch (error) {
        reject(error);
      }
    };
    try {
      await this.#ended.promise;
    } finally {
      clearInterval(timer);
      this.#socket.onmessage = null;
      this.#socket.close();
    }
  }

  // Sends what is new. The server may be far behind, so only a little goes out unconfirmed.
  sendAudio() {
    if (this.#confirmed === null || this.#isCommitSent) return;
    const recording = this.#recording;
    const limit = this.#confirmed + MOST_UNCONFIRMED_S * recording.sampleRate;
    while (this.#sent < Math.min(recording.sampleCount, limit)) {
      const samples = recording.samplesFrom(this.#sent);
      const bytes = new Uint8Array(samples.buffer, samples.byteOffset, samples.byteLength);
      this.#send({ type: "input_audio_buffer.append", audio: btoa(String.fromCharCode(...bytes)) });
      this.#sent += samples.length;
    }
    if (this.#sent < recording.sampleCount) {
      if (this.#pinged === null) this.#ping();
    } else if (!recording.isOpen) {
      this.#isCommitSent = true;
      this.#send({ type: "input_audio_buffer.commit" });
      this.#send({ type: "input_audio_buffer.clear" }); // its answer follows that of the commit
    }
  }

  #send(event) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(event));
  }

  #ping() {
    const format = { type: "audio/pcm", rate: this.#recording.sampleRate };
    const { model, language, keywords, translate } = this.#task.fields; // the rest are for files
    const input = { format, transcription: { model, language, keywords, translate } };
    this.#send({ type: "session.update", session: { type: "transcription", audio: { input } } });
    this.#pinged = this.#sent;
    this.#heardAtMs = performance.now();
  }

  #tick() {
    if (this.#pinged === null) this.#ping();
    const silenceMs = performance.now() - this.#heardAtMs;
    if (silenceMs > SILENT_AFTER_MS) this.#task.onSilence(true);
    if (silenceMs > this.#task.patienceMs)
      this.#ended.reject(new ServerError(0, { code: "silent" }));
  }

  #take(event) {
    const { fromS, onSilence } = this.#task;
    const turn = this.#turns.get(event.item_id);
    this.#heardAtMs = performance.now();
    switch (event.type) {
      case "session.updated":
        [this.#confirmed, this.#pinged] = [this.#pinged, null];
        onSilence(false);
        this.#confirmEnds();
        this.sendAudio();
        break;
      case "input_audio_buffer.speech_started": {
        const start = fromS + event.audio_start_ms / 1000;
        this.#turns.set(event.item_id, { start, end: start, text: "" });
        break;
      }
      case "input_audio_buffer.speech_stopped":
        Object.assign(turn, { end: fromS + event.audio_end_ms / 1000, hasEnded: true });
        if (this.#pinged === null) this.#ping();
        break;
      case `${TRANSCRIPTION}.delta`:
        turn.text += event.delta;
        this.#settle();
        break;
      case `${TRANSCRIPTION}.completed`:
      case `${TRANSCRIPTION}.failed`:
        if (!turn) break; // the answer to a commit of silence
        Object.assign(turn, { answer: event, text: event.transcript ?? turn.text });
        this.#settle();
        break;
      case "input_audio_buffer.cleared":
        this.#isCommitTaken = true;
        this.#confirmEnds();
        break;
      case "error":
        if (event.error.code === "input_audio_buffer_commit_empty") break;
        throw new ServerError(0, event.error);
    }
    if (this.#isCommitTaken && !this.#turns.size) this.#ended.resolve();
  }

  #confirmEnds() {
    if (!this.#turns.size) return;
    for (const turn of this.#turns.values()) turn.isWhole = turn.hasEnded;
    this.#settle();
  }

  // Hands over the turns that are whole and have their text, and shows the others as a draft.
  #settle() {
    const { fromS, onDraft, onTurn } = this.#task;
    for (const [id, { start, end, isWhole, answer }] of this.#turns) {
      if (!isWhole || !answer) break;
      this.#turns.delete(id);
      const skipped = (answer.skipped ?? []).map((span) => ({
        ...span,
        start: fromS + span.start,
        end: fromS + span.end,
      }));
      onTurn({ start, end, skipped }, answer);
    }
    onDraft([...this.#turns.values()]);
  }
}
