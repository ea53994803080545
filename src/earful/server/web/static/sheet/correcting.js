// Lets the user type in the paragraphs. Each keystroke is saved.

import { onChange } from "../state/changes.js";
import { desk, openRecord, updateDesk } from "../state/desk.js";
import { paragraphsOf, update } from "../state/library.js";
import { corrected } from "../text/correction.js";
import { endOf, startOf, textOf } from "../text/paragraphs.js";
import { byId, set } from "../view/dom.js";
import { indexOf, isInView, rangeOf, wordsElement } from "./text.js";

const text = byId("text");
// Typing is compared with the paragraph as it was on entering, so an undo also restores its times.
let original;

const canCorrect = (record) =>
  record && record.status !== "working" && paragraphsOf(record.id).length > 0;

export function stopCorrecting() {
  if (text.contains(document.activeElement)) document.activeElement.blur();
  updateDesk({ isCorrecting: false });
}

// Selects the word that the user has found or is hearing, so that typing replaces it.
export async function startCorrecting() {
  if (!canCorrect(openRecord())) return;
  updateDesk({ isCorrecting: true });
  await null; // the paragraphs become editable first
  const place = [desk.found, desk.playing].find((each) => each && isInView(each));
  if (!place) return;
  wordsElement(place.index).focus({ preventScroll: true });
  const range = rangeOf(place);
  if (place !== desk.found) range.collapse();
  getSelection().removeAllRanges();
  getSelection().addRange(range);
}

byId("correct").onclick = () => (desk.isCorrecting ? stopCorrecting() : startCorrecting());

text.addEventListener("focusin", ({ target }) => {
  original = paragraphsOf(desk.openId)[indexOf(target)];
});

text.addEventListener("input", ({ target }) => {
  const { id, details } = openRecord();
  const [paragraphs, index] = [paragraphsOf(id), indexOf(target)];
  const [before, after] = [paragraphs[index - 1], paragraphs[index + 1]];
  const room = {
    start: before ? endOf(before) : 0,
    end: after ? startOf(after) : details.duration,
  };
  // The browser's undo may reach a paragraph that does not have the focus.
  const base = target === document.activeElement ? original : paragraphs[index];
  update(id, {}, paragraphs.with(index, corrected(base, target.textContent, room)));
  updateDesk({ found: null, playing: null });
});

// Shows the text as it was saved, without stray spaces or pasted line breaks.
text.addEventListener("focusout", ({ target }) => {
  const paragraph = target.matches(".words") && paragraphsOf(desk.openId)[indexOf(target)];
  if (paragraph && target !== document.activeElement)
    set(target, { textContent: textOf(paragraph) });
});

text.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing || !event.target.matches(".words")) return;
  event.preventDefault();
  if (!event.ctrlKey && !event.metaKey) stopCorrecting();
});

onChange(() => {
  const isPossible = Boolean(canCorrect(openRecord()));
  if (desk.isCorrecting && !isPossible) stopCorrecting();
  set("correct", { disabled: !isPossible, ariaPressed: String(desk.isCorrecting) });
});
