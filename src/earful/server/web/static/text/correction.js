// Puts what the user typed into a paragraph. Words that stay keep their times, and new words get
// the time of those that they replace, so subtitles still fit the speech.

import { endOf, startOf, wordsOf } from "./paragraphs.js";
import { joined, spaced, splitWords, spreadOver } from "./words.js";

const ADDED_WORD_S = 0.35;
const ENDS_SENTENCE = /[.!?…。！？]\W*$/u;

// `room` is the time between the paragraphs before and after it: `{ start, end }`.
export function corrected(paragraph, typed, room) {
  const pieces = wordsOf(paragraph).flatMap((word) =>
    spreadOver(splitWords(word.text), [{ ...word, partOf: word }]),
  );
  const texts = splitWords(spaced(typed.replace(/[\s\p{Cc}]+/gu, " ").trim()).toWellFormed());
  const wholeSpan = { start: startOf(paragraph), end: endOf(paragraph), segment: 0 };
  const words = [];
  let [piece, text] = [0, 0];
  for (const [kept, keptAs] of [...matches(pieces, texts), [pieces.length, texts.length]]) {
    const [added, replaced] = [texts.slice(text, keptAs), pieces.slice(piece, kept)];
    if (!pieces.length) replaced.push(wholeSpan);
    if (!replaced.length) replaced.push(spanBetween(pieces[kept - 1], pieces[kept], added, room));
    for (const word of spreadOver(added, replaced)) {
      words.push({ ...word, probability: 1, partOf: null });
    }
    if (kept < pieces.length) keep(words, pieces[kept], texts[keptAs]);
    [piece, text] = [kept + 1, keptAs + 1];
  }
  const ofSegment = Map.groupBy(words, (word) => word.segment);
  const segments = paragraph.segments.map((each, n) => withWords(each, ofSegment.get(n) ?? []));
  return { ...paragraph, segments };
}

// A Chinese word is compared character by character, and put together again here.
function keep(words, piece, text) {
  const last = words.at(-1);
  const probability = text.trim() === piece.text.trim() ? piece.probability : 1;
  if (last?.partOf !== piece.partOf) words.push({ ...piece, text, probability });
  else Object.assign(last, { text: last.text + text, end: piece.end });
}

// Added words take part of the pause, on the side of the sentence that they belong to.
function spanBetween(before, after, added, room) {
  const from = before ? before.end : Math.min(room.start, after.start);
  const until = Math.max(from, after ? after.start : room.end);
  const lengthS = Math.min(until - from, added.length * ADDED_WORD_S);
  return after && (!before || ENDS_SENTENCE.test(before.text))
    ? { start: until - lengthS, end: until, segment: after.segment }
    : { start: from, end: from + lengthS, segment: before.segment };
}

function withWords(segment, found) {
  if (joined(found) === segment.text) return segment;
  const words = found.map(({ text, start, end, probability }) => ({
    text,
    start,
    end,
    probability,
  }));
  const times = words.length ? { start: words[0].start, end: words.at(-1).end } : {};
  return { ...segment, ...times, text: joined(words), words };
}

// The longest common subsequence, as pairs of indexes. Case and punctuation do not count.
function matches(pieces, texts) {
  const bare = (text) => text.toLowerCase().replace(/[\s\p{P}]/gu, "");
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
