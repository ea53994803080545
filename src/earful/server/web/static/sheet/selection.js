// The caret and the selection, as places in the transcript.

import { desk } from "../state/desk.js";
import { paragraphsOf } from "../state/library.js";
import { textOf } from "../text/paragraphs.js";
import { singleSpaced } from "../text/words.js";
import { indexOf, offsetIn, rangeOf, wordsElement } from "./text.js";

export const focusedWords = () => document.activeElement.closest(".words");

// Where the selection starts and ends in the text of this element.
export function selectedOffsets(words) {
  const { startContainer, startOffset, endContainer, endOffset } = getSelection().getRangeAt(0);
  return [offsetIn(words, startContainer, startOffset), offsetIn(words, endContainer, endOffset)];
}

// While the user types, the element may hold spaces that the saved text does not.
export function selectedPlace() {
  const words = focusedWords();
  const [index, shown] = [indexOf(words), words.textContent];
  const saved = textOf(paragraphsOf(desk.openId)[index]);
  const [from, to] = selectedOffsets(words).map((at) =>
    shown === saved
      ? at
      : Math.min(saved.length, singleSpaced(shown.slice(0, at)).trimStart().length),
  );
  return { index, from, to };
}

export function select(place) {
  const words = wordsElement(place.index);
  words.textContent = textOf(paragraphsOf(desk.openId)[place.index]);
  words.focus({ preventScroll: true });
  getSelection().removeAllRanges();
  getSelection().addRange(rangeOf(place));
}
