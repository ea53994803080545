// What the user is looking at and doing in this tab. None of it is saved.
//
// A place is `{ index, from, to }`: a paragraph's number, and a range of characters in its text.

import { matcher } from "../text/search.js";
import { changed } from "./changes.js";
import { activities, paragraphsOf, records } from "./library.js";

const NOTICE_MS = 8000;
const FRESH = {
  isCorrecting: false,
  query: "",
  isReplacing: false,
  found: null, // the place to which a search, or a step to the next doubt, has led
  playing: null, // the place of the word that is being heard
};

export const desk = { openId: null, notice: "", ...FRESH };
let noticeTimer;
let search = {};

export function updateDesk(changes) {
  const isAnother = "openId" in changes && changes.openId !== desk.openId;
  Object.assign(desk, isAnother && FRESH, changes);
  changed();
}

export function openRecord() {
  const record = records.get(desk.openId);
  return record?.isRemoved ? undefined : record;
}

// The open transcript's paragraphs, and then those that are not yet final.
export function shownParagraphs() {
  const { id, status, awaitsSpeakers } = openRecord() ?? {};
  const draft = status === "working" && !awaitsSpeakers && activities.get(id)?.draft;
  return [...paragraphsOf(id), ...(draft || [])];
}

// Only whole words are replaced, so only those are found while the user is about to replace.
export function matchesIn(paragraph) {
  const { query, isReplacing: isWholeWords } = desk;
  if (search.query !== query || search.isWholeWords !== isWholeWords) {
    search = { query, isWholeWords, rangesIn: matcher(query, { isWholeWords }) };
  }
  return search.rangesIn(paragraph);
}

export function tell(notice) {
  updateDesk({ notice });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(updateDesk, NOTICE_MS, { notice: "" });
}
