// Finds words whatever case, accents and punctuation the model gave them.

import { remembered, textOf } from "./paragraphs.js";
import { UNSPACED } from "./words.js";

// An apostrophe belongs to its word: "well" must not find "we'll".
const MARK = "(?!')[\\s\\p{P}]";
const LETTER = `(?![${UNSPACED}])[\\p{L}\\p{N}\\p{M}]`;
const PARTS = new RegExp(`((?:${MARK})+)|([${UNSPACED}])(?=[${UNSPACED}])|.`, "gu");

// Without case, accents on Latin letters or the curl of quotes. Its length stays the same.
const folded = (text) =>
  text
    .replace(/[\u00c0-\u024f\u1e00-\u1eff]/g, (letter) => letter.normalize("NFD")[0])
    .replace(/[‘’]/g, "'")
    .replace(/[“”„]/g, '"')
    .toLowerCase();

const searchable = remembered((paragraph) => folded(textOf(paragraph)));
const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

function patternFor(sought) {
  return sought.replace(PARTS, (part, marks, unspaced, at) => {
    if (unspaced) return `${unspaced}(?:${MARK})*`;
    if (!marks || marks === sought) return escaped(part);
    const isAtEdge = at === 0 || at + marks.length === sought.length;
    return isAtEdge ? `(?:${escaped(marks)})?` : `(?:${MARK})+`;
  });
}

// Makes a function that gives a paragraph's matches, as ranges in its text.
export function matcher(query, { isWholeWords = false } = {}) {
  const sought = folded(query.normalize().trim());
  if (!sought) return () => [];
  // "Smith's" holds the word "Smith", but "don't" does not hold "don".
  const inWord = `(?<=${LETTER})(?=${LETTER}|'(?!s\\b)${LETTER})|(?<=${LETTER}')(?=${LETTER})`;
  const edge = isWholeWords ? `(?!${inWord})` : "";
  const pattern = new RegExp(edge + patternFor(sought) + edge, "gu");
  return remembered((paragraph) =>
    Array.from(searchable(paragraph).matchAll(pattern), (match) => ({
      from: match.index,
      to: match.index + match[0].length,
    })),
  );
}
