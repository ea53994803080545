// Gives a video the same subtitles that a download would hold, corrections included.

import { onChange } from "../state/changes.js";
import { openRecord } from "../state/desk.js";
import { paragraphsOf } from "../state/library.js";
import { server } from "../state/server.js";
import { withStop } from "../text/words.js";
import { changeDetector, element, set } from "../view/dom.js";
import { sentence } from "../view/wording.js";
import { rendered } from "../work/exports.js";
import { film } from "./film.js";

// A long transcript costs the server more, so it waits for a longer pause in the typing.
const TYPING_PAUSE_MS = 700;
const PAUSE_PER_PARAGRAPH_MS = 10;
const isAnotherRecord = changeDetector();
const isAnotherText = changeDetector();
let timer;

const say = (note) => set("subtitles-note", { hidden: !note, textContent: note });

function clear() {
  say("");
  const track = film.querySelector("track");
  if (!track) return;
  track.track.mode = "disabled";
  track.remove();
  URL.revokeObjectURL(track.src);
}

async function show(record) {
  const asked = timer;
  // If the server is away, they are asked for again when it is back.
  const { vtt, error } = await rendered(record, "vtt").then(
    (vtt) => ({ vtt }),
    (error) => ({ error }),
  );
  if (asked !== timer) return;
  if (error) return say(`The subtitles are not up to date. ${withStop(sentence(error.message))}`);
  const src = URL.createObjectURL(new Blob([vtt], { type: "text/vtt" }));
  clear();
  film.appendChild(element("track", { src, label: "Transcript" })).track.mode = "showing";
}

onChange(() => {
  const record = openRecord();
  if (isAnotherRecord(record?.id)) clear();
  const paragraphs = record?.status === "done" && film.videoWidth && paragraphsOf(record.id);
  if (!isAnotherText(paragraphs?.length && paragraphs, server.condition)) return;
  clearTimeout(timer);
  timer = null;
  if (!paragraphs?.length) return;
  const pauseMs = TYPING_PAUSE_MS + PAUSE_PER_PARAGRAPH_MS * paragraphs.length;
  timer = setTimeout(show, film.querySelector("track") ? pauseMs : 0, record);
});
