// Each transcript's recording: held for this visit, and stored if the browser has room.

import { changed } from "./changes.js";
import { read, writeAudio } from "./storage.js";

const held = new Map(); // null if it was looked for, and is not there

// Undefined until `loadAudio` has looked.
export const audioOf = (id) => held.get(id);

export async function loadAudio(id) {
  if (held.get(id)) return held.get(id);
  const [stored = null] = await read("audio", id);
  held.set(id, held.get(id) ?? stored);
  changed();
  return held.get(id);
}

// Resolves to whether it was stored.
export function keepAudio(id, blob) {
  held.set(id, blob);
  changed();
  return writeAudio((store) => store.put(blob, id));
}

export function eraseAudio(id) {
  held.delete(id);
  writeAudio((store) => store.delete(id));
}
