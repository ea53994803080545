// The user's transcripts. Every change is saved at once, and reaches the page's other tabs.
//
// Records and paragraphs are replaced, never altered, so a view can tell by identity what changed.
// A record has:
//   id, name, createdAt
//   kind        "file" or "dictation"
//   status      "working", "done", "failed" or "cancelled"
//   fields      the request's options
//   details     the transcript but for its segments: duration, language, warnings and so on
//   error       why it failed
//   isRemoved   true while its removal can be undone
// A file also has `sizeBytes`, and a long one `jobId`. Dictation has `sampleRate`, `settledS`, up to
// which its audio is transcribed, `isListening`, and at its end perhaps `awaitsSpeakers`.

import { remembered } from "../text/paragraphs.js";
import { changed } from "./changes.js";
import { partsOf, read, storage, write } from "./storage.js";
import { onTabMessage, tellTabs } from "./tabs.js";

export const records = new Map();
// What is being done for a record just now: a `label`, a `share` done, and `draft` paragraphs.
export const activities = new Map();

const texts = new Map(); // a record's paragraphs, once they have been needed
const NO_TEXT = [];
const contentOf = remembered(JSON.stringify);

onTabMessage("saved", refresh);
onTabMessage("activity", ([id, activity]) => setActivity(id, activity));
onTabMessage("opened", () => {
  for (const entry of activities) tellTabs("activity", entry);
});

export async function load() {
  for (const record of await read("records")) records.set(record.id, record);
  tellTabs("opened");
  changed();
}

// Takes over what another tab has saved.
export async function refresh(id) {
  const [record, text] = [records.get(id), texts.get(id)];
  const [[stored], paragraphs] = await Promise.all([
    read("records", id),
    text && read("paragraphs", partsOf(id)),
  ]);
  const isNewerHere = records.get(id) !== record || texts.get(id) !== text;
  if (isNewerHere || storage.hasFailed) return;
  if (stored) records.set(id, stored);
  else records.delete(id);
  if (paragraphs) texts.set(id, reusing(text, paragraphs));
  changed();
}

// What has not changed stays the same object, and so keeps its place on screen, and its undo.
function reusing(old, paragraphs) {
  const known = new Map(old.map((each) => [contentOf(each), each]));
  const reused = paragraphs.map((each) => known.get(contentOf(each)) ?? each);
  return reused.length === old.length && reused.every((each, n) => each === old[n]) ? old : reused;
}

export const paragraphsOf = (id) => texts.get(id) ?? NO_TEXT;
export const hasParagraphsLoaded = (id) => texts.has(id);

export async function loadParagraphs(id) {
  if (texts.has(id)) return;
  const paragraphs = await read("paragraphs", partsOf(id));
  if (!texts.has(id)) texts.set(id, paragraphs);
  changed();
}

export function add(record) {
  const id = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  records.set(id, { id, createdAt: Date.now(), status: "working", details: {}, ...record });
  texts.set(id, []);
  update(id, {});
  return id;
}

// Saves a record's changes together with its paragraphs, of which only the new ones are written.
export async function update(id, changes, paragraphs) {
  if (!records.has(id)) return;
  const [record, before] = [{ ...records.get(id), ...changes }, paragraphsOf(id)];
  records.set(id, record);
  if (paragraphs) texts.set(id, paragraphs);
  changed();
  await write(["records", "paragraphs"], (recordStore, paragraphStore) => {
    recordStore.put(record, id);
    if (!paragraphs) return;
    paragraphs.forEach((paragraph, index) => {
      // After a failed write, what is stored may not be what was there before.
      const isStored = paragraph === before[index] && !storage.hasFailed;
      if (!isStored) paragraphStore.put(paragraph, [id, index]);
    });
    paragraphStore.delete(partsOf(id, paragraphs.length));
  });
  tellTabs("saved", id);
}

export function report(id, changes) {
  setActivity(id, changes && { ...activities.get(id), ...changes });
  tellTabs("activity", [id, activities.get(id)]);
}

function setActivity(id, activity) {
  if (activity) activities.set(id, activity);
  else activities.delete(id);
  changed();
}

export async function erase(id) {
  records.delete(id);
  texts.delete(id);
  changed();
  await write(["records", "paragraphs", "blocks"], (recordStore, ...inParts) => {
    recordStore.delete(id);
    for (const store of inParts) store.delete(partsOf(id));
  });
  tellTabs("saved", id);
}
