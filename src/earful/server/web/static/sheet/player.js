// Plays the open transcript's audio or video, and tells which word is being heard.

import { audioOf, keepAudio } from "../state/audio.js";
import { changed, onChange } from "../state/changes.js";
import { desk, openRecord, shownParagraphs, tell, updateDesk } from "../state/desk.js";
import { compared, placeAtTime, timeAtCharacter } from "../text/places.js";
import { byId, changeDetector, set } from "../view/dom.js";
import { clock } from "../view/wording.js";
import { characterAt, indexOf, isInView, reveal } from "./text.js";

export const JUMP_S = 5;
const FOLLOW_MS = 50;
const UNPLAYABLE =
  "This browser cannot play this file's format, so words cannot be played. Correcting and downloading still work.";

export const media = byId("media");
const isAnotherAudio = changeDetector();
let follower;

const canPlay = () => media.hasAttribute("src") && !media.error;
const lengthS = () =>
  Number.isFinite(media.duration) ? media.duration : (openRecord()?.details.duration ?? 0);

export function togglePlay() {
  if (!media.paused) media.pause();
  else if (canPlay()) media.play().catch(() => {}); // its `error` event gives the cause
}

export function jump(byS) {
  seek(media.currentTime + byS);
  if (desk.playing) reveal(desk.playing);
}

export function changeSpeed(step) {
  const speed = byId("speed");
  speed.selectedIndex = Math.max(0, Math.min(speed.length - 1, speed.selectedIndex + step));
  speed.onchange();
}

// Goes to a character of a paragraph, or `leadS` before it.
export function goTo({ index, from }, { plays, leadS = 0 }) {
  if (!canPlay()) return;
  updateDesk({ playing: { index, from, to: from } });
  seek(timeAtCharacter(shownParagraphs()[index], from) - leadS);
  if (plays && media.paused) togglePlay();
}

function seek(timeS) {
  if (!canPlay()) return;
  media.currentTime = Math.max(0, timeS);
  follow({ scrolls: false });
}

// The text scrolls along only while the mark is in view, so it stays where the user has put it.
function follow({ scrolls }) {
  showTime();
  const [before, playing] = [
    desk.playing,
    placeAtTime(shownParagraphs(), media.currentTime, desk.playing),
  ];
  if (before && playing && !compared(before, playing) && before.to === playing.to) return;
  if (scrolls && before && playing && !desk.isCorrecting && isInView(before)) reveal(playing);
  if (before || playing) updateDesk({ playing });
}

function showTime() {
  set("time", { textContent: clock(media.currentTime) });
  set("length", { textContent: clock(lengthS()) });
  set("position", {
    max: String(lengthS()),
    valueAsNumber: media.currentTime,
    ariaValueText: clock(media.currentTime),
  });
}

function whyNoPlayer(record) {
  if (record.kind === "dictation") {
    const isLost = record.status === "done" && audioOf(record.id) === null;
    return isLost ? "The browser had no room for this recording." : "";
  }
  if (audioOf(record.id) === null) return "The browser did not keep this file's audio.";
  // Chromium plays a film whose sound it cannot decode, in silence and without an error.
  const isMute =
    media.played.length &&
    media.played.end(0) - media.played.start(0) > 1 &&
    media.webkitAudioDecodedByteCount === 0;
  if (isMute) return "This browser cannot play this file's sound.";
  return media.error && record.status !== "failed" ? UNPLAYABLE : "";
}

onChange(() => {
  const record = openRecord();
  const audio = record && audioOf(record.id);
  if (isAnotherAudio(audio)) {
    URL.revokeObjectURL(media.src);
    if (audio) media.src = URL.createObjectURL(audio);
    else media.removeAttribute("src");
    media.load();
  }
  if (!record) return;
  const cause = whyNoPlayer(record);
  set("no-player", { hidden: !cause });
  set("no-player-cause", { textContent: cause });
  set("find-file", { hidden: record.kind !== "file" || audio !== null });
  set("player", { hidden: !canPlay() });
  set(media, { hidden: !media.videoWidth });
  byId("text").toggleAttribute("data-plays", canPlay());
  const outdated = canPlay() ? ".time:disabled" : ".time:enabled";
  for (const button of byId("text").querySelectorAll(outdated)) button.disabled = !canPlay();
  set("play", { ariaLabel: media.paused ? "Play" : "Pause" });
  set(byId("play").querySelector("use").href, { baseVal: media.paused ? "#i-play" : "#i-pause" });
  showTime();
});

for (const name of ["loadedmetadata", "error", "emptied", "play", "pause"]) {
  media.addEventListener(name, () => {
    clearInterval(follower);
    if (!media.paused) follower = setInterval(follow, FOLLOW_MS, { scrolls: true });
    changed();
  });
}
media.onseeked = () => follow({ scrolls: false });
byId("play").onclick = togglePlay;
byId("rewind").onclick = () => jump(-JUMP_S);
byId("position").oninput = ({ target }) => jump(target.valueAsNumber - media.currentTime);
byId("speed").onchange = () => {
  media.defaultPlaybackRate = media.playbackRate = Number(byId("speed").value);
};

byId("text").addEventListener("click", ({ target, clientX, clientY }) => {
  if (target.matches(".time")) goTo({ index: indexOf(target), from: 0 }, { plays: true });
  if (!target.matches(".words") || !getSelection().isCollapsed) return;
  const place = { index: indexOf(target), from: characterAt(target, clientX, clientY) };
  goTo(place, { plays: !desk.isCorrecting });
});

byId("find-file").onclick = () => byId("same-file").click();
byId("same-file").onchange = ({ target }) => {
  const [[file], { id, name, sizeBytes }] = [target.files, openRecord()];
  target.value = "";
  if (!file) return;
  if (sizeBytes && file.size !== sizeBytes)
    tell(`That is another file than ${name}: its size differs.`);
  else keepAudio(id, file);
};
