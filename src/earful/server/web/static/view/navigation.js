// Shows either the start or one transcript. The address says which, so reload and Back both work.

import { loadAudio, soundKey } from "../state/audio.js";
import { onChange } from "../state/changes.js";
import { desk, openRecord, updateDesk } from "../state/desk.js";
import { loadParagraphs } from "../state/library.js";
import { byId, changeDetector, set } from "./dom.js";

const isAnotherView = changeDetector();

export function open(id) {
  if (id !== desk.openId) history.pushState(null, "", `#${id}`);
  updateDesk({ openId: id });
}

export function followAddress() {
  const follow = () => updateDesk({ openId: location.hash.slice(1) });
  addEventListener("hashchange", follow);
  onChange(render);
  follow();
}

function render() {
  const record = openRecord();
  set("start", { hidden: Boolean(record) });
  set("sheet", { hidden: !record });
  set(document, { title: record ? `${record.name} · Earful` : "Earful" });
  if (!isAnotherView(record?.id)) return;
  scrollTo(0, 0);
  byId(record ? "name" : "start-title").focus({ preventScroll: true });
  if (record) {
    loadParagraphs(record.id);
    loadAudio(record.id);
    loadAudio(soundKey(record.id));
  }
}
