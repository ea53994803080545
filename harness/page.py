"""The web page in Chromium, and what a user does there."""

import contextlib
import json

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=90_000)

_WORD_BOX = """(word) => {
  const words = [...document.querySelectorAll(".words")].find((p) => p.textContent.includes(word));
  words.scrollIntoView({ block: "center" });
  const [range, from] = [new Range(), words.textContent.indexOf(word)];
  range.setStart(words.firstChild, from);
  range.setEnd(words.firstChild, from + word.length);
  return range.getBoundingClientRect().toJSON();
}"""
_MARKED = """(name) => [...(CSS.highlights.get(name) ?? [])].map(
  (range) => range.startContainer.textContent.slice(range.startOffset, range.endOffset))"""


@contextlib.contextmanager
def chromium(program, *flags):
    """It can reach loopback only, which it also knows as speech.test."""
    rules = "--host-resolver-rules=MAP speech.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[rules, *flags])
        with contextlib.closing(browser):
            yield browser


class Tab:
    def __init__(self, page):
        self.page = page
        self.status = page.locator("#status")
        self.paragraphs = page.locator(".words")
        self.listed = page.locator("#records li")
        self.notice = page.locator("#notice")
        page.set_default_timeout(90_000)
        # Playwright intercepts file dialogs only while it has a listener. Adding one just before
        # a key press is too late.
        page.on("filechooser", lambda _: None)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def give_key(self, key):
        self.page.get_by_label("API key").fill(key)
        self.page.keyboard.press("Enter")

    def go_to_start(self):
        self.page.evaluate("location.hash = 'new'")

    def choose(self, *paths, button="Choose files"):
        with self.page.expect_file_chooser() as chooser:
            self.button(button).press("Enter")
        chooser.value.set_files(paths)

    def transcribe(self, path):
        self.choose(path)
        expect(self.status).to_have_text("Done")

    def transcribe_as(self, path, document):
        """The page gets this made-up transcript in place of the server's."""
        body = f"data: {json.dumps({'type': 'done', 'transcript': document})}\n\n"
        self.page.route("**/web/api/transcriptions", lambda r: r.fulfill(body=body), times=1)
        self.transcribe(path)

    def drop(self, *paths):
        devtools = self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            devtools.send("Input.dispatchDragEvent", {"type": step, "x": 99, "y": 99, "data": data})

    @property
    def text(self):
        return " ".join(self.paragraphs.all_text_contents())

    def click_word(self, word):
        box = self.page.evaluate(_WORD_BOX, word)
        self.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def marked(self, name):
        return self.page.evaluate(_MARKED, name)

    def expect_marked(self, name, words):
        is_so = f"([name, words]) => String(({_MARKED})(name)) === String(words)"
        self.wait_for(is_so, [name, words])

    def wait_for(self, function, argument=None):
        """Playwright's own wait_for_function needs `eval`, which the page forbids."""
        self.page.evaluate(
            f"""async (argument) => {{
              for (const end = Date.now() + 90_000; !(await ({function})(argument)); ) {{
                if (Date.now() > end) throw new Error("not true after 90 s");
                await new Promise((resolve) => setTimeout(resolve, 20));
              }}
            }}""",
            argument,
        )

    def stored_count(self, store):
        """It is read after every write that the page has begun."""
        return self.page.evaluate(
            "async (name) => (await (await import('./web/state/storage.js')).read(name)).length",
            store,
        )

    def media(self, name):
        return self.page.locator("#media").evaluate(f"media => media.{name}")

    def download(self, label):
        self.page.get_by_text("Download", exact=True).click()
        with self.page.expect_download() as started:
            self.page.get_by_role("button", name=label).click()
        return started.value.path().read_text()

    def copied(self, what):
        if what == "command":
            self.page.get_by_text("Download", exact=True).click()
        self.button("Copy as curl" if what == "command" else "Copy text").click()
        expect(self.notice).to_have_text(f"Copied the {what}.")
        return self.page.evaluate("navigator.clipboard.readText()")

    def overflow_px(self):
        return self.page.evaluate("document.documentElement.scrollWidth - innerWidth")
