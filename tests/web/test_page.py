"""The web page, in headless Chromium."""

import contextlib
import json
import shlex
import subprocess

import pysubs2
import pytest
from playwright.sync_api import expect, sync_playwright

from harness import spoken
from harness.audio import silence, wav
from harness.server import Server, wait_until
from tests.programs import needs_program
from tests.server.helpers import HELLO, THREE, long_recording, three_windows

KEY = "s3cret/(key)="
MARKUP = "<img src=x onerror=alert(1)> it's; a,b.wav"
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def server():
    client = {"headers": {"authorization": f"Bearer {KEY}"}}
    flags = ["--model", "tiny", "--api-key", KEY, "--request-path", "/speech"]
    with Server(*flags, client=client) as running:
        yield running


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    voice = tmp_path_factory.mktemp("voice") / "voice.wav"
    voice.write_bytes(wav(silence(1), spoken.in_a_row(["story", "river"], 1.2), silence(100)))
    flags = [
        "--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={voice}",
        "--host-resolver-rules=MAP speech.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]  # fmt: skip
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=needs_program("chromium"), args=flags)
        with contextlib.closing(chromium):
            yield chromium


@pytest.fixture
def page(browser, server):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page, errors, requested = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requested.append(request.url.removeprefix("blob:")))
        # Playwright intercepts file dialogs only while it has a listener. Adding one just before
        # a key press is too late.
        page.on("filechooser", lambda _: None)
        page.goto(server.url)
        page.get_by_label("API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That key was not accepted.")
        page.get_by_label("API key").fill(KEY)
        page.keyboard.press("Enter")
        expect(page.locator("#server")).to_contain_text("Model tiny")
        yield page
        assert errors == []
        origin = server.url.removesuffix("/speech")
        assert [url for url in requested if not url.startswith((origin, "data:"))] == []


def choose(page, path, data):
    path.write_bytes(data)
    page.get_by_role("button", name="Choose files").focus()
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    chooser.value.set_files(path)


def download(page, label):
    with page.expect_download() as started:
        page.get_by_role("button", name=label, exact=True).click()
    return started.value.path().read_text()


def copied(page, label):
    page.get_by_role("button", name=label).click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    text = page.evaluate("navigator.clipboard.readText()")
    expect(page.get_by_role("button", name=label)).to_be_visible()
    return text


def test_upload_play_copy_and_download(page, tmp_path):
    page.get_by_label("Language").select_option(label="English")
    choose(page, tmp_path / MARKUP, three_windows())
    expect(page.get_by_role("status")).to_contain_text("English · 0:")
    expect(page.locator(".name")).to_have_text(MARKUP)
    lines = page.locator(".segments li")
    expect(lines).to_contain_text(THREE)
    lines.nth(1).click()
    expect(page.locator("[aria-current]")).to_contain_text(THREE[1])
    assert page.locator("audio").evaluate("audio => audio.currentTime") > 5
    for label in ("SRT", "VTT"):
        cues = pysubs2.SSAFile.from_string(download(page, label))
        assert spoken.landmarks_in(" ".join(cue.plaintext for cue in cues)) == THREE
    text = download(page, "TXT")
    assert json.loads(download(page, "JSON"))["text"] + "\n" == text == copied(page, "Copy text")
    command = f"EARFUL_API_KEY={shlex.quote(KEY)}; {copied(page, 'Copy as curl')}"
    reply = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, check=True)
    assert spoken.landmarks_in(json.loads(reply.stdout)["text"]) == THREE


def test_markup_in_a_transcript_or_a_warning_stays_text(page, tmp_path):
    """No model says markup on demand, so the browser is handed a made-up reply."""
    done = {
        "type": "transcript.text.done", "text": MARKUP, "language": "english", "duration": 1,
        "segments": [{"text": MARKUP, "start": 0}], "warnings": [MARKUP],
    }  # fmt: skip
    body = f"data: {json.dumps(done)}\n\n"
    page.route("**/v1/audio/transcriptions", lambda route: route.fulfill(body=body))
    choose(page, tmp_path / "hello.wav", HELLO)
    expect(page.get_by_role("status")).to_contain_text("English")
    assert page.locator(".segments span, .warnings li").all_text_contents() == [MARKUP] * 2


def test_translation(page, tmp_path):
    page.get_by_label("Translate into English").check()
    choose(page, tmp_path / "hello.wav", HELLO)
    assert json.loads(download(page, "JSON"))["task"] == "translate"


def test_beyond_localhost_it_says_that_dictation_needs_https(browser, server):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(server.url.replace("127.0.0.1", "speech.test"))
        expect(page.get_by_text("Dictation needs HTTPS")).to_be_visible()
        expect(page.locator("#dictate")).to_be_disabled()


def test_a_dropped_bad_file_is_explained_and_fits_a_phone(page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.evaluate("""() => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["just some text"], "notes".repeat(30) + ".mp3"));
        document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }""")
    expect(page.get_by_role("status")).to_contain_text("not audio or video")
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_long_file_survives_a_reload_and_can_be_cancelled(page, server, tmp_path):
    names = spoken.SENTENCES * 4
    choose(page, tmp_path / "meeting.wav", wav(spoken.in_a_row(names, 2.5)))
    expect(page.locator(".segments li").first).to_contain_text("garden")
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("English · 2:")
    assert spoken.landmarks_in(download(page, "SRT")) == names
    page.get_by_role("button", name="Remove").click()
    choose(page, tmp_path / "lecture.wav", long_recording())
    expect(page.locator(".segments li").first).to_contain_text("garden")
    page.get_by_role("button", name="Cancel").click()
    wait_until(lambda: server.metric("jobs_running") == 0)
    assert [job["status"] for job in server.http.get("/v1/jobs").json()["data"]] == ["cancelled"]


def test_dictation(page):
    page.get_by_role("button", name="Dictate").click()
    expect(page.locator(".provisional").first).to_contain_text("winter")
    expect(page.locator(".segments")).to_contain_text("boat")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("status")).to_have_text("Done")
    assert "farmer" in download(page, "TXT")
    expect(page.locator(".provisional, .warnings li")).to_have_count(0)
