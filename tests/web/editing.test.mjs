// The editing model, without a browser. test_editing.py runs this file.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as edits from "../../src/earful/server/web/static/text/edits.js";
import { History } from "../../src/earful/server/web/static/text/history.js";
import {
  gapFor,
  speakerOf,
  textOf,
  transcriptOf,
  wordsOf,
} from "../../src/earful/server/web/static/text/paragraphs.js";
import { doubtsIn, placeAtTime } from "../../src/earful/server/web/static/text/places.js";
import { matcher } from "../../src/earful/server/web/static/text/search.js";

const DURATION_S = 100;
const VOCABULARY = [" a", " the", " the", " Boat,", " boat", " —", "日本", "語。", " é", " 🙂"];
VOCABULARY.push(" <b>", " $3.5 million", " 3\u00a0000", "-hole");
const TYPED = ["", "", " ", "  ", "\n", "x", ",", " the", "the ", "boat new", "日", " 🙂 "];

// Each word takes a second.
function said(texts, startS, speaker) {
  const words = (Array.isArray(texts) ? texts : texts.match(/\S+/g).map((each) => ` ${each}`)).map(
    (text, n) => ({ text, start: startS + n, end: startS + n + 1, probability: 0.25 }),
  );
  const text = words.map((word) => word.text).join("");
  return { text, start: startS, end: words.at(-1).end, words, speaker };
}

const paragraph = (...segments) => ({ segments });
const timesOf = (each) => wordsOf(each).map(({ text, start }) => `${text.trim()}@${start}`);

