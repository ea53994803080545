// Steps through a search's matches, and through the places that are worth a second listen.

import { onChange } from "../state/changes.js";
import { desk, shownParagraphs, updateDesk } from "../state/desk.js";
import { paragraphsOf } from "../state/library.js";
import { textOf } from "../text/paragraphs.js";
import { compared, doubtsIn, matchesIn, placesOf, stepped } from "../text/places.js";
import { byId, changeDetector, set } from "../view/dom.js";
import { goTo } from "./player.js";
import { reveal } from "./text.js";

const LEAD_S = 1; // a word is easier to make out after those before it
const isCountStale = changeDetector();

const matches = () => placesOf(shownParagraphs(), (each) => matchesIn(each, desk.query));
const doubts = () => placesOf(shownParagraphs(), doubtsIn);

function stepThrough(places, step, from = desk.found) {
  const found = stepped(places, from, step) ?? null;
  updateDesk({ found });
  if (found) reveal(found);
  return found;
}

export function nextDoubt(step) {
  const found = stepThrough(doubts(), step, desk.found ?? desk.playing);
  if (!found) return;
  goTo(found, { plays: true, leadS: LEAD_S });
  const word = textOf(shownParagraphs()[found.index]).slice(found.from, found.to);
  byId("announcement").textContent = word ? `Doubtful: ${word}` : "Skipped speech";
}

function nextMatch(step) {
  const found = stepThrough(matches(), step);
  if (found) goTo(found, { plays: false });
}

byId("search").oninput = ({ target }) => {
  updateDesk({ query: target.value });
  stepThrough(matches(), 1, null);
};
byId("search").onkeydown = ({ key, shiftKey, ctrlKey, metaKey, isComposing }) => {
  if (key === "Enter" && !ctrlKey && !metaKey && !isComposing) nextMatch(shiftKey ? -1 : 1);
};
byId("next").onclick = () => nextMatch(1);
byId("previous").onclick = () => nextMatch(-1);
byId("doubts").onclick = () => nextDoubt(1);
// After a click in the text, the next step starts from there.
byId("text").addEventListener("click", () => updateDesk({ found: null }));

onChange(() => {
  const paragraphs = shownParagraphs();
  set("tools", { hidden: !paragraphs.length });
  set("search", { value: desk.query });
  const saved = paragraphs.length && paragraphsOf(desk.openId);
  if (!isCountStale(saved, paragraphs.at(-1), desk.query, desk.found)) return;
  const [all, doubtCount] = [matches(), doubts().length];
  const number = 1 + all.findIndex((place) => desk.found && !compared(place, desk.found));
  const count = number ? `${number} of ${all.length}` : `${all.length} found`;
  set("found", { textContent: desk.query.trim() ? count : "" });
  for (const id of ["previous", "next"]) set(id, { hidden: !all.length });
  set("doubts", { hidden: !doubtCount, textContent: `${doubtCount} to check` });
});
