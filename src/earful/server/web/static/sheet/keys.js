// Keyboard control, and the dialog that lists it.

import { desk, openRecord } from "../state/desk.js";
import { byId, element } from "../view/dom.js";
import { removed, undoRemovals } from "../view/toasts.js";
import { redoEdit, startCorrecting, stopCorrecting, undoEdit } from "./correcting.js";
import { closeMenu } from "./downloads.js";
import { acceptDoubt, nextDoubt } from "./finder.js";
import { changeSpeed, JUMP_S, jump, togglePlay } from "./player.js";

const showKeys = () => byId("keys-dialog").showModal();
const undo = () => (removed().length && !desk.isCorrecting ? undoRemovals() : undoEdit());

function leave() {
  closeMenu();
  for (const id of ["search", "replacement"]) byId(id).blur();
  stopCorrecting();
}

// Each has its keys as shown, what it does, and an action for each key as the browser names it.
const SHORTCUTS = [
  ["Space", "Play or pause", { " ": togglePlay }],
  ["Ctrl+Enter", "Play or pause, also while typing", { "Ctrl+Enter": togglePlay }],
  [
    "← →",
    `Back or forward ${JUMP_S} seconds`,
    { ArrowLeft: () => jump(-JUMP_S), ArrowRight: () => jump(JUMP_S) },
  ],
  [
    "- +",
    "Slower or faster",
    { "-": () => changeSpeed(-1), "+": () => changeSpeed(1), "=": () => changeSpeed(1) },
  ],
  ["N P", "Next or previous place to check", { n: () => nextDoubt(1), p: () => nextDoubt(-1) }],
  ["A", "Accept that place as it is", { a: acceptDoubt }],
  ["/", "Search", { "/": () => byId("search").select() }],
  ["E", "Correct the text", { e: startCorrecting }],
  ["Enter", "While correcting, split the paragraph", {}],
  ["Backspace", "At a paragraph's start, join it to the one above", {}],
  ["Esc", "Stop correcting or searching", { Escape: leave }],
  ["Ctrl+Z", "Undo a change, or a removal", { "Ctrl+z": undo }],
  ["Ctrl+Y", "Redo", { "Ctrl+y": redoEdit, "Ctrl+Shift+z": redoEdit }],
  ["?", "Show this list", { "?": showKeys }],
];
const ACTIONS = new Map(SHORTCUTS.flatMap(([, , actions]) => Object.entries(actions)));
const WHILE_TYPING = ["Ctrl+Enter", "Escape"];

// Whether the focused control has its own use for the key.
function isTaken(key, target) {
  if (target.isContentEditable) return key !== "Escape" && !key.startsWith("Ctrl+");
  if (target.matches("input:not([type=range]), textarea")) {
    return !WHILE_TYPING.includes(key);
  }
  if (key === " ") return target.matches("button:not(.time), summary, select, video");
  return key.startsWith("Arrow") && target.matches("select, video");
}

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.isComposing || document.querySelector("dialog[open]")) return;
  const name = event.key?.length === 1 ? event.key.toLowerCase() : event.key;
  const key =
    event.ctrlKey || event.metaKey ? `Ctrl+${event.shiftKey ? "Shift+" : ""}${name}` : name;
  if (!ACTIONS.has(key) || isTaken(key, event.target) || !(openRecord() || key === "Ctrl+z"))
    return;
  event.preventDefault();
  ACTIONS.get(key)();
});

// After a click on a tool, Space should play or pause, and not press that button again.
document.addEventListener("click", ({ detail, target }) => {
  if (detail) target.closest("#tools button, #player button, #copy")?.blur();
});

byId("show-keys").onclick = showKeys;
for (const [keys, meaning] of SHORTCUTS) {
  const term = element("dt");
  term.append(...keys.split(" ").map((key) => element("kbd", { textContent: key })));
  byId("keys").append(term, element("dd", { textContent: meaning }));
}
