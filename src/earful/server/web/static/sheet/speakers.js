// Renames a speaker everywhere, or gives one paragraph to somebody else.

import { desk } from "../state/desk.js";
import { paragraphsOf, update } from "../state/library.js";
import { speakerOf, withSpeaker } from "../text/paragraphs.js";
import { byId } from "../view/dom.js";
import { indexOf } from "./text.js";

let chosenIndex;

byId("text").addEventListener("click", ({ target }) => {
  if (!target.matches(".speaker")) return;
  chosenIndex = indexOf(target);
  const names = new Set(paragraphsOf(desk.openId).map(speakerOf).filter(Boolean));
  byId("speaker-names").replaceChildren(...[...names].map((name) => new Option(name, name)));
  byId("only-here").checked = false;
  byId("speaker-name").value = target.textContent;
  byId("speaker-dialog").showModal();
  byId("speaker-name").select();
});

byId("speaker-form").onsubmit = () => {
  const paragraphs = paragraphsOf(desk.openId);
  const name = byId("speaker-name")
    .value.replace(/[\s\p{Cc}]+/gu, " ")
    .trim()
    .toWellFormed();
  const isRenamed = (paragraph, index) =>
    byId("only-here").checked
      ? index === chosenIndex
      : speakerOf(paragraph) === speakerOf(paragraphs[chosenIndex]);
  const renamed = paragraphs.map((each, index) =>
    isRenamed(each, index) ? withSpeaker(each, name) : each,
  );
  update(desk.openId, {}, renamed);
};
