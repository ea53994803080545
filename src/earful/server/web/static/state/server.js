// What the page knows about the server, and the key that it shows to it.

import { changed } from "./changes.js";
import { SCOPE } from "./storage.js";

export const server = {
  condition: "connecting", // or "ready", "unready", "silent" or "locked"
  about: null, // the last reply of web/api/state
  key: localStorage.getItem(SCOPE) ?? sessionStorage.getItem(SCOPE) ?? "",
  isKeyRemembered: Boolean(localStorage.getItem(SCOPE)), // beyond this tab
  wasKeyRefused: false,
  isAskingForKey: false,
};

export function updateServer(changes) {
  Object.assign(server, changes);
  changed();
}

export function setKey(key, isKeyRemembered = false) {
  sessionStorage.setItem(SCOPE, key);
  if (isKeyRemembered) localStorage.setItem(SCOPE, key);
  else if (localStorage.getItem(SCOPE) === server.key) localStorage.removeItem(SCOPE);
  updateServer({ key, isKeyRemembered });
}

// The user is asked once, and may decline. After that, only a wrong key asks again.
export function noteRefusal(key) {
  if (key !== server.key || (server.condition === "locked" && !key)) return;
  setKey("");
  updateServer({ condition: "locked", wasKeyRefused: Boolean(key), isAskingForKey: true });
}
