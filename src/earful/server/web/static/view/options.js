// The options for new transcripts. They start as the server's defaults, and offer only what the
// chosen model can do.

import { onChange } from "../state/changes.js";
import { server } from "../state/server.js";
import { byId, changeDetector } from "./dom.js";
import { languageName } from "./wording.js";

const MOST_SPEAKERS_LISTED = 8;
const [model, language, speakers, keywords, translate] =
  "model language speakers keywords translate".split(" ").map(byId);
const areDefaultsNew = changeDetector();
const isOfferNew = changeDetector();

const isOffered = (control) => !control.parentElement.hidden;
const defaultSpeakers = ({ wants_speakers, min_speakers, max_speakers }) =>
  wants_speakers ? String((min_speakers === max_speakers && max_speakers) || "any") : "";

// Only what differs from the server's defaults.
export function chosenFields() {
  if (!server.about?.models.length) return {};
  const { defaults } = server.about;
  const fields = isOffered(model) ? { model: model.value } : {};
  if (isOffered(language) && language.value !== (defaults.language ?? "auto")) {
    fields.language = language.value;
  }
  const translates = isOffered(translate) && translate.checked;
  if (translates !== defaults.translate) fields.translate = translates;
  if (isOffered(keywords) && keywords.value.trim() !== defaults.keywords.join(", ")) {
    fields.keywords = keywords.value.trim() || ","; // an empty field would mean the default
  }
  if (speakers.value === defaultSpeakers(defaults)) return fields;
  if (speakers.value === "any") return { ...fields, speakers: "auto" };
  if (speakers.value === "") return { ...fields, diarize: false, split_channels: false };
  return {
    ...fields,
    speakers: "voices",
    min_speakers: speakers.value,
    max_speakers: speakers.value,
  };
}

// Keeps the choice, if it is still on offer.
function fill(select, choices, chosen = select.value) {
  select.replaceChildren(...choices.map(([value, text]) => new Option(text, value)));
  if (choices.some(([value]) => value === chosen)) select.value = chosen;
}

function speakerChoices({ defaults, has_voice_models }) {
  const usual = defaultSpeakers(defaults);
  const most = has_voice_models ? Math.max(MOST_SPEAKERS_LISTED, Number(usual) || 0) : 0;
  const counts = Array.from({ length: most }, (_, index) => String(index + 1));
  // A request cannot take back these defaults.
  const isAlwaysOn = defaults.speakers || defaults.min_speakers || defaults.max_speakers;
  return [
    ...(isAlwaysOn ? [] : [["", "No labels"]]),
    ...(Number(usual) ? [] : [["any", has_voice_models ? "Tell apart" : "By stereo channel"]]),
    ...counts.filter((n) => n !== "1" || usual === n).map((n) => [n, `Exactly ${n}`]),
  ];
}

function render() {
  const { about } = server;
  byId("options").hidden = !about?.models.length;
  if (!about?.models.length) return;
  const { defaults, models } = about;
  const resets = areDefaultsNew(JSON.stringify(defaults));
  const isNew = isOfferNew(
    JSON.stringify(models.map((each) => [each.id, each.capabilities])),
    about.has_voice_models,
    model.value,
  );
  if (!resets && !isNew) return;

  fill(
    model,
    models.map(({ id }) => [id, id]),
  );
  const can = models[model.selectedIndex].capabilities;
  const languages = can.languages.map((code) => [code, languageName(code)]);
  languages.sort((one, other) => one[1].localeCompare(other[1]));
  fill(language, [["auto", "Detect"], ...languages], resets ? defaults.language : undefined);
  fill(speakers, speakerChoices(about), resets ? defaultSpeakers(defaults) : undefined);
  if (resets) {
    keywords.value = defaults.keywords.join(", ");
    translate.checked = defaults.translate;
  }
  model.parentElement.hidden = models.length < 2;
  language.parentElement.hidden = !can.language_hint || languages.length < 2;
  keywords.parentElement.hidden = !can.prompt && !can.keyword_boosting;
  translate.parentElement.hidden = !can.translation;
}

onChange(render);
model.onchange = render;
