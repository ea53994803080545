// The open transcript's name and warnings, and the state of the work on it.

import { onChange } from "../state/changes.js";
import { chosenFields } from "../state/choices.js";
import { desk, openRecord, shownParagraphs } from "../state/desk.js";
import { activities } from "../state/library.js";
import { speakersOf } from "../text/paragraphs.js";
import { byId, changeDetector, element, set } from "../view/dom.js";
import { removeOnce } from "../view/toasts.js";
import { amountOf, counted, failureOf, sentence, stateOf } from "../view/wording.js";
import { listeningId, stopListening } from "../work/dictation.js";
import { cancel, canRetry, retry } from "../work/runner.js";

const areWarningsNew = changeDetector();

byId("remove").onclick = (event) => removeOnce(desk.openId, event);
byId("stop").onclick = () => stopListening(desk.openId);
// Cancel and Retry take each other's place, so the second half of a double click is ignored.
byId("cancel").onclick = ({ detail }) => detail > 1 || cancel(desk.openId);
byId("retry").onclick = ({ detail }) => detail > 1 || retry(desk.openId, chosenFields());

function summaryOf(record) {
  if (record.status !== "done") return "";
  const speakerCount = speakersOf(shownParagraphs()).length;
  return stateOf(record) + (speakerCount ? ` · ${counted(speakerCount, "speaker")}` : "");
}

function statusOf(record) {
  if (record.status === "failed") return failureOf(record.error);
  if (record.status === "done") return "Done";
  return [stateOf(record), activities.get(record.id)?.note].filter(Boolean).join(". ");
}

onChange(() => {
  const record = openRecord();
  if (!record) return;
  const { id, kind, status, awaitsSpeakers, details } = record;
  const [isWorking, isListening] = [status === "working", listeningId() === id];
  set("name", { textContent: record.name });
  set("summary", { textContent: summaryOf(record) });
  if (areWarningsNew(details.warnings)) {
    const items = (details.warnings ?? []).map((text) =>
      element("li", { textContent: sentence(text) }),
    );
    byId("warnings").replaceChildren(...items);
    byId("warnings").hidden = !items.length;
  }

  // When the work is done, only a screen reader is told so.
  set("activity", { className: status === "done" ? "unseen" : isListening ? "listening" : status });
  set("status", { textContent: statusOf(record) });
  set("amount", { textContent: amountOf(record) });
  set("stop", { hidden: !isListening });
  set("cancel", { hidden: !isWorking || (kind !== "file" && !awaitsSpeakers) });
  set("retry", { hidden: !canRetry(record) });
  set("progress", { hidden: !isWorking || isListening, value: activities.get(id)?.share ?? 0 });
});
