// Steps through a search's matches and the places that are worth a second listen, and settles them.

import { onChange } from "../state/changes.js";
import { desk, matchesIn, shownParagraphs, tell, updateDesk } from "../state/desk.js";
import { canEdit, edit, openHistory } from "../state/editing.js";
import { paragraphsOf } from "../state/library.js";
import { accepted, replacedAll } from "../text/edits.js";
import { textOf } from "../text/paragraphs.js";
import { compared, doubtAt, doubtsIn, placesOf, stepped } from "../text/places.js";
import { byId, changeDetector, set } from "../view/dom.js";
import { goTo, isPlaying } from "./player.js";
import { select } from "./selection.js";
import { clickedPlace, reveal } from "./text.js";

const LEAD_S = 1; // a word is easier to make out after those before it
const isCountStale = changeDetector();

const matches = () => placesOf(shownParagraphs(), matchesIn);
const doubts = () => placesOf(shownParagraphs(), doubtsIn);
const isFound = (place) => Boolean(desk.found) && !compared(place, desk.found);

function stepThrough(places, step, from = desk.found) {
  const found = stepped(places, from, step) ?? null;
  updateDesk({ found });
  if (found) reveal(found);
  return found;
}

export function nextDoubt(step, from = desk.found ?? desk.playing) {
  const found = stepThrough(doubts(), step, from);
  if (!found) return;
  goTo(found, { plays: true, leadS: LEAD_S });
  if (desk.isCorrecting) select(found);
  const word = textOf(shownParagraphs()[found.index]).slice(found.from, found.to);
  byId("announcement").textContent = word ? `Doubtful: ${word}` : "Skipped speech";
}

export async function acceptDoubt() {
  const { found } = desk;
  if (!doubts().some(isFound) || !edit((paragraphs) => accepted(paragraphs, found))) return;
  await null; // the change is shown first
  nextDoubt(1, { ...found, from: found.from - 1 });
}

function nextMatch(step) {
  const found = stepThrough(matches(), step);
  if (found) goTo(found, { plays: false });
}

function search(changes) {
  updateDesk(changes);
  const first = stepThrough(matches(), 1, null);
  if (first && !isPlaying()) goTo(first, { plays: false });
}

byId("search").oninput = ({ target }) => search({ query: target.value });
byId("search").onkeydown = ({ key, shiftKey, ctrlKey, metaKey, isComposing }) => {
  if (key === "Enter" && !ctrlKey && !metaKey && !isComposing) nextMatch(shiftKey ? -1 : 1);
};
byId("next").onclick = () => nextMatch(1);
byId("previous").onclick = () => nextMatch(-1);
byId("doubts").onclick = () => nextDoubt(1);
byId("accept").onclick = acceptDoubt;
byId("show-replace").onclick = async () => {
  search({ isReplacing: !desk.isReplacing });
  await null;
  byId("replacement").select();
};
byId("replacing").onsubmit = (event) => {
  event.preventDefault();
  const [count, { value }] = [matches().length, byId("replacement")];
  if (!edit((paragraphs, durationS) => replacedAll(paragraphs, matchesIn, value, durationS)))
    return;
  byId("replacement").blur(); // so that Ctrl+Z means the text
  updateDesk({ isReplacing: false });
  tell(`Replaced ${count}.`);
};
// After a click in the text, the next step starts from there, and a doubt there can be accepted.
byId("text").addEventListener("click", (event) => {
  const place = clickedPlace(event);
  const doubt = place && doubtAt(shownParagraphs()[place.index], place.from);
  updateDesk({ found: doubt ? { ...place, ...doubt } : null });
});

onChange(() => {
  const [paragraphs, { query, found, isReplacing }] = [shownParagraphs(), desk];
  const canReplace = canEdit() && Boolean(query.trim());
  set("tools", { hidden: !paragraphs.length && !(canEdit() && openHistory().canUndo) });
  set("search", { value: query });
  set("show-replace", { hidden: !canReplace, ariaExpanded: String(isReplacing) });
  set("replacing", { hidden: !canReplace || !isReplacing });
  const saved = paragraphs.length && paragraphsOf(desk.openId);
  if (!isCountStale(saved, paragraphs.at(-1), query, found, isReplacing, canEdit())) return;
  const [all, doubtful] = [matches(), doubts()];
  const number = 1 + all.findIndex(isFound);
  const count = number ? `${number} of ${all.length}` : `${all.length} found`;
  set("found", { textContent: query.trim() ? count : "" });
  for (const id of ["previous", "next"]) set(id, { hidden: !all.length });
  set("replace-all", { disabled: !all.length });
  set("doubts", { hidden: !doubtful.length, textContent: `${doubtful.length} to check` });
  set("accept", { hidden: !canEdit() || !doubtful.some(isFound) });
});
