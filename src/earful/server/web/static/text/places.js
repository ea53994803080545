// Finds places in a transcript: a search's matches, doubts, and the word at a time or a character.

import { endOf, isGap, remembered, startOf, textOf, wordsOf } from "./paragraphs.js";

const DOUBTFUL_BELOW = 0.5;
const SEEK_SLACK_S = 0.005; // a player may land just before the time that it was sent to

// Without case, accents on Latin letters or the curl of quotes. Its length stays the same.
const folded = (text) =>
  text
    .replace(/[\u00c0-\u024f\u1e00-\u1eff]/g, (letter) => letter.normalize("NFD")[0])
    .replace(/[‘’]/g, "'")
    .replace(/[“”„]/g, '"')
    .toLowerCase();

const searchable = remembered((paragraph) => folded(textOf(paragraph)));

export function matchesIn(paragraph, query) {
  const sought = folded(query.normalize().trim().replace(/\s+/g, " "));
  if (!sought) return [];
  const [text, ranges] = [searchable(paragraph), []];
  for (let at = text.indexOf(sought); at >= 0; at = text.indexOf(sought, at + sought.length)) {
    ranges.push({ from: at, to: at + sought.length });
  }
  return ranges;
}

export const doubtsIn = remembered((paragraph) =>
  isGap(paragraph)
    ? [{ from: 0, to: 0 }]
    : wordsOf(paragraph).filter((word) => word.probability < DOUBTFUL_BELOW),
);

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
  const hasBegun = (startS) => startS <= timeS + SEEK_SLACK_S;
  const current = paragraphs[playing?.index];
  const stays = current && hasBegun(startOf(current)) && !hasBegun(endOf(current));
  const index = stays ? playing.index : paragraphs.findLastIndex((p) => hasBegun(startOf(p)));
  if (index < 0) return null;
  const word = wordsOf(paragraphs[index]).findLast(({ start }) => hasBegun(start));
  return { index, from: word?.from ?? 0, to: word?.to ?? 0 };
}
