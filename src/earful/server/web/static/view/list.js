// The list of transcripts, newest first.

import { onChange } from "../state/changes.js";
import { desk } from "../state/desk.js";
import { records } from "../state/library.js";
import { byId, fromTemplate, set } from "./dom.js";
import { removeOnce } from "./toasts.js";
import { amountOf, stateOf } from "./wording.js";

const rows = new Map();

function rowFor({ id, name }) {
  const row = fromTemplate("record");
  row.querySelector("a").href = `#${id}`;
  set(row.querySelector(".name"), { textContent: name });
  set(row.querySelector("button"), { ariaLabel: `Remove ${name}` });
  row.querySelector("button").onclick = (event) => removeOnce(id, event);
  return row;
}

onChange(() => {
  const listed = [...records.values()].filter((record) => !record.isRemoved);
  listed.sort(
    (a, b) => b.createdAt - a.createdAt || a.name.localeCompare(b.name, "en", { numeric: true }),
  );
  for (const [id, row] of rows) {
    if (records.get(id) && !records.get(id).isRemoved) continue;
    row.remove();
    rows.delete(id);
  }
  let next = byId("records").firstElementChild;
  for (const record of listed) {
    if (!rows.has(record.id)) rows.set(record.id, rowFor(record));
    const row = rows.get(record.id);
    if (row === next) next = row.nextElementSibling;
    else byId("records").insertBefore(row, next);
    set(row, { className: record.status });
    set(row.querySelector("a"), { ariaCurrent: record.id === desk.openId ? "page" : null });
    set(row.querySelector(".summary"), {
      textContent: `${stateOf(record)} ${amountOf(record)}`.trim(),
    });
  }
  set("library", { hidden: !listed.length });
});
