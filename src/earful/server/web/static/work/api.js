// Calls the server with the user's key. Addresses are relative, so that --request-path works.

import { noteRefusal, server, updateServer } from "../state/server.js";

const WATCH_MS = 3000;
const ANSWER_MS = 10_000;

export const NO_ANSWER = "The server does not answer.";
let silence = new AbortController();

export const address = (path) => new URL(path, document.baseURI);

// `status` is 0 if no answer came.
export class ServerError extends Error {
  constructor(status, { message, code, type } = {}) {
    super(message ?? (status ? `The server answered with status ${status}.` : NO_ANSWER));
    Object.assign(this, { status, code: code ?? type });
  }

  // The server turned the request away for now, and did no work on it.
  get isPassing() {
    return [401, 429, 503].includes(this.status);
  }
}

// A server without keys gives jobs to its own page, which it knows by X-Earful-Page.
function headersFor(key) {
  // A header holds bytes, so the key is sent as UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key));
  return { "X-Earful-Page": "1", ...(key && { Authorization: `Bearer ${bytes}` }) };
}

function refusal(status, body, key) {
  if (status === 401) noteRefusal(key);
  try {
    return new ServerError(status, JSON.parse(body).error);
  } catch {
    return new ServerError(status); // the body may be a proxy's error page
  }
}

// Resolves to the reply's text, or with `as: "blob"` to that.
export async function call(path, { method, body, signal, limitMs = ANSWER_MS, as = "text" } = {}) {
  const { key } = server;
  const signals = AbortSignal.any(
    [limitMs && AbortSignal.timeout(limitMs), signal].filter(Boolean),
  );
  let reply, content;
  try {
    const headers = headersFor(key);
    reply = await fetch(address(path), { method, body, signal: signals, headers });
    content = await (reply.ok ? reply[as]() : reply.text());
  } catch {
    signal?.throwIfAborted();
    throw new ServerError(0);
  }
  if (!reply.ok) throw refusal(reply.status, content, key);
  return content;
}

// For a call that may take long, but should not outwait a server that has frozen.
export const untilSilent = () => silence.signal;

export function formOf(file, fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  form.append("file", file);
  return form;
}

// Resolves to the reply's text. It uses XMLHttpRequest, because fetch reports no upload progress.
export function upload(path, form, { signal, onUpload, onEvent }) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const [request, { key }] = [new XMLHttpRequest(), server];
    let read = 0;
    const readEvents = () => {
      const end = request.responseText.lastIndexOf("\n") + 1;
      const lines = request.responseText.slice(read, end).split("\n");
      read = end;
      for (const line of lines.filter((each) => each.startsWith("data: {"))) {
        onEvent?.(JSON.parse(line.slice("data: ".length)));
      }
    };
    request.open("POST", address(path));
    for (const header of Object.entries(headersFor(key))) request.setRequestHeader(...header);
    request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    request.onprogress = readEvents;
    request.onload = () => {
      readEvents();
      if (request.status < 300) resolve(request.responseText);
      else reject(refusal(request.status, request.responseText, key));
    };
    request.onerror = () =>
      reject(new ServerError(0, { message: "The connection to the server was lost." }));
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    request.send(form);
  });
}

export async function askServer() {
  try {
    const about = JSON.parse(await call("web/api/state"));
    updateServer({ about, condition: about.trouble ? "unready" : "ready", isAskingForKey: false });
  } catch (error) {
    if (error.status === 401) return;
    updateServer({ condition: "silent" });
    silence.abort(new ServerError(0));
    silence = new AbortController();
  }
}

export async function watchServer() {
  if (!document.hidden || server.condition !== "ready") await askServer();
  setTimeout(watchServer, WATCH_MS);
}

export async function sleep(delayMs, signal) {
  signal?.throwIfAborted();
  const { promise, resolve } = Promise.withResolvers();
  setTimeout(resolve, delayMs);
  signal?.addEventListener("abort", resolve);
  await promise;
  signal?.removeEventListener("abort", resolve);
  signal?.throwIfAborted();
}
