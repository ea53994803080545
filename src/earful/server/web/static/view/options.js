// The options for new transcripts.

import { onChange } from "../state/changes.js";
import { choose, offers, shownChoices } from "../state/choices.js";
import { server } from "../state/server.js";
import { byId, changeDetector, set } from "./dom.js";
import { languageName } from "./wording.js";

const isOfferNew = changeDetector();
const valueName = (control) => (control.type === "checkbox" ? "checked" : "value");

function listChoices({ model = [], language, speakers }, isByVoice) {
  const fill = (id, values, textOf) =>
    byId(id).replaceChildren(...values.map((value) => new Option(textOf(value), value)));
  const languageText = (code) => (code === "auto" ? "Detect" : languageName(code));
  const speakersTexts = { "": "No labels", any: isByVoice ? "Tell apart" : "By stereo channel" };
  const byName = (one, other) => languageText(one).localeCompare(languageText(other));
  fill("model", model, String);
  fill("language", [...language.slice(0, 1), ...language.slice(1).sort(byName)], languageText);
  fill("speakers", speakers, (value) => speakersTexts[value] ?? `Exactly ${value}`);
}

onChange(() => {
  const { about } = server;
  set("options", { hidden: !about });
  if (!about) return;
  const [offered, isByVoice] = [offers(), about.has_voice_models || !about.models.length];
  if (isOfferNew(JSON.stringify(offered), isByVoice)) listChoices(offered, isByVoice);
  for (const [name, value] of Object.entries(shownChoices())) {
    const control = byId(name);
    set(control, { [valueName(control)]: value ?? "" });
    set(control.parentElement, { hidden: !offered[name] || offered[name].length < 2 });
  }
});

byId("options").oninput = ({ target }) => choose(target.id, target[valueName(target)]);
