// The line that shows the server's state, and the prompt for its key.

import { onChange } from "../state/changes.js";
import { server, setKey, updateServer } from "../state/server.js";
import { askServer } from "../work/api.js";
import { byId, set } from "./dom.js";
import { sentence } from "./wording.js";

const dialog = byId("key-dialog");
const DESCRIPTIONS = {
  connecting: () => "Connecting…",
  silent: () => "No answer from the server",
  locked: () => "The server needs a key",
  unready: ({ trouble }) => sentence([trouble.status, trouble.error].filter(Boolean).join(": ")),
  ready: ({ models, running, waiting }) => {
    const load = running + waiting ? `${running} running, ${waiting} waiting` : "ready";
    return `${models.length === 1 ? `Model ${models[0].id}` : `${models.length} models`} · ${load}`;
  },
};

onChange(() => {
  const { condition, about, isAskingForKey, wasKeyRefused } = server;
  set(byId("server").dataset, { condition });
  set("server", { textContent: DESCRIPTIONS[condition](about) });
  set("unlock", { hidden: condition !== "locked" });
  set("forget-key", { hidden: !server.isKeyRemembered || condition === "locked" });
  set("key-problem", { textContent: wasKeyRefused ? "That key was not accepted." : "" });
  if (isAskingForKey && !dialog.open) dialog.showModal();
  if (!isAskingForKey && dialog.open) dialog.close();
});

const decline = () => updateServer({ isAskingForKey: false, wasKeyRefused: false });
dialog.oncancel = decline;
dialog.querySelector("[data-closes]").onclick = decline;
dialog.onclose = () => byId("key-form").reset();
byId("unlock").onclick = () => updateServer({ isAskingForKey: true });
byId("forget-key").onclick = () => {
  setKey("");
  askServer();
};
byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  setKey(byId("key").value.trim(), byId("remember-key").checked);
  updateServer({ wasKeyRefused: false });
  byId("key").value = "";
  byId("key").focus();
  askServer();
};
