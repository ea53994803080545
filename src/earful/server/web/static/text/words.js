// Splits text into words by the server's rule (earful/text/words.py), and gives them times.

// Scripts written without spaces: Thai, Lao, Tibetan, Myanmar, Khmer, Han and kana.
export const UNSPACED =
  "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff9f" +
  "\u{20000}-\u{3ffff}";
const WORD = new RegExp(`\\s*(?:[${UNSPACED}][\\p{P}\\p{M}]*|[^\\s${UNSPACED}]+)`, "gu");
const NEEDS_SPACE = new RegExp(`^[^\\s${UNSPACED}]`, "u");
const SENTENCE_END = /[.!?…。！？][\s\p{P}]*$/u;

// Each keeps its leading space. In scripts without spaces, each character counts as one.
export const splitWords = (text) => text.match(WORD) ?? [];

// With the leading space that it needs in order to be joined to the text before it.
export const spaced = (text) => (NEEDS_SPACE.test(text) ? ` ${text}` : text);

export const joined = (parts) => parts.map((part) => part.text).join("");
export const withStop = (text) => text.replace(/\.?$/, ".");
export const endsSentence = (text) => SENTENCE_END.test(text);

// What is left to compare when case, spaces and punctuation do not count.
export const bare = (text) => text.toLowerCase().replace(/[\s\p{P}]/gu, "");

// Line breaks and runs of spaces become one space. A no-break space stays.
export const singleSpaced = (text) => text.replace(/[ \p{Cc}\p{Zl}\p{Zp}]+/gu, " ").toWellFormed();
export const tidied = (text) => singleSpaced(text).trim();

// Makes words of `texts`, which share out the time of `spans` evenly. A word takes the other
// properties of the span in which it starts.
export function spreadOver(texts, spans) {
  const timeAt = (position, index) => {
    const { start, end } = spans[index];
    return Math.round(1000 * (start + (position - index) * (end - start))) / 1000;
  };
  return texts.map((text, number) => {
    const [from, to] = [number, number + 1].map((edge) => (edge * spans.length) / texts.length);
    const [first, last] = [Math.floor(from), Math.ceil(to) - 1];
    const start = timeAt(from, first);
    return { ...spans[first], text, start, end: Math.max(start, timeAt(to, last)) };
  });
}
