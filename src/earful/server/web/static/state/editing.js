// The one way in which the open transcript is edited, with its undo and redo.

import { History } from "../text/history.js";
import { desk, openRecord, updateDesk } from "./desk.js";
import { hasParagraphsLoaded, paragraphsOf, update } from "./library.js";

const histories = new Map();

export function canEdit() {
  const record = openRecord();
  return Boolean(record) && record.status !== "working" && hasParagraphsLoaded(record.id);
}

// It starts anew once another tab has changed the text, or an undo here would take that back too.
export function openHistory() {
  const [id, paragraphs] = [desk.openId, paragraphsOf(desk.openId)];
  if (histories.get(id)?.present !== paragraphs) histories.set(id, new History(paragraphs));
  return histories.get(id);
}

// `act` gets the history, and the recording's length. Returns whether the text has changed.
function save(act) {
  if (!canEdit()) return false;
  const [history, { id, details }] = [openHistory(), openRecord()];
  act(history, details.duration);
  if (history.present === paragraphsOf(id)) return false;
  update(id, {}, history.present);
  updateDesk({ found: null, playing: null });
  return true;
}

// `change` gets the paragraphs and the recording's length, and gives new paragraphs.
export const edit = (change, run) =>
  save((history, durationS) => history.edit((paragraphs) => change(paragraphs, durationS), run));
export const amend = (change) => save((history) => history.amend(change));
export const undo = () => save((history) => history.undo());
export const redo = () => save((history) => history.redo());
