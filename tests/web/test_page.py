"""The web page, in headless Chromium against a real server."""

import json
import shlex
import subprocess
import zipfile

import numpy as np
import pytest
from playwright.sync_api import expect

from earful import Skipped, Transcript
from earful.server.web.document import document_of
from harness import spoken
from harness.audio import wav
from harness.page import Tab
from harness.transcripts import conversation, said
from tests.server.helpers import HELLO, THREE, three_windows
from tests.web.site import KEY, MARKUP, cues_of, words_of

IS_UNCUT = """(selector) => [...document.querySelectorAll(selector)].every(
  (each) => each.scrollWidth <= each.clientWidth && each.scrollHeight <= each.clientHeight + 1)"""


def test_the_key_prompt_and_the_options(locked_tab, site):
    tab, page = locked_tab, locked_tab.page
    page.clock.install()
    assert site.url.endswith("/speech")
    tab.give_key("wrong")
    expect(page.get_by_role("alert")).to_have_text("That key was not accepted.")
    expect(page.get_by_label("API key")).to_have_value("")
    page.keyboard.press("Escape")
    with page.expect_response("**/web/api/state"):
        page.clock.fast_forward(5000)
    expect(page.locator("#server")).to_have_text("The server needs a key")
    tab.button("Enter key").click()
    tab.button("Not now").click()
    tab.button("Enter key").click()
    tab.give_key(f" {KEY} ")
    expect(page.get_by_label("Language")).to_have_value("en")
    expect(page.get_by_label("Keywords")).to_have_value("Earful")
    expect(page.get_by_label("Translate into English")).to_be_visible()
    expect(page.get_by_label("Model")).to_be_hidden()

    state = site.server.http.get("/web/api/state").json()
    unable = dict.fromkeys(["translation", "language_hint", "prompt"], False)
    [tiny] = state["models"]
    state["models"].append({"id": "other", "capabilities": tiny["capabilities"] | unable})
    page.route("**/web/api/state", lambda route: route.fulfill(json=state))
    page.clock.fast_forward(5000)
    page.get_by_label("Model").select_option("other")
    for label in ("Language", "Keywords", "Translate into English"):
        expect(page.get_by_label(label)).to_be_hidden()


@pytest.mark.slow
def test_the_key_and_the_options_are_remembered_and_reach_a_file_that_waits(locked_tab, site, file):
    first = locked_tab.page
    first.get_by_label("Remember it").check()
    locked_tab.give_key(KEY)
    first.get_by_label("Language").select_option("de")
    first.get_by_label("Translate into English").check()

    tab = Tab(page := first.context.new_page())
    loading = {"trouble": {"status": "loading model"}, "models": [], "has_voice_models": False}
    state = site.server.http.get("/web/api/state").json() | loading
    page.route("**/web/api/state", lambda route: route.fulfill(json=state))
    first.close()
    page.goto(site.url)
    expect(page.get_by_label("Language")).to_have_value("de")
    page.get_by_label("Keywords").fill("Quilter")
    tab.choose(file("hello.wav", HELLO))
    expect(tab.status).to_have_text("Waiting for the server")
    page.unroute("**/web/api/state")
    expect(page.locator("#summary")).to_contain_text("German, translated")
    assert "keywords=Quilter" in tab.copied("command")
    tab.button("Forget key").click()
    expect(page.get_by_label("API key")).to_be_visible()
    assert "s3cret" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_what_it_shows_is_what_it_gives(tab, site, file):
    page, path = tab.page, file(f"{MARKUP}.wav", three_windows())
    page.get_by_label("Language").select_option(label="Detect")
    page.get_by_label("Keywords").fill("river, it's")
    tab.transcribe(path)
    expect(page.locator("#name")).to_have_text(path.name)
    expect(page.locator("#summary")).to_contain_text("English · 0:")
    assert spoken.landmarks_in(tab.text) == THREE

    command = tab.copied("command")
    assert {"language=auto", "keywords=river, it's"} < set(shlex.split(command))
    command = f"EARFUL_API_KEY={shlex.quote(KEY)}; {command}"
    reply = subprocess.run(command, shell=True, cwd=path.parent, capture_output=True, check=True)
    direct = json.loads(reply.stdout)
    assert direct["text"] == tab.text

    river_s = next(word["start"] for word in direct["words"] if word["word"] == "river")
    page.get_by_label("Speed").select_option("0.5")
    tab.click_word("river")
    tab.wait_for("() => document.querySelector('#media').played.length")
    assert tab.media("played.start(0)") == pytest.approx(river_s, abs=0.01)
    page.keyboard.press("Space")
    page.get_by_label("Position").fill("8")
    heard = [word["word"] for word in direct["words"] if word["start"] <= 8][-1]
    tab.expect_marked("playing", [heard])
    page.keyboard.press("+")
    page.keyboard.press("ArrowLeft")
    assert (tab.media("paused"), tab.media("playbackRate")) == (True, 0.75)
    assert tab.media("currentTime") == pytest.approx(3)

    page.keyboard.press("/")
    page.keyboard.type("BOAT")
    expect(page.locator("#found")).to_have_text("1 of 1")
    tab.expect_marked("found", ["boat"])
    page.keyboard.press("Escape")
    page.keyboard.press("e")
    page.keyboard.type("red canoe")
    assert tab.stored_count("paragraphs") == 3
    page.reload()  # in the middle of typing
    corrected = direct["text"].replace("boat", "red canoe")
    expect(tab.paragraphs).to_contain_text(["garden", "small red canoe was", "doctor"])
    expect(tab.button("Play")).to_be_visible()

    decoded_s = site.server.metric("audio_seconds_total")
    assert tab.text == corrected == tab.download("TXT").strip()
    assert tab.copied("text").split("\n\n") == tab.paragraphs.all_text_contents()
    for label in ("SRT", "VTT"):
        assert words_of(cues_of(tab.download(label))) == corrected.split()
    with zipfile.ZipFile(tab.downloaded_file("DOCX")) as document:
        assert b"small red canoe was" in document.read("word/document.xml")
    for label in ("MD", "TSV"):
        assert "small red canoe was" in tab.download(label)
    words = json.loads(tab.download("JSON"))["words"]
    boat = next(word for word in direct["words"] if word["word"] == "boat")
    red, canoe = (word for word in words if word not in direct["words"])
    assert (red["start"], canoe["end"]) == (boat["start"], boat["end"])
    assert site.server.metric("audio_seconds_total") == decoded_s > 0


