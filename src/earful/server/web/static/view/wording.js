// How times, languages and a record's state are put into words.

import { activities } from "../state/library.js";
import { server } from "../state/server.js";

// For the server's codes of errors.
const FAILURES = {
  invalid_audio: "No sound can be read from this file",
  too_large: "Too large for this server",
  invalid_value: "The server refused it with these options",
  model_not_found: "The server does not have the chosen model",
  timeout: "It took longer than the server allows",
  disk_full: "The server's disk is full",
  server_error: "The server failed while transcribing",
};

export const languageName = (code) => server.about?.language_names[code] ?? code;
export const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase());
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const two = (number) => String(number).padStart(2, "0");
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(whole % 60)}`;
}

// In plain words, and then in the server's own.
export const failureOf = ({ code, message }) =>
  code in FAILURES ? `${FAILURES[code]}: ${message}` : sentence(message);

export function stateOf({ id, status, details, error }) {
  if (status === "failed") return FAILURES[error.code] ?? sentence(error.message);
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
