"""Dictation. Chromium's microphone says the sentences about the garden and the river."""

import base64
import json
import re

import pytest
from playwright.sync_api import expect

from harness import spoken
from harness.audio import RATE, read_samples, silence, wav
from harness.models.voice_model import embedding_model
from harness.server import wait_until
from tests.server.helpers import THREE
from tests.web.site import FAILING, cues_of, large

# Makes a microphone that plays a WAV file again and again, from the moment of `say()`.
OWN_MICROPHONE = """async (wav) => {
  const context = new AudioContext();
  const bytes = Uint8Array.from(atob(wav), (character) => character.charCodeAt(0));
  const buffer = await context.decodeAudioData(bytes.buffer);
  const microphone = new MediaStreamAudioDestinationNode(context);
  navigator.mediaDevices.getUserMedia = async () => microphone.stream;
  window.say = async () => {
    await context.resume();
    const source = new AudioBufferSourceNode(context, { buffer, loop: true });
    source.connect(microphone);
    source.start();
  };
}"""


def dictate(hands, *parts):
    hands.page.evaluate(OWN_MICROPHONE, base64.b64encode(wav(*parts)).decode())
    hands.click("#dictate")
    hands.expect_text("#status", "Listening")
    hands.page.evaluate("() => say()")


def test_dictation_gives_text_and_a_recording(open_tab):
    hands = open_tab()
    dictate(hands, silence(0.3), spoken.samples("hello"), silence(20))
    hands.expect_text(".paragraph:not(.draft)", "welcome")
    hands.click("#stop")
    hands.expect_text("#status", "Done")
    hands.page.reload()
    hands.expect_text("#player", ":")
    assert "welcome" in hands.text
    assert hands.texts("#warnings li") == []


@pytest.mark.slow
def test_a_server_error_is_named_and_a_reload_says_that_it_ended_listening(tab, site):
    page, questions = tab.page, []
    page.set_viewport_size({"width": 320, "height": 300})
    with site.switches.on(FAILING):
        tab.button("Dictate").click()
        expect(tab.status).to_contain_text("Listening. Server: ")
    expect(page.locator(".paragraph:not(.draft)")).to_contain_text("river")
    words, dock = tab.paragraphs.last.bounding_box(), page.locator("#dock").bounding_box()
    assert page.evaluate("scrollY") > 0
    assert words["y"] + words["height"] <= dock["y"]
    page.on("dialog", lambda dialog: (questions.append(dialog.type), dialog.accept()))
    page.reload()
    expect(tab.status).to_have_text("Done")
    assert questions == ["beforeunload"]
    expect(page.locator("#warnings")).to_contain_text("Listening ended early")
    assert spoken.landmarks_in(tab.download("TXT")) == THREE[:2]


@pytest.mark.slow
def test_a_turn_that_a_clean_stop_cuts_short_is_sent_again_whole(tab, site):
    events = []

    def listen(socket):
        socket.on("framereceived", lambda frame: events.append(json.loads(frame)))

    tab.page.once("websocket", listen)
    dictate(tab, spoken.samples("story")[RATE // 2 : 5 * RATE])  # with never a pause
    expect(tab.page.locator(".draft .words")).to_contain_text(re.compile(r"\w"))
    site.server.process.terminate()
    site.server.process.wait()
    expect(tab.status).to_contain_text("Your audio is kept")
    cut_s = [event["audio_end_ms"] / 1000 for event in events if "audio_end_ms" in event][-1]
    assert tab.copied("text").split() == tab.text.split() != []  # the grey words too
    recorded_s = "Number(document.querySelector('#amount').textContent.replace(':', ''))"
    tab.wait_for(f"(cutS) => {recorded_s} > cutS + 2", cut_s)
    tab.button("Stop").click()
    site.restart()
    expect(tab.status).to_have_text("Done")
    segments = json.loads(tab.download("JSON"))["segments"]
    assert any(each["start"] < cut_s - 0.3 and cut_s + 0.3 < each["end"] for each in segments)


@pytest.mark.slow
def test_a_cancel_and_a_dictation_outlive_a_frozen_and_then_dead_server(tab, site, file):
    page = tab.page
    with site.switches.on("stand still"):  # so the job cannot finish before it is cancelled
        with page.expect_response("**/v1/jobs/*?since=*"):
            tab.choose(file("lecture.wav", large(["train"])))
        tab.go_to_start()
        with site.frozen():
            tab.button("Dictate").click()
            expect(tab.status).to_contain_text("Listening. The server does not answer.")
            expect(page.locator("#amount")).to_have_text(re.compile(r"0:(09|[1-5]\d)|[1-9]:"))
            assert len(read_samples(tab.downloaded_file("Recording"))) >= 9 * RATE
            tab.button("Stop").click()
            site.server.close()
        expect(tab.status).to_contain_text("Finishing. The server does not answer.")
        page.get_by_role("link", name="lecture.wav").click()
        tab.button("Cancel").click()
        expect(tab.status).to_have_text("Cancelled")
        tab.stored_count("unwantedJobs")
        page.goto("about:blank")
        site.start()
        page.goto(site.url)
        wait_until(lambda: site.jobs()[0]["status"] == "cancelled")
    page.get_by_role("link", name="Dictation").click()
    expect(tab.status).to_have_text("Done")
    assert spoken.landmarks_in(tab.text) == THREE[:2]
    [*_, last] = cues_of(tab.download("SRT"))
    assert 6000 < last.end <= 1000 * tab.media("duration") + 1
    assert tab.stored_count("blocks") == 0


@pytest.mark.slow
def test_dictation_gets_its_speakers_when_it_ends_or_says_why_not(tab, site):
    def dictated_hello():
        tab.go_to_start()
        dictate(tab, silence(0.3), spoken.samples("hello"), silence(20))
        tab.expect_text(".paragraph:not(.draft)", "welcome")
        tab.button("Stop").click()
        expect(tab.status).to_have_text("Done")

    site.restart("--speakers", "--speaker-model", embedding_model())
    state = site.server.http.get("/web/api/state").json() | {"has_voice_models": False}
    tab.page.route("**/web/api/state", lambda route: route.fulfill(json=state))
    tab.page.locator("#speakers").select_option(label="By stereo channel")
    dictated_hello()
    expect(tab.page.locator("#warnings")).to_contain_text("started without --speakers")
    tab.page.unroute("**/web/api/state")
    expect(tab.page.locator("#speakers")).to_contain_text("Tell apart")
    dictated_hello()
    assert (tab.texts(".speaker")[0], tab.texts("#warnings li")) == ("A", [])
    assert "welcome" in tab.text
