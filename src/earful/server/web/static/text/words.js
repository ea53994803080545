// Splits text into words by the server's rule (earful/text.py), and gives them times.

// Scripts written without spaces: Thai, Lao, Tibetan, Myanmar, Khmer, Han and kana.
const UNSPACED =
  "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff9f" +
  "\u{20000}-\u{3ffff}";
const WORD = new RegExp(`\\s*(?:[${UNSPACED}][\\p{P}\\p{M}]*|[^\\s${UNSPACED}]+)`, "gu");
const NEEDS_SPACE = new RegExp(`^[^\\s${UNSPACED}]`, "u");

// Each keeps its leading space. In scripts without spaces, each character counts as one.
export const splitWords = (text) => text.match(WORD) ?? [];

// With the leading space that it needs in order to be joined to the text before it.
export const spaced = (text) => (NEEDS_SPACE.test(text) ? ` ${text}` : text);

export const joined = (parts) => parts.map((part) => part.text).join("");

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
    return { ...spans[first], text, start: timeAt(from, first), end: timeAt(to, last) };
  });
}