def test_a_call_has_speakers_who_can_be_renamed_on_a_phone(tab, file):
    page = tab.page
    page.set_viewport_size({"width": 320, "height": 600})
    assert tab.overflow_px() == 0
    sides = [(1, 0), (0, 1), (1, 0)]
    turns = [np.outer(spoken.in_a_row([n]), side) for n, side in zip(THREE, sides, strict=True)]
    page.locator("#speakers").select_option("any")
    page.get_by_label("Translate into English").check()
    tab.transcribe(file("call" * 30 + ".wav", wav(*turns)))
    speakers = page.locator(".speaker")
    expect(speakers).to_have_text(["A", "B", "A"])
    speakers.first.click()
    page.get_by_label("Name", exact=True).fill(f" {MARKUP} ")
    page.keyboard.press("Enter")
    expect(speakers).to_have_text([MARKUP, "B", MARKUP])
    speakers.last.click()
    page.get_by_label("Only in this paragraph").check()
    page.get_by_label("Name", exact=True).fill("Guest")
    page.keyboard.press("Enter")
    body = json.loads(tab.download("JSON"))
    assert [segment["speaker"] for segment in body["segments"]] == [MARKUP, "B", "Guest"]
    assert body["task"] == "translate"
    assert page.evaluate(IS_UNCUT, ".speaker")
    page.get_by_label("Search").fill("the")
    page.get_by_text("Download", exact=True).click()
    assert tab.overflow_px() == 0
    page.get_by_role("link", name="All transcripts").click()
    expect(tab.listed.locator(".name")).to_be_in_viewport(ratio=1)
    assert page.evaluate(IS_UNCUT, ".name")
    assert tab.overflow_px() == 0


