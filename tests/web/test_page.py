"""The web page, in headless Chromium against a real server.

These tests are in one file so that they share one browser and one server.
"""

import contextlib
import json
import random
import re
import shlex
import signal
import subprocess

import numpy as np
import pysubs2
import pytest
from playwright.sync_api import expect

from earful import Skipped, Transcript
from earful.server.web.document import document_of
from harness import spoken
from harness.audio import silence, wav
from harness.page import Tab, chromium
from harness.server import Server, wait_until
from harness.transcripts import conversation, said
from tests.programs import needs_program
from tests.server.helpers import HELLO, THREE, Switches, three_windows

KEY = "s3cret/(key)="
MARKUP = "<img src=x onerror=alert(1)> it's; a,b"
# With the server's prompt, this switch makes every window fail.
FAILING = "fail prompted windows"


class Site:
    """A server that can be stopped, and started again at the same address with the same jobs."""

    def __init__(self, folder):
        self.switches, self._data_dir, self._port = Switches(folder), folder / "data", 0
        self.start()

    def start(self):
        self.server = Server(
            "--model", "tiny", "--api-key", KEY, "--request-path", "/speech", "--port", self._port,
            "--data-dir", self._data_dir, "--job-tries", 1, "--max-upload", "5MB",
            "--language", "en", "--keywords", "Earful", "--prompt", "Good morning.",
            env=self.switches.env, client={"headers": {"authorization": f"Bearer {KEY}"}},
        )  # fmt: skip
        self.url, self._port = self.server.url, self.server.port

    @contextlib.contextmanager
    def frozen_then_started_again(self):
        self.server.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.server.close()
            self.start()

    def newest_job(self):
        return self.server.http.get("/v1/jobs").json()["data"][0]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    running = Site(tmp_path_factory.mktemp("site"))
    yield running
    running.server.close()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    voice = tmp_path_factory.mktemp("voice") / "voice.wav"
    voice.write_bytes(wav(silence(0.5), spoken.in_a_row(THREE[:2], 1.2), silence(200)))
    with chromium(
        needs_program("chromium"), "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={voice}",
    ) as running:  # fmt: skip
        yield running


@pytest.fixture
def locked_tab(browser, site):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        errors, requested = [], []
        context.on("weberror", lambda error: errors.append(error.error.stack))
        context.on("request", lambda request: requested.append(request.url.removeprefix("blob:")))
        tab = Tab(context.new_page())
        tab.page.goto(site.url)  # as the server's log gives it
        yield tab
        assert errors == []
        assert [url for url in requested if f":{site.server.port}/" not in url[:30]] == []


@pytest.fixture
def tab(locked_tab):
    locked_tab.give_key(KEY)
    expect(locked_tab.page.locator("#server")).to_contain_text("Model tiny")
    return locked_tab


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    return write


def large(names):
    """Large enough to become a job, and yet with little to transcribe."""
    speech = spoken.in_a_row(names, 5.5)
    return wav(speech, silence(max(0, 64 - len(speech) / 16_000)))


def cues_of(subtitles):
    return pysubs2.SSAFile.from_string(subtitles)


def words_of(cues):
    return " ".join(cue.plaintext for cue in cues).split()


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
    page.get_by_label("Speakers").select_option("any")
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
    page.get_by_label("Search").fill("the")
    page.get_by_text("Download", exact=True).click()
    assert tab.overflow_px() == 0
    page.get_by_role("link", name="All transcripts").click()
    expect(tab.listed).to_be_visible()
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
    for name, said_there in {
        "3.mp3": "not audio or video",
        "4.wav": "larger than this server's limit",
        "2.wma": "This browser cannot play this file's format",
    }.items():
        page.get_by_role("link", name=name).click()
        expect(page.locator("#dock").get_by_text(said_there)).to_be_visible()
    expect(tab.paragraphs).to_contain_text("welcome")
    expect(tab.button("Play")).to_be_hidden()
    expect(tab.button("Play from 0:00")).to_be_disabled()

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
    assert [tab.stored_count(name) for name in ("records", "audio", "paragraphs")] == [3, 3, 1]


