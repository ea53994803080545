// Sends the microphone to /v1/realtime, and shows the words as they come.

import { address, key } from "./api.js";
import { Card } from "./card.js";

const TRANSCRIPTION = "conversation.item.input_audio_transcription";

async function openMicrophone(onPcm) {
  const context = new AudioContext();
  try {
    await context.audioWorklet.addModule(address("web/microphone-worklet.js"));
    const stream = await navigator.mediaDevices.getUserMedia({ audio: true });
    const node = new AudioWorkletNode(context, "microphone", { numberOfOutputs: 0 });
    node.port.onmessage = (message) => onPcm(message.data);
    context.createMediaStreamSource(stream).connect(node);
    const close = () => {
      node.port.onmessage = null;
      for (const track of stream.getTracks()) track.stop();
      if (context.state !== "closed") context.close();
    };
    return { rate: context.sampleRate, close };
  } catch (error) {
    context.close();
    throw new Error(`The microphone cannot be used: ${error.message}`);
  }
}

function openSocket() {
  const url = address("v1/realtime?intent=transcription");
  url.protocol = url.protocol.replace("http", "ws");
  const escaped = encodeURIComponent(key()).replaceAll("(", "%28").replaceAll(")", "%29");
  return new WebSocket(url, ["realtime", ...(key() ? [`openai-insecure-api-key.${escaped}`] : [])]);
}

// Resolves once the last words are shown. Aborting `stop` ends the recording.
export async function dictate(fields, stop) {
  const card = new Card("Dictation");
  const unsent = [];
  let socket, microphone;
  const send = (event) => {
    unsent.push(JSON.stringify(event));
    if (socket?.readyState === WebSocket.OPEN) unsent.splice(0).forEach((text) => socket.send(text));
  };
  try {
    card.report("Opening the microphone");
    microphone = await openMicrophone((pcm) => {
      const audio = btoa(String.fromCharCode(...new Uint8Array(pcm)));
      send({ type: "input_audio_buffer.append", audio });
    });
  } catch (error) {
    return card.fail(error);
  }
  const input = { format: { type: "audio/pcm", rate: microphone.rate }, transcription: fields };
  send({ type: "session.update", session: { type: "transcription", audio: { input } } });
  socket = openSocket();
  card.report("Listening");

  const lines = new Map();
  const owed = new Set(); // the turns whose final text has not come yet
  let isCommitted = false;
  const lineOf = (id) => lines.get(id) ?? lines.set(id, card.addLine("")).get(id);
  const finishRecording = () => {
    microphone.close();
    card.report("Finishing");
    if (socket.readyState === WebSocket.CONNECTING) return socket.close();
    send({ type: "input_audio_buffer.commit" });
    // The server answers events in order, so its reply to this shows that the commit was handled.
    send({ type: "input_audio_buffer.clear" });
  };
  stop.addEventListener("abort", finishRecording);
  card.signal.addEventListener("abort", () => socket.close());
  if (stop.aborted || card.signal.aborted) finishRecording();

  socket.onmessage = (message) => {
    const event = JSON.parse(message.data);
    if (event.type === "input_audio_buffer.committed") owed.add(event.item_id);
    if (event.type === "input_audio_buffer.cleared") isCommitted = true;
    if (event.type === `${TRANSCRIPTION}.delta`) {
      lineOf(event.item_id).className = "provisional";
      lineOf(event.item_id).lastChild.textContent += event.delta;
    } else if (event.type.startsWith(TRANSCRIPTION)) {
      const line = lineOf(event.item_id);
      line.className = "";
      line.lastChild.textContent = event.transcript ?? line.textContent;
      if (!line.textContent) line.remove();
      owed.delete(event.item_id);
    }
    if (event.error && event.error.code !== "input_audio_buffer_commit_empty") {
      card.warn(event.error.message);
    }
    if (isCommitted && !owed.size) socket.close();
  };
  await new Promise((resolve) => (socket.onclose = resolve));
  stop.removeEventListener("abort", finishRecording);
  microphone.close();
  const text = [...lines.values()].map((line) => line.textContent).filter(Boolean).join("\n");
  if (!stop.aborted) card.warn("The connection to the server ended.");
  card.finish(text ? "Done" : "No speech heard", { render: async () => `${text}\n`, formats: ["text"] });
}
