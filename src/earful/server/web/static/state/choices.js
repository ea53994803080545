// The options that the user has chosen, which the browser remembers, and what the server offers.

import { changed } from "./changes.js";
import { server } from "./server.js";
import { SCOPE } from "./storage.js";

const KEY = `${SCOPE}:choices`;
const MOST_SPEAKERS_LISTED = 8;

// Only those that differ from the server's defaults.
let choices = JSON.parse(localStorage.getItem(KEY)) ?? {};

const speakersChoice = ({ wants_speakers, min_speakers, max_speakers }) =>
  wants_speakers ? String((min_speakers === max_speakers && max_speakers) || "any") : "";

function usualChoices() {
  if (!server.about) return {};
  const { defaults, models } = server.about;
  return {
    model: models[0]?.id,
    language: defaults.language ?? "auto",
    speakers: speakersChoice(defaults),
    keywords: defaults.keywords.join(", "),
    translate: defaults.translate,
  };
}

export function choose(name, value) {
  choices = { ...choices, [name]: value === usualChoices()[name] ? undefined : value };
  localStorage.setItem(KEY, JSON.stringify(choices));
  changed();
}

// For each option, the values on offer, or whether it is. While the model loads, nothing is known
// to be impossible.
export function offers() {
  const { models, language_names, defaults, has_voice_models } = server.about;
  const can = (models.find(({ id }) => id === choices.model) ?? models[0])?.capabilities;
  const languages = can?.languages ?? Object.keys(language_names);
  const usual = Number(speakersChoice(defaults)) || 0;
  const most = has_voice_models || !can ? Math.max(MOST_SPEAKERS_LISTED, usual) : 0;
  const counts = Array.from({ length: most }, (_, index) => index + 1);
  // A request cannot take back these defaults.
  const isAlwaysOn = defaults.speakers || defaults.min_speakers || defaults.max_speakers;
  return {
    model: can && models.map(({ id }) => id),
    language: (!can || can.language_hint) && languages.length > 1 ? ["auto", ...languages] : [],
    speakers: [
      ...(isAlwaysOn ? [] : [""]),
      ...(usual ? [] : ["any"]),
      ...counts.filter((count) => count > 1 || count === usual).map(String),
    ],
    keywords: !can || can.prompt || can.keyword_boosting,
    translate: !can || can.translation,
  };
}

// Without the choices that this server is known not to offer, and with what takes back a default
// that the chosen model cannot follow.
function possibleChoices() {
  const [offered, usual] = [server.about ? offers() : {}, usualChoices()];
  const isPossible = ([name, value]) =>
    value !== undefined && (offered[name]?.includes?.(value) ?? offered[name] !== false);
  return {
    ...(offered.language?.length &&
      !offered.language.includes(usual.language) && { language: "auto" }),
    ...(usual.translate && !offered.translate && { translate: false }),
    ...Object.fromEntries(Object.entries(choices).filter(isPossible)),
  };
}

export const shownChoices = () => ({ ...usualChoices(), ...possibleChoices() });

// The request's fields for them.
export function chosenFields() {
  const { speakers, ...fields } = possibleChoices();
  if ("keywords" in fields) fields.keywords = fields.keywords.trim() || ","; // "" means the default
  if (speakers === undefined) return fields;
  if (speakers === "any") return { ...fields, speakers: "auto" };
  if (speakers === "") return { ...fields, diarize: false, split_channels: false };
  return { ...fields, speakers: "voices", min_speakers: speakers, max_speakers: speakers };
}