function seeded(seed) {
  let state = seed;
  const below = (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  return { below, pick: (items) => items[below(items.length)] };
}

// What a download holds, read without the page's own way of finding words and their places.
function ledgerOf(paragraphs) {
  return paragraphs.flatMap(({ segments }, index) => {
    let [shown, at] = [segments.reduce((all, { text }) => all + text, "").trimStart(), 0];
    return segments.flatMap(({ words = [], speaker }) =>
      words.map(({ text, start, end }) => {
        const from = shown.indexOf(text.trim(), at);
        at = from + text.trim().length;
        return { text: text.trim(), start, end, speaker, index, from, to: at };
      }),
    );
  });
}

const factsOf = ({ text, start, end, speaker }) => JSON.stringify([text, start, end, speaker]);
const isClearOf = (word, { index, from, to }) =>
  word.index !== index || word.to < from || word.from > to;

function somePlace(paragraphs, { below }) {
  const index = below(paragraphs.length);
  const characters = [...textOf(paragraphs[index])];
  const first = below(characters.length + 1);
  const [from, to] = [first, first + below(14)].map((n) => characters.slice(0, n).join("").length);
  return { index, from, to };
}

// Each makes an edit, and gives the words that must then be there, in their order.
const MOVES = {
  type(history, words, place, chance) {
    const [old, text] = [textOf(history.present[place.index]), chance.pick(TYPED)];
    const [run, letters] = [{}, [...text]];
    for (let count = 0; count <= letters.length; count++) {
      const head = old.slice(0, place.from) + letters.slice(0, count).join("");
      const typing = { typed: head + old.slice(place.to), caret: head.length };
      history.edit((all) => edits.retyped(all, place.index, typing, DURATION_S), run);
    }
    const wanted = (old.slice(0, place.from) + text + old.slice(place.to)).replace(/[ \n]+/g, " ");
    assert.equal(textOf(history.present[place.index]), wanted.trim());
    return words.filter((word) => isClearOf(word, place));
  },
  split(history, words, place) {
    history.edit((all) => edits.split(all, place));
    return words;
  },
  join(history, words, { index }) {
    const before = history.present;
    history.edit((all) => edits.joinedUp(all, index));
    if (history.present === before) return words;
    const speaker = speakerOf(before[index - 1]);
    return words.map((word) => (word.index === index ? { ...word, speaker } : word));
  },
  rename(history, words, { index }, chance) {
    const [old, speaker] = [speakerOf(history.present[index]), chance.pick(["A", "B", "Ann"])];
    const isEverywhere = chance.pick([true, false]);
    history.edit((all) => edits.renamed(all, index, speaker, { isEverywhere }));
    const isMeant = (word) => (isEverywhere ? word.speaker === old : word.index === index);
    return words.map((word) => (isMeant(word) ? { ...word, speaker } : word));
  },
  accept(history, words, place) {
    history.edit((all) => edits.accepted(all, place));
    return words;
  },
  replaceAll(history, words, _, chance) {
    const [before, rangesIn] = [history.present, matcher("boat", { isWholeWords: true })];
    history.edit((all) => edits.replacedAll(all, rangesIn, chance.pick(TYPED), DURATION_S));
    const isClear = (word) =>
      rangesIn(before[word.index]).every((range) => isClearOf(word, { ...word, ...range }));
    return words.filter(isClear);
  },
  leave(history, words) {
    history.amend(edits.withoutEmptied);
    return words;
  },
};

function checkWhole(paragraphs) {
  for (const each of paragraphs) {
    assert.equal(new Set(each.segments.map(({ speaker }) => speaker)).size, 1);
    const times = wordsOf(each).flatMap(({ start, end }) => [start, end]);
    assert.deepEqual(
      times,
      times.toSorted((a, b) => a - b),
    );
  }
  for (const { text, words, start, end } of transcriptOf({}, paragraphs).segments) {
    assert.equal(words.map((word) => word.text).join(""), text);
    assert.ok(text.isWellFormed() && 0 <= start && start <= end && end <= DURATION_S);
  }
}

test("any run of edits and undos keeps every untouched word's time and speaker", () => {
  for (let seed = 1; seed <= 400; seed++) {
    const chance = seeded(seed);
    const some = () => [
      " So",
      ...Array.from(Array(chance.below(6)), () => chance.pick(VOCABULARY)),
    ];
    const spoken = ["A", "B", "A"].map((speaker, n) =>
      paragraph(said(some(), 1 + 30 * n, speaker), said(some(), 10 + 30 * n, speaker)),
    );
    const first = spoken.toSpliced(2, 0, gapFor({ start: 50, end: 55, reason: "noise" }));
    const history = new History(first);
    for (let step = 0; step < 25 && history.present.length; step++) {
      const [before, saved] = [history.present, JSON.stringify(history.present)];
      const move = chance.pick(["type", "type", "type", "undo", ...Object.keys(MOVES)]);
      const where = `seed ${seed}, step ${step}: ${move}`;
      if (move === "undo") {
        for (let count = chance.below(4); count > 0; count--) history.undo();
        for (let count = chance.below(3); count > 0; count--) history.redo();
        continue;
      }
      const wanted = MOVES[move](history, ledgerOf(before), somePlace(before, chance), chance);
      const found = ledgerOf(history.present).map(factsOf);
      let at = 0;
      for (const facts of wanted.map(factsOf)) {
        at = 1 + found.indexOf(facts, at);
        assert.ok(at, `${where} lost ${facts} from ${saved}, and left ${found}`);
      }
      checkWhole(history.present);
      if (move === "leave" || history.present === before) continue;
      const after = history.present;
      history.undo();
      assert.equal(JSON.stringify(history.present), saved, where);
      history.redo();
      assert.equal(history.present, after, where);
    }
    while (history.canUndo) history.undo();
    assert.deepEqual(ledgerOf(history.present).map(factsOf), ledgerOf(first).map(factsOf));
  }
});

test("words that are cut and pasted anywhere keep their times, and so do all others", () => {
  for (let seed = 1; seed <= 300; seed++) {
    const chance = seeded(seed);
    const vocabulary = VOCABULARY.filter((text) => text.startsWith(" "));
    const some = () => Array.from(Array(1 + chance.below(6)), () => chance.pick(vocabulary));
    const before = ["A", "B"].map((speaker, n) => paragraph(said(some(), 20 * n, speaker)));
    const own = ledgerOf(before).filter((word) => word.index === seed % 2);
    const [first, last] = [chance.pick(own), chance.pick(own)].sort((a, b) => a.from - b.from);
    const place = { ...first, to: last.to };
    const text = textOf(before[place.index]).slice(place.from, place.to);
    const cut = { text, moved: edits.wordsAt(before, place) };
    const rest = edits.replaced(before, place.index, { ...place, text: "" }, DURATION_S);
    const index = chance.below(2);
    const edges = ledgerOf(rest).flatMap((word) =>
      word.index === index ? [word.from, word.to] : [],
    );
    const after = edits.pasted(rest, { index, from: chance.pick(edges) ?? 0 }, cut, DURATION_S);
    assert.deepEqual(after.flatMap(timesOf).sort(), before.flatMap(timesOf).sort(), `seed ${seed}`);
    const heard = placeAtTime(after, first.start + 0.5, null);
    assert.equal(heard.index, index);
    assert.equal(textOf(after[index]).slice(heard.from, heard.to), first.text);
    assert.ok(after[index].segments.every(({ speaker }) => speaker === "AB"[index]));
  }
});

test("of two equal words, the one that was deleted goes", () => {
  const before = [paragraph(said("a the the b", 0))];
  const left = (caret) => timesOf(edits.retyped(before, 0, { typed: "a the b", caret }, 9)[0]);
  assert.deepEqual(left(2), ["a@0", "the@2", "b@3"]);
  assert.deepEqual(left(6), ["a@0", "the@1", "b@3"]);
});

test("a word that is deleted letter by letter gives its time to the next one typed", () => {
  const [history, run] = [new History([paragraph(said("a big one", 0))]), {}];
  for (const head of ["a bi", "a b", "a ", "a r", "a red"]) {
    const typing = { typed: `${head} one`, caret: head.length };
    history.edit((all) => edits.retyped(all, 0, typing, 9), run);
  }
  assert.deepEqual(wordsOf(history.present[0])[1].end, 2);
  history.undo();
  assert.deepEqual([textOf(history.present[0]), history.canUndo], ["a big one", false]);
});

test("a doubt leaves out the punctuation around its word", () => {
  const doubtful = paragraph(said([" “Shed,”", " $3.5 million.", " —"], 0));
  const marked = doubtsIn(doubtful).map(({ from, to }) => textOf(doubtful).slice(from, to));
  assert.deepEqual(marked, ["Shed", "$3.5 million", "—"]);
});

test("dictated text, which has no times for its words, keeps the estimated ones", () => {
  const before = [paragraph({ text: " one two three four", start: 0, end: 4 })];
  const after = edits.split(edits.replaced(before, 0, { from: 0, to: 4, text: "" }, 4), {
    index: 0,
    from: 4,
  });
  assert.deepEqual(after.map(timesOf), [["two@1"], ["three@2", "four@3"]]);
});

test("a search needs no punctuation, and a replacement takes whole words", () => {
  const text = "Well, Mr. Smith's cat — we'll concatenate (a+b) 今天，天气. Don't. Cat!";
  const found = (query, options) =>
    matcher(query, options)(paragraph(said(text, 0))).map(({ from, to }) => text.slice(from, to));
  assert.deepEqual(found("well mr smith’s cat we'll"), ["Well, Mr. Smith's cat — we'll"]);
  assert.deepEqual(found("well"), ["Well"]);
  assert.deepEqual(found("mr., smith!"), ["Mr. Smith"]);
  assert.deepEqual(
    [found("(a+b)"), found("今天天气"), found("—")],
    [["(a+b)"], ["今天，天气"], ["—"]],
  );
  assert.deepEqual(found("cat"), ["cat", "cat", "Cat"]);
  const whole = { isWholeWords: true };
  const words = ["cat", "smith", "don", "t", "天气"].map((query) => found(query, whole));
  assert.deepEqual(words, [["cat", "Cat"], ["Smith"], [], [], ["天气"]]);
  const [after] = edits.replacedAll([paragraph(said(text, 0))], matcher("cat", whole), "dog", 99);
  assert.equal(textOf(after), text.replace("cat", "dog").replace("Cat", "Dog"));
});
