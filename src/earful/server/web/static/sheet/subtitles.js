// Gives a video the same subtitles that a download would hold, corrections included.

import { onChange } from "../state/changes.js";
import { openRecord } from "../state/desk.js";
import { paragraphsOf } from "../state/library.js";
import { server } from "../state/server.js";
import { changeDetector, element } from "../view/dom.js";
import { rendered } from "../work/exports.js";
import { media } from "./player.js";

// A long transcript costs the server more, so it waits for a longer pause in the typing.
const TYPING_PAUSE_MS = 700;
const PAUSE_PER_PARAGRAPH_MS = 10;
const isAnotherRecord = changeDetector();
const isAnotherText = changeDetector();
let timer;

function clear() {
  const track = media.querySelector("track");
  if (!track) return;
  track.track.mode = "disabled";
  track.remove();
  URL.revokeObjectURL(track.src);
}

async function show(record) {
  const asked = timer;
  // If the server is away, they are asked for again when it is back.
  const vtt = await rendered(record, "vtt").catch(() => null);
  if (!vtt || asked !== timer) return;
  const mode = media.querySelector("track")?.track.mode ?? "showing"; // the user may have hidden them
  const src = URL.createObjectURL(new Blob([vtt], { type: "text/vtt" }));
  clear();
  media.appendChild(element("track", { src, label: "Transcript" })).track.mode = mode;
}

onChange(() => {
  const record = openRecord();
  if (isAnotherRecord(record?.id)) clear();
  const paragraphs = record?.status === "done" && media.videoWidth && paragraphsOf(record.id);
  if (!isAnotherText(paragraphs?.length && paragraphs, server.condition)) return;
  clearTimeout(timer);
  timer = null;
  if (!paragraphs?.length) return;
  const pauseMs = TYPING_PAUSE_MS + PAUSE_PER_PARAGRAPH_MS * paragraphs.length;
  timer = setTimeout(show, media.querySelector("track") ? pauseMs : 0, record);
});
