// What the page knows about the server, and the key that it shows to it.

import { changed } from "./changes.js";
import { SCOPE } from "./storage.js";

export const server = {
  condition: "connecting", // or "ready", "unready", "silent" or "locked"
  about: null, // the last reply of web/api/state
  key: sessionStorage.getItem(SCOPE) ?? "",
  wasKeyRefused: false,
  isAskingForKey: false,
};

export function updateServer(changes) {
  Object.assign(server, changes);
  sessionStorage.setItem(SCOPE, server.key);
  changed();
}

// The user is asked once, and may decline. After that, only a wrong key asks again.
export function noteRefusal(key) {
  if (key !== server.key || (server.condition === "locked" && !key)) return;
  updateServer({ condition: "locked", key: "", wasKeyRefused: Boolean(key), isAskingForKey: true });
}
