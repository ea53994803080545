// Calls the server, sending the API key. Addresses are relative, so that --request-path works.

const dialog = document.getElementById("key-dialog");
let asking = null;

export const address = (path) => new URL(path, document.baseURI);
export const key = () => sessionStorage.getItem("earful-key") ?? "";

function authorization() {
  // A header holds bytes, so the key is sent as UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key()));
  return key() ? { Authorization: `Bearer ${bytes}` } : {};
}

function askForKey() {
  asking ??= new Promise((resolve) => {
    document.getElementById("key-problem").textContent = key() ? "That key was not accepted." : "";
    dialog.onclose = () => {
      sessionStorage.setItem("earful-key", document.getElementById("key").value.trim());
      asking = null;
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

function failure(status, body) {
  let message = `The server answered with status ${status}.`;
  try {
    const { error, status: state } = JSON.parse(body);
    message = error?.message ?? state ?? message;
  } catch {
    // The body is not JSON. It may be a proxy's error page, so the general message stays.
  }
  return Object.assign(new Error(message), { status });
}

export async function call(path, init = {}) {
  for (;;) {
    const reply = await fetch(address(path), { ...init, headers: authorization() });
    if (reply.ok) return reply;
    if (reply.status !== 401) throw failure(reply.status, await reply.text());
    await askForKey();
  }
}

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
    const request = new XMLHttpRequest();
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
    for (const header of Object.entries(authorization())) request.setRequestHeader(...header);
    request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    request.onprogress = readEvents;
    request.onload = () => {
      readEvents();
      if (request.status < 300) resolve(request.responseText);
      else reject(failure(request.status, request.responseText));
    };
    request.onerror = () => reject(new Error("The connection to the server was lost."));
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    request.send(form);
  });
}

export function curlCommand(fileName, fields) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const words = ["curl", quoted(address("v1/audio/transcriptions").href)];
  if (key()) words.push('-H "Authorization: Bearer $EARFUL_API_KEY"');
  words.push("-F", quoted(`file=@"${fileName.replace(/["\\]/g, "\\$&")}"`));
  for (const pair of Object.entries(fields)) words.push("--form-string", quoted(pair.join("=")));
  return words.join(" ");
}
