import fs from "node:fs";
import OpenAI from "openai";

const [baseURL, path] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey: "unused" });
const ask = (fields) =>
  client.audio.transcriptions.create({ model: "whisper-1", file: fs.createReadStream(path), ...fields });

let deltas = "";
for await (const event of await ask({ stream: true })) deltas += event.delta ?? "";
const verbose = await ask({ response_format: "verbose_json", timestamp_granularities: ["word"] });
console.log(
  JSON.stringify({
    json: (await ask({})).text,
    text: await ask({ response_format: "text" }),
    words: verbose.words.map((word) => word.word),
    deltas,
    failure: await ask({ language: "klingon" }).catch((error) => [error.status, error.param]),
  }),
);
