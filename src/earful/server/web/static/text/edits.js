// Everything that a user can do to a transcript. Each edit takes the paragraphs and gives new ones,
// or the same array if nothing changes. A place is `{ index, from, to }`, as in places.js.

import { changeBetween, corrected } from "./correction.js";
import {
  endOf,
  isGap,
  speakerOf,
  startOf,
  textOf,
  withSpeaker,
  withWords,
  wordsOf,
} from "./paragraphs.js";
import { coreOf } from "./places.js";
import { endsSentence, spaced, tidied } from "./words.js";

// `change` is as `corrected` takes it. Words added at the very end must fit before `durationS`.
export function replaced(paragraphs, index, change, durationS) {
  const [before, paragraph, after] = [-1, 0, 1].map((step) => paragraphs[index + step]);
  const room = { start: before ? endOf(before) : 0, end: after ? startOf(after) : durationS };
  const result = corrected(paragraph, change, room);
  if (textOf(result) === textOf(paragraph)) return paragraphs;
  if (!isGap(paragraph) || speakerOf(paragraph)) return paragraphs.with(index, result);
  // Whoever spoke last is the best guess for speech that was skipped.
  const near = paragraphs.slice(0, index).findLast(speakerOf) ?? paragraphs.find(speakerOf);
  return paragraphs.with(index, near ? withSpeaker(result, speakerOf(near)) : result);
}

// The paragraph now reads `typed`, and the caret is at the offset `caret` in that.
export function retyped(paragraphs, index, { typed, caret }, durationS) {
  const afterCaret = tidied(typed.slice(caret)).length;
  const change = changeBetween(textOf(paragraphs[index]), tidied(typed), afterCaret);
  return replaced(paragraphs, index, change, durationS);
}

// The words that a cut at this place takes along.
export const wordsAt = (paragraphs, { index, from, to }) =>
  wordsOf(paragraphs[index]).filter((word) => from <= coreOf(word).from && coreOf(word).to <= to);

// Puts cut text back in, with the times of its `moved` words, and with spaces to keep them apart.
export function pasted(paragraphs, { index, from }, { text, moved }, durationS) {
  const rest = textOf(paragraphs[index]).slice(from);
  const space = spaced(rest) === rest || /^[.,;:!?…)]/.test(rest) ? "" : " ";
  const change = { from, to: from, text: spaced(tidied(text)) + space, moved };
  return replaced(paragraphs, index, change, durationS);
}

// `rangesIn` gives a paragraph's matches. A match that begins a sentence keeps its capital.
export function replacedAll(paragraphs, rangesIn, replacement, durationS) {
  const capitalised = replacement.replace(/^./u, (first) => first.toUpperCase());
  const isLowerCase = replacement === replacement.toLowerCase();
  let result = paragraphs;
  paragraphs.forEach((paragraph, index) => {
    const old = textOf(paragraph);
    for (const { from, to } of rangesIn(paragraph).toReversed()) {
      const isCapital = /\p{Lu}/u.test(old[from]) && (!from || endsSentence(old.slice(0, from)));
      const text = isCapital && isLowerCase ? capitalised : replacement;
      result = replaced(result, index, { from, to, text }, durationS);
    }
  });
  return withoutEmptied(result);
}

// Starts a new paragraph with the first word at or after the place.
export function split(paragraphs, { index, from }) {
  const paragraph = paragraphs[index];
  const words = wordsOf(paragraph);
  const at = words.findIndex((word) => word.from >= from);
  if (at < 1) return paragraphs;
  const { segments } = paragraph; // the halves of a filled gap are gaps no more
  const halves = [words.slice(0, at), words.slice(at)].map((own) => withWords({ segments }, own));
  return paragraphs.toSpliced(index, 1, ...halves);
}

// Adds a paragraph to the one before it, and so gives it to that one's speaker.
export function joinedUp(paragraphs, index) {
  const pair = [paragraphs[index - 1], paragraphs[index]];
  if (!pair.every((each) => each && !isGap(each))) return paragraphs;
  const whole = withWords({ segments: pair[0].segments }, pair.flatMap(wordsOf));
  return paragraphs.toSpliced(index - 1, 2, whole);
}

// Gives the paragraph to `name`, or with `isEverywhere` all paragraphs of its speaker.
export function renamed(paragraphs, index, name, { isEverywhere }) {
  const old = speakerOf(paragraphs[index]);
  if (old === name) return paragraphs;
  const isMeant = (each, n) =>
    n === index || (isEverywhere && speakerOf(each) === old && !isGap(each));
  return paragraphs.map((each, n) => (isMeant(each, n) ? withSpeaker(each, name) : each));
}

// The doubtful word at this place is right, or the skipped span there holds nothing to write down.
export function accepted(paragraphs, { index, from }) {
  const paragraph = paragraphs[index];
  if (isGap(paragraph)) return paragraphs.toSpliced(index, 1);
  const words = wordsOf(paragraph).map((word) =>
    word.from <= from && from < word.to ? { ...word, probability: 1 } : word,
  );
  return paragraphs.with(index, withWords(paragraph, words));
}

// `keptIndex` names a paragraph in which the user may be about to type again.
export function withoutEmptied(paragraphs, keptIndex) {
  const kept = paragraphs.filter(
    (each, index) => index === keptIndex || each.skipped || wordsOf(each).length,
  );
  return kept.length === paragraphs.length ? paragraphs : kept;
}