def test_failed_files_are_retried_and_a_growing_job_leaves_the_reader_alone(tab, site, file):
    page, names = tab.page, [*spoken.SENTENCES, "garden", "train"]
    page.set_viewport_size({"width": 400, "height": 280})
    with site.switches.on(FAILING):
        tab.choose(file("hello.wav", HELLO))
        expect(tab.button("Retry")).to_be_visible()
    tab.button("Retry").click()
    expect(tab.paragraphs).to_contain_text("welcome")

    tab.go_to_start()
    with site.switches.on(FAILING):
        tab.choose(file("meeting.wav", large(names)))
        expect(tab.button("Retry")).to_be_visible()
    job_id = site.newest_job()["id"]
    with site.switches.on("stand still"):
        tab.button("Retry").click()
        wait_until(lambda: site.newest_job()["status"] == "running")
        assert site.newest_job()["id"] == job_id
        page.reload()
        expect(tab.button("Play")).to_be_visible()
        # The job is faster than the page's polls, so its parts are made up.
        segments = [{"text": f" Sentence {n}.", "start": 9 * n, "end": 9 * n + 1} for n in range(8)]
        replies = [segments[:6]]

        def growing(route):
            part = replies.pop(0) if replies else []
            route.fulfill(json={"status": "running", "position": 1, "segments": part})

        page.route("**/v1/jobs/*?since=*", growing)
        expect(tab.paragraphs.nth(4)).to_be_attached()
        tab.paragraphs.nth(2).evaluate("words => scrollBy(0, words.getBoundingClientRect().top)")
        top_px = tab.paragraphs.nth(2).bounding_box()["y"]
        replies.append(segments[6:])
        expect(tab.paragraphs).to_have_count(8)
        assert tab.paragraphs.nth(2).bounding_box()["y"] == top_px == pytest.approx(0, abs=1)
        page.unroute("**/v1/jobs/*?since=*")
    expect(tab.status).to_have_text("Done")
    assert spoken.landmarks_in(tab.text) == names
    assert tab.paragraphs.nth(2).bounding_box()["y"] == pytest.approx(top_px, abs=2)

    page.clock.install()
    tab.button("Remove").click()
    with page.expect_response(lambda reply: reply.request.method == "DELETE"):
        page.clock.fast_forward(11_000)
    assert site.server.http.get(f"/v1/jobs/{job_id}").status_code == 404


def test_a_cancel_and_a_dictation_outlive_a_frozen_and_then_dead_server(tab, site, file):
    page = tab.page
    tab.button("Dictate").click()
    expect(page.locator(".paragraph:not(.draft)")).to_contain_text("garden")
    with site.switches.on("stand still"):  # so the job cannot finish before it is cancelled
        tab.go_to_start()
        with page.expect_response("**/v1/jobs/*?since=*"):
            tab.choose(file("lecture.wav", large(["train"])))
        page.get_by_role("link", name="Dictation").click()
        with site.frozen_then_started_again():
            expect(tab.status).to_contain_text("Listening. The server is not answering.")
            expect(page.locator("#amount")).to_have_text(re.compile(r"0:(09|[1-5]\d)|[1-9]:"))
            tab.button("Stop").click()
            site.server.close()
            expect(tab.status).to_contain_text("Finishing. The server cannot be reached.")
            assert "garden" in tab.copied("text")
            page.get_by_role("link", name="lecture.wav").click()
            tab.button("Cancel").click()
            expect(tab.status).to_have_text("Cancelled")
            tab.go_to_start()
            tab.button("Dictate").click()
            expect(tab.notice).to_have_text("The server cannot be reached.")
            page.goto("about:blank")
        page.goto(site.url)
        wait_until(lambda: site.newest_job()["status"] == "cancelled")
    page.get_by_role("link", name="Dictation").click()
    expect(tab.status).to_have_text("Done")
    assert spoken.landmarks_in(tab.text) == THREE[:2]
    [*_, last] = cues_of(tab.download("SRT"))
    assert 6000 < last.end <= 1000 * tab.media("duration") + 1
    assert tab.stored_count("blocks") == 0


