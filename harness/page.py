"""The web page in a browser, and what a user does there."""

import contextlib
import json

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=90_000)

# Chromium also knows loopback as speech.test, which is not a secure origin.
ONLY_LOOPBACK = (
    "--host-resolver-rules=MAP speech.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
)
_RANGE_OF = """(text) => {
  const words = [...document.querySelectorAll(".words")].find((p) => p.textContent.includes(text));
  words.scrollIntoView({ block: "center" });
  const [range, from] = [new Range(), words.textContent.indexOf(text)];
  range.setStart(words.firstChild, from);
  range.setEnd(words.firstChild, from + text.length);
  return range;
}"""
_SHOWN = """(selector) => [...document.querySelectorAll(selector)].filter(
  (each) => each.checkVisibility())"""
_MARKED = """(name) => [...(CSS.highlights.get(name) ?? [])].map(
  (range) => range.startContainer.textContent.slice(range.startOffset, range.endOffset))"""


@contextlib.contextmanager
def chromium(program, *flags):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[ONLY_LOOPBACK, *flags])
        with contextlib.closing(browser):
            yield browser


class Hands:
    """What can be done in Chromium and in Firefox alike."""

    def __init__(self, page):
        self.page = page

    def wait_for(self, function, argument=None):
        """Playwright's own wait_for_function needs `eval`, which the page forbids."""
        return self.page.evaluate(
            f"""async (argument) => {{
              for (const end = Date.now() + 90_000; Date.now() < end; ) {{
                const result = await ({function})(argument);
                if (result) return result;
                await new Promise((resolve) => setTimeout(resolve, 20));
              }}
              throw new Error(`not true after 90 s: ${{JSON.stringify(argument)}}`);
            }}""",
            argument,
        )

    def texts(self, selector):
        return self.page.evaluate(f"(it) => ({_SHOWN})(it).map((e) => e.textContent)", selector)

    def expect_text(self, selector, text):
        has_it = f"([it, text]) => ({_SHOWN})(it).some((each) => each.textContent.includes(text))"
        self.wait_for(has_it, [selector, text])

    @property
    def text(self):
        return " ".join(self.texts(".words"))

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type(self, text):
        self.page.keyboard.type(text)

    def click(self, selector, number=0):
        self._click_in(f"([it, number]) => ({_SHOWN})(it)[number]", [selector, number])

    def click_word(self, word):
        self._click_in(_RANGE_OF, word)

    def _click_in(self, find, argument):
        box = self.wait_for(f"(it) => ({find})(it)?.getBoundingClientRect().toJSON()", argument)
        self.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def select(self, text):
        """As a drag over it does, while correcting."""
        select = f"""(text) => {{
          const range = ({_RANGE_OF})(text);
          range.startContainer.parentElement.focus();
          getSelection().removeAllRanges();
          getSelection().addRange(range);
        }}"""
        self.page.evaluate(select, text)

    def marked(self, name):
        return self.page.evaluate(_MARKED, name)

    def expect_marked(self, name, words):
        is_so = f"([name, words]) => String(({_MARKED})(name)) === String(words)"
        self.wait_for(is_so, [name, words])

    def give_key(self, key):
        self.click("#key")
        self.type(key)
        self.press("Enter")

    def go_to_start(self):
        self.page.evaluate("() => { location.hash = 'new' }")

    def add(self, path):
        self.page.set_input_files("#files", path)

    def transcribe(self, path):
        """From the start. It waits until the words can be played."""
        self.add(path)
        self.expect_text("#status", "Done")
        self.expect_text("#player", ":")

    def transcribe_as(self, path, document):
        """The page gets this made-up transcript of the file. All else is real."""
        replace = """async ({ paragraphs, ...details }) => {
          const { update } = await import("./web/state/library.js");
          await update(location.hash.slice(1), { details }, paragraphs);
        }"""
        self.transcribe(path)
        self.page.evaluate(f"(json) => ({replace})(JSON.parse(json))", json.dumps(document))

    def stored_count(self, store):
        """It is read after every write that the page has begun."""
        return self.page.evaluate(
            "async (name) => (await (await import('./web/state/storage.js')).read(name)).length",
            store,
        )

    def media(self, name):
        return self.page.evaluate(f"() => document.querySelector('#media').{name}")

    def pause(self):
        self.media("pause()")

    def rendered(self, format):
        """What a download holds."""
        render = """async (format) => (await import("./web/work/exports.js")).rendered(
          (await import("./web/state/desk.js")).openRecord(), format)
          .then((file) => file.text())"""
        return self.page.evaluate(render, format)


class Tab(Hands):
    """In Chromium."""

    def __init__(self, page):
        super().__init__(page)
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

    def choose(self, *paths, button="Choose files"):
        with self.page.expect_file_chooser() as chooser:
            self.button(button).press("Enter")
        chooser.value.set_files(paths)

    def drop(self, *paths):
        devtools = self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            devtools.send("Input.dispatchDragEvent", {"type": step, "x": 99, "y": 99, "data": data})

    def download(self, label):
        return self.downloaded_file(label).read_text()

    def downloaded_file(self, label):
        self.page.get_by_text("Download", exact=True).click()
        with self.page.expect_download() as started:
            self.page.get_by_role("button", name=label).click()
        return started.value.path()

    def copied(self, what):
        if what == "command":
            self.page.get_by_text("Download", exact=True).click()
        self.button("Copy as curl" if what == "command" else "Copy text").click()
        expect(self.notice).to_have_text(f"Copied the {what}.")
        return self.page.evaluate("navigator.clipboard.readText()")

    def overflow_px(self):
        return self.page.evaluate("document.documentElement.scrollWidth - innerWidth")
