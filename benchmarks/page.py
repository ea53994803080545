"""How quick the web page is with a three-hour transcript, in CPU time of its main thread."""

import argparse
import contextlib
import shutil
from dataclasses import replace

from playwright.sync_api import expect as expect_soon

from benchmarks.common.measure import expect, run_parts
from earful.server.web.document import document_of
from harness import spoken
from harness.audio import RATE, wav
from harness.page import Tab, chromium
from harness.server import Server
from harness.transcripts import conversation

TYPED = "a correction of words"


def three_hours(_):
    labelled = conversation(hours=3)
    plain = replace(labelled, segments=tuple(replace(s, speaker=None) for s in labelled.segments))
    with Server("--model", "tiny") as server, chromium(shutil.which("chromium")) as browser:
        for name, transcript in (("two speakers", labelled), ("no speakers", plain)):
            print(f"{len(transcript.words)} words, {name}")
            with browser.new_context() as context:
                use(Tab(context.new_page()), server, transcript)


def use(tab, server, transcript):
    page = tab.page
    page.goto(server.url)
    tab.transcribe_as(spoken.PATHS["story"], document_of(transcript))
    tab.stored_count("paragraphs")
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def spent_s():
        page.evaluate("new Promise((go) => requestAnimationFrame(() => setTimeout(go)))")
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "ThreadTime")

    @contextlib.contextmanager
    def timed(what, target_ms, count=1):
        before_s = spent_s()
        yield
        took_ms = 1000 * (spent_s() - before_s) / count
        print(f"  {what}: {took_ms:.0f} ms")
        expect(took_ms <= target_ms, f"{what} takes at most {target_ms} ms")

    def type_slowly(text):
        for character in text:
            page.keyboard.type(character)
            spent_s()

    with timed("reload", 1000):
        page.reload()
        tab.wait_for("() => document.querySelector('.words')")
    page.keyboard.press("/")
    with timed("a key in the search", 50, len("the river")):
        type_slowly("the river")
    page.keyboard.press("Escape")
    with timed("starting to correct", 500):
        page.keyboard.press("e")
    with timed("a key in a correction", 50, len(TYPED)):
        type_slowly(TYPED)
    expect_soon(page.locator(".words:focus")).to_contain_text(TYPED)
    count = tab.paragraphs.count()
    tab.select("of words")
    page.keyboard.press("ArrowLeft")
    with timed("splitting a paragraph", 500):
        page.keyboard.press("Enter")
    expect_soon(tab.paragraphs).to_have_count(count + 1)
    with timed("an undo of that", 500):
        page.keyboard.press("Control+z")
    page.get_by_label("Search").fill("river")
    tab.click("#show-replace")
    with timed(f"replacing {transcript.text.count('river')} words", 1000):
        page.keyboard.type("x")
        page.keyboard.press("Enter")
    before_s = server.cpu_s()
    tab.download("SRT")
    print(f"  an SRT download, on the server: {1000 * (server.cpu_s() - before_s):.0f} ms")


def sound(_):
    minutes = wav(*[spoken.in_a_row(spoken.SENTENCES)] * 30)
    hours = len(minutes) / 2 / RATE / 3600
    with Server("--model", "tiny") as server:
        before_s = server.cpu_s()
        size_mb = len(server.post(minutes, "/web/api/sound").content) / 1e6
        took_s = server.cpu_s() - before_s
    print(f"the player's copy of an hour: {size_mb / hours:.0f} MB, {took_s / hours:.0f} s of CPU")


if __name__ == "__main__":
    run_parts(
        argparse.ArgumentParser(description=__doc__), {"three-hours": three_hours, "sound": sound}
    )
