// The browser's own database, in which transcripts and their audio outlive a reload.
//
//   records        id         -> what the library knows about a transcript
//   paragraphs     [id, n]    -> one paragraph, so that a correction writes only a little
//   audio          id         -> the recording, and under `soundKey(id)` the server's copy of it
//   blocks         [id, n]    -> dictated samples, until all of them are transcribed
//   unwantedJobs   a job's id -> the same, until the server has deleted that job

import { changed } from "./changes.js";

const STORES = ["records", "paragraphs", "audio", "blocks", "unwantedJobs"];

// Servers with different --request-path values may share an origin.
export const SCOPE = `earful:${location.pathname}`;
export const storage = { hasFailed: false };

const resultOf = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function open() {
  const request = indexedDB.open(SCOPE, 1);
  request.onupgradeneeded = () => {
    for (const name of STORES) request.result.createObjectStore(name);
  };
  return await resultOf(request);
}

const opened = open();
let lastWrite = Promise.resolve();
let lastAudioWrite;

function noteFailure() {
  storage.hasFailed = true;
  changed();
}

export const partsOf = (id, first = 0) => IDBKeyRange.bound([id, first], [id, Infinity]);

// Resolves to the values under `keys`, or to all of them.
export async function read(name, keys) {
  await lastWrite;
  try {
    return await resultOf((await opened).transaction(name).objectStore(name).getAll(keys));
  } catch {
    noteFailure();
    return [];
  }
}

// `change` gets the named stores. Resolves to whether all of its changes were saved; else none was.
async function commit(names, change) {
  try {
    const transaction = (await opened).transaction(names, "readwrite");
    change(...names.map((name) => transaction.objectStore(name)));
    transaction.commit();
    return await new Promise((resolve) => {
      transaction.oncomplete = () => resolve(true);
      transaction.onabort = () => resolve(false);
    });
  } catch {
    return false;
  }
}

// For what must not be lost. If it cannot be saved, the page goes on from memory, and says so.
// These writes go one after another, so that one that is tried again cannot undo a later one.
export function write(names, change) {
  lastWrite = lastWrite.then(async () => {
    if (await commit(names, change)) return;
    await lastAudioWrite; // while it is under way, it claims room even if it will not fit
    do {
      if (await commit(names, change)) return;
    } while (await dropLargestFile());
    noteFailure();
  });
  return lastWrite;
}

// Audio may take long to write, and may not fit. Resolves to whether it was saved.
export async function writeAudio(change) {
  await lastWrite;
  lastAudioWrite = commit(["audio"], change).then(async (isSaved) => {
    // Chromium may go on counting what did not fit, until something is deleted, even nothing.
    if (!isSaved) await commit(["audio"], (store) => store.delete(""));
    return isSaved;
  });
  return lastAudioWrite;
}

// Makes room for text. The user still has the file, whereas dictated audio is nowhere else.
async function dropLargestFile() {
  try {
    const store = (await opened).transaction("audio").objectStore("audio");
    const [ids, blobs] = await Promise.all([store.getAllKeys(), store.getAll()].map(resultOf));
    const sizes = blobs.map((blob) => (blob instanceof File ? blob.size : 0));
    const largest = Math.max(0, ...sizes);
    return (
      largest > 0 && (await commit(["audio"], (audio) => audio.delete(ids[sizes.indexOf(largest)])))
    );
  } catch {
    return false;
  }
}
