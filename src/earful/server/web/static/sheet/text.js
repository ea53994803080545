// Shows the paragraphs, and decides when to scroll.
//
// A paragraph's words are one text node, and marks are painted over it (marks.js). That keeps the
// page small for a recording of hours.

import { onChange } from "../state/changes.js";
import { desk, openRecord, shownParagraphs } from "../state/desk.js";
import { hasParagraphsLoaded } from "../state/library.js";
import { endOf, isGap, speakerOf, speakersOf, startOf, textOf } from "../text/paragraphs.js";
import { tidied } from "../text/words.js";
import { byId, changeDetector, fromTemplate, set } from "../view/dom.js";
import { clock } from "../view/wording.js";

const COLOURS = 6;
const AT_END_PX = 60;
const rows = byId("text").children;
const isAnotherRecord = changeDetector();
const isAnotherMode = changeDetector();
let shown = [];

export const wordsElement = (index) => rows[index]?.querySelector(".words");
export const indexOf = (node) => Array.prototype.indexOf.call(rows, node.closest(".paragraph"));

// The node and offset of a character. Typing may have split the text into several nodes.
function pointIn(words, offset) {
  let [point, passed] = [[words, 0], 0];
  for (const node of words.childNodes) {
    if (node.length && passed <= offset) point = [node, Math.min(node.length, offset - passed)];
    passed += node.length ?? 0;
  }
  return point;
}

export function offsetIn(words, node, offset) {
  const before = new Range();
  before.setStart(words, 0);
  before.setEnd(node, offset);
  return before.toString().length;
}

export function rangeOf({ index, from, to }) {
  const range = new Range();
  range.setStart(...pointIn(wordsElement(index), from));
  range.setEnd(...pointIn(wordsElement(index), to));
  return range;
}

// The character that was clicked, if any. Older Safari has the second call.
export function clickedPlace({ target, clientX: x, clientY: y }) {
  if (!target.matches(".words")) return null;
  const caret = document.caretPositionFromPoint?.(x, y) ?? document.caretRangeFromPoint(x, y);
  const point = [caret.offsetNode ?? caret.startContainer, caret.offset ?? caret.startOffset];
  return { index: indexOf(target), from: offsetIn(target, ...point) };
}

function boxOf(place) {
  const box = rangeOf(place).getBoundingClientRect();
  return box.height ? box : rows[place.index].getBoundingClientRect();
}

// The part of the window between the tools and the player.
function clearing() {
  const top = Math.max(0, byId("top").getBoundingClientRect().bottom);
  return { top, bottom: Math.min(innerHeight, byId("dock").getBoundingClientRect().top) };
}

export function isInView(place) {
  if (!rows[place.index]) return false;
  const [box, { top, bottom }] = [boxOf(place), clearing()];
  return box.top >= top && box.bottom <= bottom;
}

export function reveal(place) {
  if (isInView(place)) return;
  const top = byId("top").offsetHeight;
  scrollBy(0, boxOf(place).top - top - (innerHeight - top - byId("dock").offsetHeight) / 4);
}

function fill(row, paragraph, isEditable) {
  const [speaker, time] = row.querySelectorAll("button");
  const [words, start] = [row.querySelector(".words"), clock(startOf(paragraph))];
  row.classList.toggle("draft", Boolean(paragraph.isDraft));
  row.classList.toggle("gap", isGap(paragraph));
  set(speaker, {
    textContent: speakerOf(paragraph) || "Name",
    className: speakerOf(paragraph) ? "speaker" : "speaker unnamed",
    hidden: !speakerOf(paragraph) && (!isEditable || isGap(paragraph)),
    disabled: Boolean(paragraph.isDraft),
  });
  set(time, { textContent: start, ariaLabel: `Play from ${start}` });
  set(words, {
    contentEditable: isEditable ? "plaintext-only" : "inherit",
    role: isEditable ? "textbox" : null,
    ariaLabel: isEditable ? `Text at ${start}` : null,
  });
  if (paragraph.skipped) {
    words.dataset.empty = `Speech skipped until ${clock(endOf(paragraph))}: ${paragraph.skipped}`;
  } else {
    delete words.dataset.empty;
  }
  if (words !== document.activeElement) set(words, { textContent: textOf(paragraph) });
  else if (tidied(words.textContent) !== tidied(textOf(paragraph))) refill(words, paragraph);
}

// The text has changed under the caret, and not by typing.
function refill(words, paragraph) {
  const { focusNode, focusOffset } = getSelection();
  const caret = focusNode ? offsetIn(words, focusNode, focusOffset) : 0;
  words.textContent = textOf(paragraph);
  getSelection().collapse(...pointIn(words, caret));
}

// Adds or removes rows where the paragraphs have changed, so that the others keep their rows.
function matchRows(paragraphs) {
  const shorter = Math.min(shown.length, paragraphs.length);
  let tail = 0;
  while (tail < shorter && shown.at(-1 - tail) === paragraphs.at(-1 - tail)) tail++;
  const [at, extra] = [shorter - tail, paragraphs.length - shown.length];
  const [goneCount, added] = [Math.max(0, -extra), Array(Math.max(0, extra)).fill(null)];
  for (const row of [...rows].slice(at, at + goneCount)) row.remove();
  const next = rows[at] ?? null;
  for (const _ of added) byId("text").insertBefore(fromTemplate("paragraph"), next);
  shown = shown.toSpliced(at, goneCount, ...added);
}

// Finished text is divided anew, so the reader's place is found again by its time.
function readingPlace() {
  const { top } = clearing();
  const index = shown.findIndex((_, each) => rows[each].getBoundingClientRect().bottom > top);
  return index < 0
    ? null
    : { timeS: startOf(shown[index]), y: rows[index].getBoundingClientRect().top };
}

function returnTo({ timeS, y }) {
  const row = rows[shown.findLastIndex((paragraph) => startOf(paragraph) <= timeS + 0.5)];
  if (row) scrollBy(0, row.getBoundingClientRect().top - y);
}

function render() {
  const [record, paragraphs] = [openRecord(), shownParagraphs()];
  if (isAnotherRecord(record?.id)) {
    byId("text").replaceChildren();
    shown = [];
  }
  const isEmpty = record?.status === "done" && hasParagraphsLoaded(record.id) && !paragraphs.length;
  set(byId("text").dataset, { empty: isEmpty ? "No speech was found." : "" });
  const isNewMode = isAnotherMode(desk.isCorrecting);
  const isSame =
    paragraphs.length === shown.length && paragraphs.every((each, n) => each === shown[n]);
  if (isSame && !isNewMode) return;

  const isDictating = record?.kind === "dictation" && record.status === "working";
  const follows =
    isDictating && scrollY + innerHeight >= document.documentElement.scrollHeight - AT_END_PX;
  const place = scrollY > 0 && shown[0]?.isDraft && !paragraphs[0]?.isDraft && readingPlace();
  const speakers = speakersOf(paragraphs);
  byId("text").toggleAttribute("data-has-speakers", speakers.length > 0);
  matchRows(paragraphs);
  [...rows].forEach((row, index) => {
    const paragraph = paragraphs[index];
    if (isNewMode || paragraph !== shown[index]) fill(row, paragraph, desk.isCorrecting);
    set(row.dataset, { colour: String(speakers.indexOf(speakerOf(paragraph)) % COLOURS) });
  });
  shown = paragraphs;
  // The other views may yet change the page's height, so scrolling waits for them.
  if (follows) queueMicrotask(() => scrollTo(0, document.documentElement.scrollHeight));
  else if (place) queueMicrotask(() => returnTo(place));
}

onChange(render);
