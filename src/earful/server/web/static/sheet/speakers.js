// Renames a speaker everywhere, or gives one paragraph to somebody else.

import { desk } from "../state/desk.js";
import { edit } from "../state/editing.js";
import { paragraphsOf } from "../state/library.js";
import { renamed } from "../text/edits.js";
import { speakerOf, speakersOf } from "../text/paragraphs.js";
import { tidied } from "../text/words.js";
import { byId, set } from "../view/dom.js";
import { indexOf } from "./text.js";

let label; // the one that was clicked

const speakers = () => speakersOf(paragraphsOf(desk.openId));
const oldName = () => speakerOf(paragraphsOf(desk.openId)[indexOf(label)]);
const newName = () => tidied(byId("speaker-name").value);

function rename(isEverywhere) {
  if (!label.isConnected) return; // another tab has removed its paragraph
  edit((paragraphs) => renamed(paragraphs, indexOf(label), newName(), { isEverywhere }));
}

byId("text").addEventListener("click", ({ target }) => {
  if (!target.matches(".speaker")) return;
  label = target;
  byId("speaker-names").replaceChildren(...speakers().map((name) => new Option(name, name)));
  byId("only-here").checked = !oldName();
  byId("speaker-name").value = oldName();
  byId("speaker-dialog").showModal();
  byId("speaker-name").select();
});

byId("speaker-form").onsubmit = () => {
  const [old, name, isEverywhere] = [oldName(), newName(), !byId("only-here").checked];
  const merges = isEverywhere && old && old !== name && speakers().includes(name);
  if (!merges) return rename(isEverywhere);
  set("merge-question", { textContent: `Give all that ${old} says to ${name}?` });
  byId("merge-dialog").showModal();
};

byId("merge-form").onsubmit = ({ submitter }) => rename(submitter.id === "merge");
