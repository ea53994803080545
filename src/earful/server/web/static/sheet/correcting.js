// Turns typing into edits of the timed words. Each keystroke is saved.
//
// The browser may change the focused paragraph's letters, as keyboards for Chinese and for phones
// need it to. All else is done here: splitting, joining, moving words, undo and redo.

import { onChange } from "../state/changes.js";
import { desk, updateDesk } from "../state/desk.js";
import { amend, canEdit, edit, openHistory, redo, undo } from "../state/editing.js";
import { paragraphsOf } from "../state/library.js";
import { changeBetween } from "../text/correction.js";
import { joinedUp, pasted, retyped, split, withoutEmptied, wordsAt } from "../text/edits.js";
import { textOf } from "../text/paragraphs.js";
import { tidied } from "../text/words.js";
import { byId, set } from "../view/dom.js";
import { focusedWords, select, selectedOffsets, selectedPlace } from "./selection.js";
import { indexOf, isInView, reveal } from "./text.js";

const text = byId("text");
const openParagraphs = () => paragraphsOf(desk.openId);
const canCorrect = () => canEdit() && openParagraphs().length > 0;
let run = null; // typing in one spot, which is one step to undo: `{ words, caret }`
let cut = null; // `{ id, text, moved }`, until it is pasted

export function stopCorrecting() {
  focusedWords()?.blur();
  updateDesk({ isCorrecting: false });
}

// Selects the word that the user has found or is hearing, so that typing replaces it.
export function startCorrecting() {
  if (!canCorrect()) return;
  const place = [desk.found, desk.playing].find((each) => each && isInView(each));
  updateDesk({ isCorrecting: true });
  if (place) goOnAt(place === desk.found ? place : { ...place, from: place.to });
}

async function goOnAt({ index, from, to = from }) {
  await null; // the change is shown first
  if (!openParagraphs()[index]) return;
  if (desk.isCorrecting) select({ index, from, to });
  reveal({ index, from, to: from + 1 });
}

// `travel` is undo or redo. The user is shown where the text has changed.
function showing(travel) {
  const before = openParagraphs();
  if (!travel()) return;
  cut = null;
  const after = openParagraphs();
  const differing = after.findIndex((paragraph, n) => paragraph !== before[n]);
  const index = differing < 0 ? after.length - 1 : differing;
  const [was, is] = [before, after].map((each) => (each[index] ? textOf(each[index]) : ""));
  const { from, text } = changeBetween(was, is);
  goOnAt({ index, from: before.length === after.length ? from + text.length : from });
}

export const undoEdit = () => showing(undo);
export const redoEdit = () => showing(redo);

// A selection becomes a paragraph of its own, ready to be given to another speaker.
function splitAt({ index, from, to }) {
  const atEnd = (paragraphs) => (to > from ? split(paragraphs, { index, from: to }) : paragraphs);
  const isSplit = edit((paragraphs) => split(atEnd(paragraphs), { index, from }));
  if (isSplit) goOnAt({ index: from ? index + 1 : index, from: 0 });
}

function join(index) {
  const seam = index && textOf(openParagraphs()[index - 1]).length;
  if (edit((paragraphs) => joinedUp(paragraphs, index))) goOnAt({ index: index - 1, from: seam });
}

// What is done in the browser's stead, if anything.
function ownAction(inputType, words) {
  const [place, [from, to]] = [selectedPlace(), selectedOffsets(words)];
  if (inputType === "historyUndo") return undoEdit;
  if (inputType === "historyRedo") return redoEdit;
  if (/Paragraph|LineBreak/.test(inputType)) return () => splitAt(place);
  if (/^delete.*Backward/.test(inputType) && to === 0) return () => join(place.index);
  const isAtEnd = from === words.textContent.length;
  if (/^delete.*Forward/.test(inputType) && isAtEnd) return () => join(place.index + 1);
}

text.addEventListener("beforeinput", (event) => {
  const words = focusedWords();
  // From another field, the browser's own undo can reach into the text.
  if (event.target !== words) return event.preventDefault();
  const action = ownAction(event.inputType, words);
  if (action) {
    event.preventDefault();
    return action();
  }
  if (event.inputType === "deleteByCut") run = null;
  if (!event.isComposing) followCaret(words);
});
text.addEventListener("compositionstart", ({ target }) => followCaret(target));

function followCaret(words) {
  const goesOn = run?.words === words && selectedOffsets(words).every((at) => at === run.caret);
  if (!goesOn) run = { words };
}

text.addEventListener("input", ({ target, inputType }) => {
  const [typed, [, caret]] = [target.textContent, selectedOffsets(target)];
  const index = indexOf(target);
  edit((paragraphs, durationS) => retyped(paragraphs, index, { typed, caret }, durationS), run);
  run = inputType === "deleteByCut" ? null : Object.assign(run ?? { words: target }, { caret });
});

text.addEventListener("cut", () => {
  const moved = focusedWords() ? wordsAt(openParagraphs(), selectedPlace()) : [];
  cut = moved.length ? { id: desk.openId, text: tidied(getSelection().toString()), moved } : null;
});

// Text that is pasted over other words takes their time instead, as typed text does.
text.addEventListener("paste", (event) => {
  const isCut = cut?.id === desk.openId && cut.text === tidied(event.clipboardData.getData("text"));
  if (!isCut || !focusedWords() || !getSelection().isCollapsed) return;
  event.preventDefault();
  const place = selectedPlace();
  const length = () => textOf(openParagraphs()[place.index]).length;
  const afterCaret = length() - place.from;
  edit((paragraphs, durationS) => pasted(paragraphs, place, cut, durationS));
  goOnAt({ index: place.index, from: length() - afterCaret });
  cut = null;
});

// Dragged words would lose their times.
text.addEventListener("dragstart", (event) => desk.isCorrecting && event.preventDefault());

// Shows the text as it was saved, without stray spaces or pasted line breaks.
text.addEventListener("focusout", ({ target }) => {
  const paragraph = target.matches(".words") && openParagraphs()[indexOf(target)];
  if (paragraph && target !== document.activeElement) {
    set(target, { textContent: textOf(paragraph) });
  }
});

// An emptied paragraph goes once the user has left it. Not before the click is over, or the text
// would move under the pointer, and not under a dialog, which knows its paragraph by number.
for (const name of ["click", "keyup"]) {
  addEventListener(name, () => {
    if (document.querySelector("dialog[open]")) return;
    amend((paragraphs) => withoutEmptied(paragraphs, focusedWords() && indexOf(focusedWords())));
  });
}

byId("correct").onclick = () => (desk.isCorrecting ? stopCorrecting() : startCorrecting());
byId("undo-edit").onclick = undoEdit;
byId("redo-edit").onclick = redoEdit;

onChange(() => {
  if (desk.isCorrecting && !canCorrect()) stopCorrecting();
  set("correct", { disabled: !canCorrect(), ariaPressed: String(desk.isCorrecting) });
  const { canUndo, canRedo } = canEdit() && openHistory();
  const hidden = !desk.isCorrecting && !canUndo && !canRedo;
  set("undo-edit", { hidden, disabled: !canUndo });
  set("redo-edit", { hidden, disabled: !canRedo });
});
