// Shows the paragraphs, and decides when to scroll.
//
// A paragraph's words are one text node, and marks are painted over it (marks.js). That keeps the
// page small for a recording of hours, and leaves typing and its undo to the browser.

import { onChange } from "../state/changes.js";
import { desk, openRecord, shownParagraphs } from "../state/desk.js";
import { hasParagraphsLoaded } from "../state/library.js";
import { endOf, isGap, speakerOf, startOf, textOf } from "../text/paragraphs.js";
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

// Typing may have split the text into several nodes.
export function rangeOf({ index, from, to }) {
  const range = new Range();
  range.selectNodeContents(wordsElement(index));
  let passed = 0;
  for (const node of wordsElement(index).childNodes) {
    const length = node.length ?? 0;
    if (passed <= from && from < passed + length) range.setStart(node, from - passed);
    if (passed < to && to <= passed + length) range.setEnd(node, to - passed);
    passed += length;
  }
  return range;
}

// Which character of these words is at this point of the window. Older Safari has the second call.
export function characterAt(words, x, y) {
  const caret = document.caretPositionFromPoint?.(x, y) ?? document.caretRangeFromPoint(x, y);
  const before = new Range();
  before.setStart(words, 0);
  before.setEnd(caret.offsetNode ?? caret.startContainer, caret.offset ?? caret.startOffset);
  return before.toString().length;
}

function boxOf(place) {
  return (place.to ? rangeOf(place) : rows[place.index]).getBoundingClientRect();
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
    textContent: speakerOf(paragraph),
    hidden: !speakerOf(paragraph),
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
  const speakers = [...new Set(paragraphs.map(speakerOf).filter(Boolean))];
  while (rows.length > paragraphs.length) byId("text").lastChild.remove();
  byId("text").append(...paragraphs.slice(rows.length).map(() => fromTemplate("paragraph")));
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
