// A paragraph is `{ segments }`, with segments as the server's Transcript has them.
//
// One that stands for speech that gave no text also has `skipped`, the reason. Its one segment is
// empty until the user types what was said.

import { joined, spaced, splitWords, spreadOver } from "./words.js";

const PARAGRAPH_PAUSE_S = 2;
const FULL_CHARACTERS = 400;

export const startOf = (paragraph) => paragraph.segments[0].start;
export const endOf = (paragraph) => paragraph.segments.at(-1).end;
export const speakerOf = (paragraph) => paragraph.segments[0].speaker ?? "";
export const textOf = (paragraph) => joined(wordsOf(paragraph)).trimStart();
export const isGap = (paragraph) => Boolean(paragraph.skipped) && !wordsOf(paragraph).length;

export const gapFor = ({ start, end, reason }) => ({
  segments: [{ text: "", start, end }],
  skipped: reason,
});

// Makes `derive` run once for each paragraph.
export function remembered(derive) {
  const results = new WeakMap();
  return (paragraph) => {
    if (!results.has(paragraph)) results.set(paragraph, derive(paragraph));
    return results.get(paragraph);
  };
}

// Each word also has the number of its `segment`, and its range in the text: `from` and `to`.
export const wordsOf = remembered((paragraph) => {
  let length = 0;
  return paragraph.segments.flatMap((segment, number) =>
    timedWords(segment).map((word) => {
      const bare = word.text.trimStart();
      length += length ? word.text.length : bare.length;
      return { ...word, segment: number, from: length - bare.length, to: length };
    }),
  );
});

// Where the model gave no times for words, they are estimated.
function timedWords({ text, start, end, words = [] }) {
  if (joined(words) === text) return words;
  return spreadOver(splitWords(text), [{ start, end, probability: 1 }]);
}

// For text that is still arriving. The server makes the paragraphs of a finished file.
export function withSegments(paragraphs, segments, properties = {}) {
  const grown = [...paragraphs];
  for (const given of segments) {
    const [segment, last] = [{ ...given, text: spaced(given.text) }, grown.at(-1)];
    const before = last && continues(last, segment) ? grown.pop().segments : [];
    grown.push({ ...properties, segments: [...before, segment] });
  }
  return grown;
}

function continues(paragraph, segment) {
  return (
    !paragraph.skipped &&
    speakerOf(paragraph) === (segment.speaker ?? "") &&
    segment.start - endOf(paragraph) < PARAGRAPH_PAUSE_S &&
    textOf(paragraph).length < FULL_CHARACTERS
  );
}

export function withSpeaker(paragraph, speaker) {
  return { ...paragraph, segments: paragraph.segments.map((each) => ({ ...each, speaker })) };
}

// The transcript as the server reads it. A gap that the user has filled is no longer skipped.
export function transcriptOf(details, paragraphs) {
  const segments = paragraphs.flatMap((each) => each.segments).filter(({ text }) => text.trim());
  const skipped = paragraphs
    .filter(isGap)
    .map((gap) => ({ start: startOf(gap), end: endOf(gap), reason: gap.skipped }));
  return { ...details, segments, skipped };
}
