// One transcript on the page. File names and the server's replies are set as text, never as HTML.

const EXTENSIONS = { text: "txt", srt: "srt", vtt: "vtt", verbose_json: "json" };

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const two = (number) => String(number).padStart(2, "0");
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(whole % 60)}`;
}

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

async function copy(text, button) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // Browsers offer no clipboard API over plain HTTP, so copy from a temporary field.
    const field = document.body.appendChild(element("textarea", { value: text }));
    field.select();
    document.execCommand("copy");
    field.remove();
    button.focus();
  }
  button.dataset.label ??= button.textContent;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = button.dataset.label), 1500);
}

export class Card {
  #root = document.getElementById("card").content.firstElementChild.cloneNode(true);
  #closing = new AbortController();
  #audio = this.#part("audio");
  #list = this.#part(".segments");
  #starts = [];
  signal = this.#closing.signal;

  constructor(name) {
    this.name = name;
    this.#part(".name").textContent = name;
    this.#part(".close").onclick = () => {
      this.#closing.abort();
      URL.revokeObjectURL(this.#audio.src);
      this.#root.remove();
      document.getElementById("choose").focus({ preventScroll: true });
    };
    this.#audio.ontimeupdate = () => this.#highlight();
    document.getElementById("cards").prepend(this.#root);
  }

  #part(selector) {
    return this.#root.querySelector(selector);
  }

  // Resolves to the length in seconds, or NaN if this browser cannot play the file.
  play(file) {
    return new Promise((resolve) => {
      this.#audio.onloadedmetadata = () => {
        this.#audio.hidden = false;
        resolve(this.#audio.duration);
      };
      this.#audio.onerror = () => resolve(NaN);
      setTimeout(resolve, 1000, NaN); // phones load no audio until the user taps
      this.#audio.src = URL.createObjectURL(file);
    });
  }

  report(status, share) {
    const percent = share ? ` ${Math.floor(100 * share)}%` : "";
    this.#part(".status").textContent = status + percent;
    if (share) this.#part("progress").value = share;
    else this.#part("progress").removeAttribute("value");
  }

  addLine(text, startSeconds) {
    const line = element("li");
    if (startSeconds !== undefined) {
      const time = clock(startSeconds);
      line.append(element("button", { textContent: time, ariaLabel: `Play from ${time}` }));
      line.onclick = () => {
        if (this.#audio.hidden || !getSelection().isCollapsed) return;
        this.#audio.currentTime = startSeconds;
        this.#audio.play().catch(() => {});
      };
      this.#starts.push(startSeconds);
    }
    line.append(element("span", { textContent: text.trim(), dir: "auto" }));
    const list = this.#list;
    const wasAtEnd = list.scrollTop + list.clientHeight >= list.scrollHeight - 8;
    list.append(line);
    if (wasAtEnd && this.#audio.paused) list.scrollTop = list.scrollHeight;
    return line;
  }

  showSegments(segments) {
    const lines = this.#list;
    lines.replaceChildren();
    this.#starts = [];
    lines.hidden = true; // or the browser would lay the list out again for each line
    for (const segment of segments) this.addLine(segment.text, segment.start);
    lines.hidden = false;
  }

  warn(message) {
    this.#part(".warnings").append(element("li", { textContent: message }));
  }

  // `render` gives the transcript in a format, and `formats` lists those on offer.
  finish(status, { render, formats = Object.keys(EXTENSIONS), curl }) {
    this.#end(status);
    this.#part(".actions").hidden = false;
    this.#part("[data-action=curl]").hidden = !curl;
    const act = (button, action) => {
      button.onclick = async () => {
        if (button.ariaBusy) return;
        button.ariaBusy = "true";
        await action(button).catch((error) => this.warn(error.message));
        button.ariaBusy = null;
      };
    };
    act(this.#part("[data-action=copy]"), async (button) => copy(await render("text"), button));
    act(this.#part("[data-action=curl]"), (button) => copy(curl, button));
    for (const button of this.#root.querySelectorAll("[data-format]")) {
      const { format } = button.dataset;
      button.hidden = !formats.includes(format);
      act(button, async () => {
        const href = URL.createObjectURL(new Blob([await render(format)]));
        const download = `${this.name.replace(/\.[^.]*$/, "")}.${EXTENSIONS[format]}`;
        element("a", { href, download }).click();
        setTimeout(() => URL.revokeObjectURL(href), 60_000);
      });
    }
  }

  fail(error) {
    this.#root.classList.add("failed");
    this.#end(error.message.replace(/^./, (first) => first.toUpperCase()));
  }

  #end(status) {
    this.report(status);
    this.#part("progress").hidden = true;
    this.#part(".close").textContent = "Remove";
  }

  #highlight() {
    const now = this.#audio.currentTime + 0.01;
    const line = this.#list.children[this.#starts.findLastIndex((start) => start <= now)];
    if (line?.ariaCurrent) return;
    this.#list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    if (!line) return;
    line.ariaCurrent = "true";
    this.#list.scrollTo({ top: line.offsetTop - this.#list.clientHeight / 3 });
  }
}
