// Finds places in a transcript: doubts, and the word at a time or a character.

import { isGap, remembered, startOf, wordsOf } from "./paragraphs.js";

const DOUBTFUL_BELOW = 0.5;
const SEEK_SLACK_S = 0.005; // a player may land just before the time that it was sent to

// Without the punctuation around it, so that typing over the word leaves that alone.
export function coreOf({ text, from, to }) {
  const core = text.trimStart().match(/[^\p{P}\s](.*[^\p{P}\s])?/u);
  return core ? { from: from + core.index, to: from + core.index + core[0].length } : { from, to };
}

export const doubtsIn = remembered((paragraph) =>
  isGap(paragraph)
    ? [{ from: 0, to: 0 }]
    : wordsOf(paragraph)
        .filter((word) => word.probability < DOUBTFUL_BELOW)
        .map(coreOf),
);

export const doubtAt = (paragraph, offset) =>
  doubtsIn(paragraph).find(({ from, to }) => from <= offset && offset <= to);

export function placesOf(paragraphs, rangesIn) {
  return paragraphs.flatMap((paragraph, index) =>
    rangesIn(paragraph).map(({ from, to }) => ({ index, from, to })),
  );
}

export const compared = (one, other) => one.index - other.index || one.from - other.from;

// The next place after `current`, or with a `step` of -1 the one before. It wraps around.
export function stepped(places, current, step) {
  const ordered = step > 0 ? places : places.toReversed();
  return ordered.find((place) => !current || step * compared(place, current) > 0) ?? ordered[0];
}

export function timeAtCharacter(paragraph, offset) {
  return wordsOf(paragraph).findLast((word) => word.from <= offset)?.start ?? startOf(paragraph);
}

// When two people talk at once, the paragraph that is already `playing` keeps the mark.
export function placeAtTime(paragraphs, timeS, playing) {
  const nowS = timeS + SEEK_SLACK_S;
  const current = paragraphs[playing?.index];
  const stays = current?.segments.some(({ start, end }) => start <= nowS && nowS < end);
  const latest = paragraphs.flatMap((each, index) => {
    const span = lastBegun(isGap(each) ? each.segments : wordsOf(each), nowS);
    return span
      ? { start: span.start, place: { index, from: span.from ?? 0, to: span.to ?? 0 } }
      : [];
  });
  const own = stays && latest.find(({ place }) => place.index === playing.index);
  return (own || lastBegun(latest, nowS))?.place ?? null;
}

function lastBegun(spans, timeS) {
  let last;
  for (const span of spans) if (span.start <= timeS && !(span.start < last?.start)) last = span;
  return last;
}