def test_dictation_names_a_server_error_sends_the_audio_again_and_follows_its_text(tab, site):
    page = tab.page
    page.set_viewport_size({"width": 320, "height": 300})
    with site.switches.on(FAILING):
        tab.button("Dictate").click()
        expect(tab.status).to_contain_text("Listening. Server: ")
    expect(page.locator(".paragraph:not(.draft)")).to_contain_text("river")
    words, dock = tab.paragraphs.last.bounding_box(), page.locator("#dock").bounding_box()
    assert page.evaluate("scrollY") > 0
    assert words["y"] + words["height"] <= dock["y"]
    tab.button("Stop").click()
    expect(tab.status).to_have_text("Done")
    page.reload()
    expect(tab.button("Play")).to_be_visible()
    assert spoken.landmarks_in(tab.download("TXT")) == THREE[:2]


def test_a_video_has_its_subtitles_and_is_chosen_again_if_there_was_no_room(
    tab, site, file, tmp_path, ffmpeg
):
    page = tab.page
    other = file("hello.wav", HELLO)
    ffmpeg("-f lavfi -i color=teal:160x90:r=2 -i hello.wav -t 2 -c:a pcm_s16le film.mkv")
    with (tmp_path / "film.mkv").open("ab") as film:
        film.write(bytes(1_000_000))
    quota = {"origin": site.url.removesuffix("/speech"), "quotaSize": 500_000}
    page.context.new_cdp_session(page).send("Storage.overrideQuotaForOrigin", quota)
    page.reload()
    tab.transcribe(tmp_path / "film.mkv")
    assert tab.stored_count("audio") == 0
    page.reload()
    expect(tab.paragraphs).to_contain_text("welcome")
    tab.choose(other, button="Choose the file again")
    expect(tab.notice).to_contain_text("That is another file")
    tab.choose(tmp_path / "film.mkv", button="Choose the file again")
    expect(page.locator("video")).to_be_visible()
    shows = """(text) => [...document.querySelector("video").textTracks].some(
      (track) => track.mode === "showing" && track.cues[0]?.text.includes(text))"""
    tab.wait_for(shows, "welcome")
    tab.button("Correct").click()
    tab.paragraphs.fill("Hello, and goodbye.")
    tab.wait_for(shows, "Hello, and goodbye.")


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
    tab.expect_marked("found", ["it's;"])
    assert tab.marked("doubtful")[:2] == ["it's;", "warm"]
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
    page.keyboard.press("Enter")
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


def test_any_correction_is_kept_to_the_letter_and_leaves_other_words_their_times(browser, site):
    vocabulary = ["a", "the", "Boat,", "boat", "river.", "—", "日本", "語。", "é", "🙂", "<b>"]
    chance, cases = random.Random(22), []
    for _ in range(300):
        old = [chance.choices(vocabulary, k=chance.randint(1, 6)) for _ in range(3)]
        old[0][0], old[2][-1] = "First", "last."
        segments = tuple(said(" ".join(words), 1 + 2 * n) for n, words in enumerate(old))
        typed = [word for words in old for word in words][1:-1]
        for _ in range(chance.randint(0, 3)):
            at = chance.randint(0, len(typed))
            typed[at : at + chance.randint(0, 4)] = chance.choices(
                vocabulary, k=chance.randint(0, 4)
            )
        typed = [
            *chance.choice([[], ["Oh"]]),
            "First",
            *typed,
            "last.",
            *chance.choice([[], ["So"]]),
        ]
        paragraph = {"segments": Transcript(segments, 9, "en").to_dict()["segments"]}
        cases.append((paragraph, chance.choice([" ", "  ", "\n", "\u00a0"]).join([*typed, ""])))
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{site.url}/health")
        results = page.evaluate(
            """async (cases) => {
              const { corrected } = await import("./web/text/correction.js");
              const room = { start: 0, end: 9 };
              return JSON.stringify(JSON.parse(cases).map((each) => corrected(...each, room)));
            }""",
            json.dumps(cases),
        )
    for (before, typed), after in zip(cases, json.loads(results), strict=True):
        transcript = Transcript.from_dict(after)
        assert transcript.text == "".join(word.text for word in transcript.words).strip()
        assert transcript.text == " ".join(typed.split())
        times_s = [0, *(t for word in transcript.words for t in (word.start, word.end)), 9]
        assert times_s == sorted(times_s)
        old_words = Transcript.from_dict(before).words
        assert {old_words[0], old_words[-1]} <= set(transcript.words)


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
