// How times, languages and a record's state are put into words.

import { activities } from "../state/library.js";
import { server } from "../state/server.js";

export const languageName = (code) => server.about?.language_names[code] ?? code;
export const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase());
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const two = (number) => String(number).padStart(2, "0");
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(whole % 60)}`;
}

export function stateOf({ id, status, details }) {
  if (status === "working") return activities.get(id)?.label ?? "Waiting";
  if (status !== "done") return sentence(status);
  const language = details.language && languageName(details.language);
  const translated = details.translated && details.language !== "en" ? ", translated" : "";
  return [language && language + translated, clock(details.duration)].filter(Boolean).join(" · ");
}

// How far the work is.
export function amountOf({ id, status }) {
  const { share, recordedS } = (status === "working" && activities.get(id)) || {};
  if (recordedS) return clock(recordedS);
  return share ? `${Math.floor(100 * share)}%` : "";
}
