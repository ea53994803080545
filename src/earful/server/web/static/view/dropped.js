// The files in a drop, with those in its folders.

// A file is judged by the server. These are only left out of folders, where nobody chose them.
const NOT_MEDIA =
  /\.(txt|md|srt|vtt|ass|lrc|cue|log|nfo|m3u8?|json|xml|html?|csv|tsv|pdf|docx?|jpe?g|png|gif|webp|heic|ini|db)$/i;

// Resolves to `{ files, leftOut }`, the second being a count.
export async function droppedFiles(transfer) {
  // The items can be read only during the event.
  const items = [...transfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const found = { files: [], leftOut: 0 };
  for (const [entry, file] of items) {
    if (entry?.isDirectory) await search(entry, found);
    else found.files.push(file);
  }
  return found;
}

async function search(folder, found) {
  for (const entry of await entriesOf(folder)) {
    if (entry.name.startsWith(".")) continue;
    if (entry.isDirectory) await search(entry, found);
    else if (NOT_MEDIA.test(entry.name)) found.leftOut++;
    else found.files.push(await new Promise((...settle) => entry.file(...settle)));
  }
}

async function entriesOf(folder) {
  const [reader, entries] = [folder.createReader(), []];
  for (;;) {
    const some = await new Promise((...settle) => reader.readEntries(...settle));
    if (!some.length)
      return entries.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    entries.push(...some);
  }
}
