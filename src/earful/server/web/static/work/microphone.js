// Opens the microphone.

import { call } from "./api.js";

const MODEL_RATE = 16_000;
const CAUSES = {
  NotAllowedError: "this page is not allowed to use it",
  NotFoundError: "none was found",
};

// It comes with the page, so that dictation can start while the server does not answer.
const fetchWorklet = () => call("web/work/microphone-worklet.js", { as: "blob" });
const worklet = fetchWorklet().catch(() => null);

// Resolves to `{ sampleRate, close }`. Its owner sets `onBlock`, and `onLost` for an unplugging.
export async function openMicrophone() {
  const code = (await worklet) ?? (await fetchWorklet());
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(`The microphone cannot be used: ${CAUSES[error.name] ?? error.message}.`);
  });
  const source = sourceFor(stream);
  const { context } = source;
  const microphone = {
    sampleRate: context.sampleRate,
    close() {
      microphone.onBlock = null;
      for (const track of stream.getTracks()) track.stop();
      if (context.state !== "closed") context.close();
    },
  };
  const codeUrl = URL.createObjectURL(code);
  await context.audioWorklet.addModule(codeUrl);
  URL.revokeObjectURL(codeUrl);
  const mono = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
  const node = new AudioWorkletNode(context, "microphone", mono);
  node.port.onmessage = ({ data }) => microphone.onBlock?.(data);
  stream.getTracks()[0].onended = () => microphone.onLost?.();
  source.connect(node);
  return microphone;
}

// The model's rate takes a third of the room, but Firefox records only at the device's own rate.
function sourceFor(stream) {
  const context = new AudioContext({ sampleRate: MODEL_RATE });
  try {
    return context.createMediaStreamSource(stream);
  } catch {
    context.close();
    return new AudioContext().createMediaStreamSource(stream);
  }
}
