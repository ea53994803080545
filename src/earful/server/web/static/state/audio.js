// Each transcript's recording: held for this visit, and stored if the browser has room.

import { changed } from "./changes.js";
import { read, writeAudio } from "./storage.js";

const held = new Map(); // null if it was looked for, and is not there

// The server's copy of a file's sound is kept beside the file, under this key.
export const soundKey = (id) => `${id} sound`;

// Undefined until `loadAudio` has looked.
export const audioOf = (id) => held.get(id);

export async function loadAudio(id) {
  if (held.get(id)) return held.get(id);
  const [stored = null] = await read("audio", id);
  held.set(id, held.get(id) ?? stored);
  changed();
  return held.get(id);
}

export async function keepAudio(id, blob) {
  held.set(id, blob);
  changed();
  if (!(await writeAudio((store) => store.put(blob, id)))) return;
  // The user may move the chosen file, but not the browser's own copy of it.
  const [stored] = await read("audio", id);
  if (stored && held.get(id) === blob) held.set(id, stored);
  changed();
}

export function eraseAudio(id) {
  for (const key of [id, soundKey(id)]) {
    held.delete(key);
    writeAudio((store) => store.delete(key));
  }
}
