// What can be taken away from the open transcript. All of it comes from the text on screen.

import { shownParagraphs } from "../state/desk.js";
import { server } from "../state/server.js";
import { speakerOf, textOf, transcriptOf } from "../text/paragraphs.js";
import { address, call, formOf, untilSilent } from "./api.js";

const RENDER_MS = 120_000;

export function rendered({ details }, format, title = "") {
  const file = new Blob([JSON.stringify(transcriptOf(details, shownParagraphs()))]);
  const body = formOf(file, { response_format: format, title });
  return call("web/api/render", {
    method: "POST",
    body,
    as: "blob",
    limitMs: RENDER_MS,
    signal: untilSilent(),
  });
}

// It is made here, so that the text can be taken away even while the server is down.
export function plainText() {
  return shownParagraphs()
    .filter(textOf)
    .map((each) => [speakerOf(each), textOf(each)].filter(Boolean).join(": "))
    .join("\n\n");
}

// Times change a word here and there, so the command asks for the times that the page had.
export function curlCommand({ name, fields, details }) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const granularities = details.has_word_times ? ["segment", "word"] : [];
  const pairs = [
    ...Object.entries({ ...fields, response_format: "verbose_json" }),
    ...granularities.map((each) => ["timestamp_granularities[]", each]),
  ];
  return [
    `curl ${quoted(address("v1/audio/transcriptions").href)}`,
    ...(server.key ? ['-H "Authorization: Bearer $EARFUL_API_KEY"'] : []),
    `-F ${quoted(`file=@"${name.replace(/["\\]/g, "\\$&")}"`)}`,
    ...pairs.map((pair) => `--form-string ${quoted(pair.join("="))}`),
  ].join(" ");
}
