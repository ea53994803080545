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
// A file also has `sizeBytes`, and a long one `jobId`. Dictation has `sampleRate`, and `settledS`,
// up to which its audio is transcribed.

import { changed } from "./changes.js";
import { partsOf, read, SCOPE, storage, write } from "./storage.js";

export const records = new Map();
// What is being done for a record just now: a `label`, a `share` done, and `draft` paragraphs.
export const activities = new Map();

const texts = new Map(); // a record's paragraphs, once they have been needed
const otherTabs = new BroadcastChannel(SCOPE);
otherTabs.onmessage = ({ data: id }) => refresh(id);

export async function load() {
  for (const record of await read("records")) records.set(record.id, record);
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
  if (paragraphs) texts.set(id, paragraphs);
  changed();
}

export const paragraphsOf = (id) => texts.get(id) ?? [];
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
    paragraphs?.forEach((paragraph, index) => {
      if (paragraph !== before[index]) paragraphStore.put(paragraph, [id, index]);
    });
  });
  otherTabs.postMessage(id);
}

export function report(id, activity) {
  if (activity) activities.set(id, { ...activities.get(id), ...activity });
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
  otherTabs.postMessage(id);
}
