// Shows a video's picture. It is mute, and keeps in step with the player's sound.

import { audioOf } from "../state/audio.js";
import { changed, onChange } from "../state/changes.js";
import { openRecord } from "../state/desk.js";
import { byId, changeDetector, load, set } from "../view/dom.js";
import { isPlaying, media, togglePlay } from "./player.js";

// A seek takes time and so leaves a new lag. A small lag is made up by a change of speed instead.
const UNSEEN_LAG_S = 0.04;
const SEEK_FROM_LAG_S = 0.8;

export const film = byId("film");
const isAnotherFile = changeDetector();

function keepInStep({ type }) {
  if (!film.videoWidth) return;
  const timeS = Math.min(media.currentTime, film.duration);
  const runs = isPlaying() && timeS < film.duration;
  const lagS = Math.abs(timeS - film.currentTime) > UNSEEN_LAG_S ? timeS - film.currentTime : 0;
  const mustSeek = type === "seeking" || !runs || Math.abs(lagS) > SEEK_FROM_LAG_S;
  if (lagS && mustSeek) film.currentTime = timeS;
  set(film, { playbackRate: media.playbackRate * (mustSeek ? 1 : 1 + lagS) });
  if (!runs) film.pause();
  else if (film.paused) film.play().catch(() => {}); // the sound goes on without it
}

onChange(() => {
  const record = openRecord();
  const file = record?.kind === "file" ? audioOf(record.id) : null;
  if (isAnotherFile(file)) load(film, file);
  set(film, { hidden: !film.videoWidth });
});

for (const name of ["play", "pause", "seeking", "timeupdate"]) {
  media.addEventListener(name, keepInStep);
}
film.onloadedmetadata = film.onemptied = changed;
film.onclick = togglePlay;
film.ondblclick = () =>
  document.fullscreenElement ? document.exitFullscreen() : film.requestFullscreen?.();
