// Plays the open transcript's sound, and tells which word is being heard.

import { audioOf, keepAudio } from "../state/audio.js";
import { changed, onChange } from "../state/changes.js";
import { desk, openRecord, shownParagraphs, tell, updateDesk } from "../state/desk.js";
import { compared, placeAtTime, timeAtCharacter } from "../text/places.js";
import { byId, changeDetector, load, set } from "../view/dom.js";
import { clock } from "../view/wording.js";
import { needsSound, soundOf, whyNoSound } from "../work/sound.js";
import { clickedPlace, indexOf, isInView, reveal } from "./text.js";

export const JUMP_S = 5;
const FOLLOW_MS = 50;

export const media = byId("media");
const isAnotherRecord = changeDetector();
const isAnotherAudio = changeDetector();
let follower;

export const isPlaying = () => !media.paused;
const canPlay = () => media.hasAttribute("src") && !media.error;
const lengthS = () =>
  Number.isFinite(media.duration) ? media.duration : (openRecord()?.details.duration ?? 0);

export function togglePlay() {
  if (isPlaying()) media.pause();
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
  if (plays && !isPlaying()) togglePlay();
}

function seek(timeS) {
  if (!canPlay()) return;
  media.currentTime = Math.max(0, timeS);
  follow({ scrolls: false });
}

// The text scrolls along only while the mark is in view, so it stays where the user has put it.
function follow({ scrolls }) {
  showTime();
  const before = desk.playing;
  const playing = placeAtTime(shownParagraphs(), media.currentTime, before);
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

// The file itself is played only for want of the server's copy.
function audioToPlay(record) {
  if (record.kind === "dictation") return audioOf(record.id);
  return soundOf(record) || (whyNoSound(record) && audioOf(record.id)) || null;
}

const lacksFile = (record) =>
  record.kind === "file" && audioOf(record.id) === null && !soundOf(record);

function noteOn(record) {
  if (lacksFile(record)) return "The browser did not keep this file's audio.";
  if (record.kind === "dictation" && record.status === "done" && audioOf(record.id) === null) {
    return "The browser had no room for this recording.";
  }
  if (!needsSound(record)) return media.error ? "This browser cannot play the sound." : "";
  const cause = whyNoSound(record);
  if (!cause) return "Preparing the sound…";
  return canPlay()
    ? `${cause} So the file itself is played, and may be out of step with the words.`
    : `${cause} This browser cannot play the file itself.`;
}

onChange(() => {
  const record = openRecord();
  const [audio, isSameRecord] = [record && audioToPlay(record), !isAnotherRecord(record?.id)];
  if (isAnotherAudio(audio)) {
    const { currentTime, paused } = media;
    load(media, audio);
    if (isSameRecord && currentTime) seek(currentTime);
    if (isSameRecord && !paused) togglePlay();
  }
  if (!record) return;
  const note = noteOn(record);
  set("no-player", { hidden: !note });
  set("no-player-cause", { textContent: note });
  set("find-file", { hidden: !lacksFile(record) });
  set("player", { hidden: !canPlay() });
  byId("text").toggleAttribute("data-plays", canPlay());
  const outdated = canPlay() ? ".time:disabled" : ".time:enabled";
  for (const button of byId("text").querySelectorAll(outdated)) button.disabled = !canPlay();
  set("play", { ariaLabel: isPlaying() ? "Pause" : "Play" });
  set(byId("play").querySelector("use").href, { baseVal: isPlaying() ? "#i-pause" : "#i-play" });
  showTime();
});

for (const name of ["loadedmetadata", "error", "emptied", "play", "pause"]) {
  media.addEventListener(name, () => {
    clearInterval(follower);
    if (isPlaying()) follower = setInterval(follow, FOLLOW_MS, { scrolls: true });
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

byId("text").addEventListener("click", (event) => {
  const [{ target }, place] = [event, clickedPlace(event)];
  if (target.matches(".time")) goTo({ index: indexOf(target), from: 0 }, { plays: true });
  if (place && getSelection().isCollapsed) goTo(place, { plays: !desk.isCorrecting });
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
