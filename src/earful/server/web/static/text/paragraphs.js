// A paragraph is `{ segments }`, with segments as the server's Transcript has them.
//
// One that stands for speech that gave no text also has `skipped`, the reason. Its one segment is
// empty until the user types what was said.
//
// Words are in the order of their times, but for those that the user has cut and pasted elsewhere.

import { joined, spaced, splitWords, spreadOver } from "./words.js";

const PARAGRAPH_PAUSE_S = 2;
const FULL_CHARACTERS = 400;

export const startOf = (paragraph) => paragraph.segments[0].start;
export const endOf = (paragraph) => paragraph.segments.at(-1).end;
export const speakerOf = (paragraph) => paragraph.segments[0].speaker ?? "";
export const textOf = (paragraph) => joined(wordsOf(paragraph)).trimStart();
export const isGap = (paragraph) => Boolean(paragraph.skipped) && !wordsOf(paragraph).length;
export const speakersOf = (paragraphs) => [...new Set(paragraphs.map(speakerOf).filter(Boolean))];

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

// Each word also has its `segment`, and its range in the text: `from` and `to`.
export const wordsOf = remembered((paragraph) => {
  let length = 0;
  return paragraph.segments.flatMap((segment) =>
    timedWords(segment).map((word) => {
      const own = word.text.trimStart();
      length += length ? word.text.length : own.length;
      return { ...word, segment, from: length - own.length, to: length };
    }),
  );
});

// Where the model gave no times for words, they are estimated.
function timedWords({ text, start, end, words = [] }) {
  if (joined(words) === text) return words;
  return spreadOver(splitWords(text), [{ start, end, probability: 1 }]);
}

// The paragraph with other words, which are like those of `wordsOf`. They all get its speaker.
export function withWords(paragraph, words) {
  const runs = [];
  for (const word of words) {
    if (!runs.length) runs.push([{ ...word, text: spaced(word.text.trimStart()) }]);
    else if (runs.at(-1)[0].segment === word.segment) runs.at(-1).push(word);
    else runs.push([word]);
  }
  const empty = { text: "", start: startOf(paragraph), end: endOf(paragraph) };
  const segments = runs.length ? runs.map(segmentOf) : [empty];
  return withSpeaker({ ...paragraph, segments }, paragraph.segments[0].speaker);
}

function segmentOf(run) {
  const [{ segment }, text] = [run[0], joined(run)];
  const words = run.map(({ text, start, end, probability }) => ({ text, start, end, probability }));
  if (text === segment.text) return segment.words?.length ? { ...segment, words } : segment;
  const start = words.reduce((least, word) => Math.min(least, word.start), Infinity);
  const end = words.reduce((most, word) => Math.max(most, word.end), start);
  return { ...segment, text, start, end, words };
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
