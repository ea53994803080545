// Replaces some of a paragraph's characters. Words that stay keep their times, and new words get
// the time of those that they replace, so subtitles still fit the speech.

import { endOf, startOf, textOf, withWords, wordsOf } from "./paragraphs.js";
import { bare, endsSentence, singleSpaced, splitWords, spreadOver } from "./words.js";

const ADDED_WORD_S = 0.35;

// The change that turns `old` into `typed`. Where a letter is repeated, only the caret can tell
// which one is new, so the change reaches at least to the caret.
export function changeBetween(old, typed, afterCaret = typed.length) {
  const shorter = Math.min(old.length, typed.length);
  let [head, tail] = [0, 0];
  while (tail < Math.min(shorter, afterCaret) && old.at(-1 - tail) === typed.at(-1 - tail)) tail++;
  while (head + tail < shorter && old[head] === typed[head]) head++;
  return { from: head, to: old.length - tail, text: typed.slice(head, typed.length - tail) };
}

// `text` takes the place of the characters `from` to `to`. It may hold `moved` words, which have
// their times already. `room` is the time between the paragraphs around this one: `{ start, end }`.
export function corrected(paragraph, { from, to, text, moved = [] }, room) {
  const [old, words] = [textOf(paragraph), wordsOf(paragraph)];
  const typed = old.slice(0, from) + text + old.slice(to);
  const shift = typed.length - old.length;
  // A word beside the change is untouched, unless the change has stuck something to it.
  const isSpace = (at) => !typed[at]?.trim();
  const before = words.filter((word) => word.to < from || (word.to === from && isSpace(from)));
  const after = words
    .slice(before.length)
    .filter((word) => word.from > to || (word.from === to && isSpace(to + shift - 1)));
  const touched = words.slice(before.length, words.length - after.length);
  const known = [
    ...touched.filter((word) => word.from < from),
    ...moved,
    ...touched.filter((word) => word.from >= from),
  ];
  const middle = singleSpaced(typed.slice(before.at(-1)?.to, after[0] && after[0].from + shift));
  const span = { start: startOf(paragraph), end: endOf(paragraph), segment: paragraph.segments[0] };
  const around = { before: before.at(-1), after: after[0], room, span };
  const added = timed(splitWords(middle), known, around);
  if (after.length) {
    const space = middle.slice(middle.trimEnd().length);
    after[0] = { ...after[0], text: space + after[0].text.trimStart() };
  }
  return withWords(paragraph, [...before, ...added, ...after]);
}

// Makes words of `texts`. Those that are among the `known` words keep their times.
function timed(texts, known, around) {
  const pieces = known.flatMap((word) =>
    spreadOver(splitWords(word.text), [{ ...word, partOf: word }]),
  );
  const words = [];
  let [piece, text] = [0, 0];
  for (const [kept, keptAs] of [...matches(pieces, texts), [pieces.length, texts.length]]) {
    const [added, replaced] = [texts.slice(text, keptAs), pieces.slice(piece, kept)];
    const [before, after] = [pieces[kept - 1] ?? around.before, pieces[kept] ?? around.after];
    if (!replaced.length) replaced.push(spanBetween(before, after, added.length, around));
    for (const word of spreadOver(added, replaced)) {
      words.push({ ...word, probability: 1, partOf: null });
    }
    if (kept < pieces.length) keep(words, pieces[kept], texts[keptAs]);
    [piece, text] = [kept + 1, keptAs + 1];
  }
  return words;
}

// A word such as "$3.5 million", or a Chinese one, is compared in pieces, and put together here.
function keep(words, piece, text) {
  const last = words.at(-1);
  const probability = text.trim() === piece.text.trim() ? piece.probability : 1;
  if (last?.partOf !== piece.partOf) words.push({ ...piece, text, probability });
  else Object.assign(last, { text: last.text + text, end: piece.end });
}

// Added words take part of the pause, on the side of the sentence that they belong to.
function spanBetween(before, after, count, { room, span }) {
  if (!before && !after) return span;
  const from = before ? before.end : Math.min(room.start, after.start);
  const until = Math.max(from, after ? after.start : room.end);
  const lengthS = Math.min(until - from, count * ADDED_WORD_S);
  return after && (!before || endsSentence(before.text))
    ? { start: until - lengthS, end: until, segment: after.segment }
    : { start: from, end: from + lengthS, segment: before.segment };
}

// The longest common subsequence, as pairs of indexes.
function matches(pieces, texts) {
  const [old, typed] = [pieces.map(({ text }) => bare(text)), texts.map(bare)];
  // longest[i][j] is its length for the words from old[i] and typed[j] onward.
  const longest = Array.from({ length: old.length + 1 }, () => new Uint16Array(typed.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = typed.length - 1; j >= 0; j--) {
      longest[i][j] =
        old[i] === typed[j]
          ? longest[i + 1][j + 1] + 1
          : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  const pairs = [];
  for (let i = 0, j = 0; i < old.length && j < typed.length; ) {
    if (old[i] === typed[j]) pairs.push([i++, j++]);
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return pairs;
}