def test_a_dropped_folder_and_removing_with_undo(tab, site, file, tmp_path, ffmpeg):
    page = tab.page
    file("talks/1.wav", HELLO)
    file("talks/more/3.mp3", b"just some text")
    file("talks/more/4.wav", bytes(5_000_001))
    for name in ("cover.jpg", ".DS_Store"):
        file(f"talks/{name}", b"no audio")
    ffmpeg("-i talks/1.wav talks/2.wma")
    tab.drop(tmp_path / "talks")
    expect(tab.notice).to_have_text("Left out 1 file with no audio or video.")
    expect(tab.listed).to_have_count(4)
    expect(tab.button("Play")).to_be_visible()
    for name, cause in {"3.mp3": "No sound can be read", "4.wav": "limit of 5 MB"}.items():
        expect(tab.listed.filter(has_text=name)).to_contain_text(cause)
        page.get_by_role("link", name=name).click()
        expect(tab.status).to_contain_text(cause)
        expect(tab.button("Retry")).to_be_hidden()
    page.get_by_role("link", name="2.wma").click()
    expect(tab.paragraphs).to_contain_text("welcome")
    expect(tab.button("Play")).to_be_visible()

    other = Tab(page.context.new_page())
    other.page.goto(site.url)
    expect(other.listed).to_have_count(4)
    page.clock.install()
    tab.listed.first.get_by_role("button").dblclick()
    expect(other.listed).to_have_count(3)
    expect(tab.listed).to_have_count(3)
    tab.button("Undo").click()
    expect(other.listed).to_have_count(4)
    other.page.close()
    tab.button("Remove").dblclick()
    expect(page.locator("#removed")).to_contain_text("Removed 2.wma")
    page.clock.fast_forward(11_000)
    expect(tab.button("Undo")).to_be_hidden()
    # The audio is three files, and the server's copy of the sound of 1.wav.
    assert [tab.stored_count(name) for name in ("records", "audio", "paragraphs")] == [3, 4, 1]


@pytest.mark.slow
def test_doubts_gaps_and_markup_in_three_hours_of_text(tab, file):
    page, long = tab.page, conversation(hours=3)
    first = said(f"Très {MARKUP}", 0, MARKUP, doubtful=["it's;"])
    transcript = Transcript(
        (first, *(segment.shifted(10) for segment in long.segments)), long.duration + 10, "en",
        warnings=(MARKUP,), skipped=(Skipped(4, 8, MARKUP),),
    )  # fmt: skip
    tab.transcribe_as(file("day.wav", three_windows()), document_of(transcript))
    shown = page.locator("#warnings, .speaker, .words").all_text_contents()[:3]
    assert shown == [MARKUP, MARKUP, f"Très {MARKUP}"]
    doubt_count = 1 + sum(word.probability < 0.5 for word in transcript.words)
    page.get_by_role("button", name=f"{doubt_count} to check").click()
    tab.expect_marked("found", ["it's"])
    assert tab.marked("doubtful")[:2] == ["it's", "warm"]
    # What keeps it quick: no element for each word, and marks only near the window.
    assert page.locator("#text *").count() < len(transcript.words) / 8
    assert len(tab.marked("doubtful")) < 50

    page.keyboard.press("n")
    expect(page.locator("#announcement")).to_have_text("Skipped speech")
    gap = page.locator(".gap .words")
    expect(gap).to_have_attribute("data-empty", f"Speech skipped until 0:08: {MARKUP}")
    page.keyboard.press("Space")
    page.keyboard.press("e")
    page.keyboard.type("What was said.")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name=f"{doubt_count - 1} to check")).to_be_visible()

    page.get_by_label("Search").fill(" tres ")
    tab.expect_marked("match", ["Très"])
    page.get_by_label("Search").fill("small  boat")
    page.keyboard.press("Shift+Enter")
    count = transcript.text.count("small boat")
    expect(page.locator("#found")).to_have_text(f"{count} of {count}")
    assert page.evaluate("scrollY / document.body.scrollHeight") > 0.95
    scrolled_px = page.evaluate("scrollY")
    for label in ("Position", "Search"):
        page.get_by_label(label).focus()
        assert page.evaluate("scrollY") == scrolled_px
    rows = tab.download("TSV").splitlines()
    assert len(rows) == 2 + len(transcript.segments)
    assert rows[2].startswith("4000\t8000\t") and "What was said." in rows[2]
    assert page.locator(".speaker").nth(1).text_content() == MARKUP


def test_over_plain_http_with_no_storage_it_works_and_says_what_does_not(browser, site, file):
    with browser.new_context() as context:
        context.add_init_script("delete window.indexedDB")
        tab = Tab(context.new_page())
        tab.page.goto(site.url.replace("127.0.0.1", "speech.test"))
        tab.give_key(KEY)
        expect(tab.page.get_by_text("Dictation needs HTTPS")).to_be_visible()
        expect(tab.button("Dictate")).to_be_disabled()
        tab.transcribe(file("hello.wav", HELLO))
        expect(tab.page.get_by_role("alert")).to_contain_text("not saving transcripts")
        tab.button("Copy text").click()
        expect(tab.notice).to_have_text("Copied the text.")
