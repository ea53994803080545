"""What is heard is what is marked. The player's output is recorded, and found in the original."""

import json

import numpy as np
import pytest

from harness import spoken
from harness.audio import RATE, read_samples, silence, wav
from tests.server.helpers import error_of

SOUND = "/web/api/sound"
RECORD = """async () => {
  const context = new AudioContext({ sampleRate: 16000 });
  await context.audioWorklet.addModule("web/work/microphone-worklet.js");
  const recorder = new AudioWorkletNode(context, "microphone");
  window.heard = [];
  recorder.port.onmessage = ({ data }) => heard.push(...data);
  context.createMediaElementSource(document.querySelector("#media")).connect(recorder);
  recorder.connect(context.destination);
  await context.resume();
}"""
FIRST_HEARD = """() => {
  const first = heard.findIndex(Boolean);
  return first >= 0 && heard.length > first + 4000 && heard.slice(first, first + 4000);
}"""


def start_s_of(part, whole):
    size = len(whole) + len(part)
    spectrum = np.fft.rfft(whole, size) * np.fft.rfft(part, size).conj()
    energies = np.convolve(whole**2, np.ones(len(part)))[len(part) - 1 :]
    likeness = np.fft.irfft(spectrum, size)[: len(whole)] / np.sqrt(energies + 1e-3)
    assert likeness.max() / np.linalg.norm(part) > 0.7, "that is other sound"
    return likeness.argmax() / RATE


def heard_after_a_click(hands, word):
    """Its start by the transcript, and the first quarter of a second that is played."""
    hands.page.evaluate(RECORD)
    hands.click_word(word)
    heard = np.array(hands.wait_for(FIRST_HEARD), float)
    words = json.loads(hands.rendered("verbose_json"))["words"]
    return next(each["start"] for each in words if each["word"] == word), heard


def test_the_copy_keeps_the_clock_and_a_file_with_no_sound_is_refused(site, tmp_path):
    server, story = site.server, spoken.samples("story")
    (tmp_path / "copy.mp3").write_bytes(server.post(wav(silence(3), story), SOUND).content)
    copy = read_samples(tmp_path / "copy.mp3")
    assert start_s_of(story[-3 * RATE :], copy) == pytest.approx(len(story) / RATE, abs=0.005)
    assert error_of(server.post(b"just some text", SOUND), 400)["code"] == "invalid_audio"


@pytest.mark.slow
def test_a_long_mp3_of_variable_bit_rate(open_tab, file, tmp_path, ffmpeg):
    """Its table for seeking has 256 steps of size, and the silence takes almost none."""
    hiss = np.random.default_rng(1).normal(0, 0.01, 100 * RATE)
    speech = spoken.samples("river")
    file("talk.wav", wav(hiss, silence(203), speech, silence(200), hiss))
    ffmpeg("-i talk.wav -q:a 0 -compression_level 9 talk.mp3")
    hands = open_tab()
    hands.transcribe(tmp_path / "talk.mp3")
    hands.wait_for("() => document.querySelector('#no-player').hidden")
    marked_s, heard = heard_after_a_click(hands, "boat")
    assert 303 + start_s_of(heard, speech) == pytest.approx(marked_s, abs=0.1)


@pytest.mark.slow
def test_the_copy_seeks_as_exactly_after_three_hours(open_tab):
    play_late = """async () => {
      const { audioOf, soundKey } = await import("./web/state/audio.js");
      const copy = audioOf(soundKey(location.hash.slice(1)));
      const media = document.querySelector("#media");
      const [bytes, lengthS] = [await copy.bytes(), copy.size / 6000];
      const count = Math.ceil((3 * 3600) / lengthS);
      media.src = URL.createObjectURL(new Blob(Array(count + 9).fill(bytes), { type: copy.type }));
      await new Promise((go) => media.addEventListener("loadedmetadata", go));
      media.currentTime = count * lengthS + 1;
      await media.play();
    }"""
    hands = open_tab()
    hands.transcribe(spoken.PATHS["story"])
    hands.page.evaluate(RECORD)
    hands.page.evaluate(play_late)
    heard = np.array(hands.wait_for(FIRST_HEARD), float)
    assert start_s_of(heard, spoken.samples("story")) == pytest.approx(1, abs=0.1)


@pytest.mark.slow
def test_a_film_whose_first_track_is_not_the_one_transcribed(open_tab, file, tmp_path, ffmpeg):
    speech = np.concatenate([spoken.samples("river"), silence(4)])
    file("speech.wav", wav(speech))
    inputs = "-f lavfi -i color=teal:160x90:r=5 -f lavfi -i sine -i speech.wav"
    ffmpeg(f"{inputs} -map 0 -map 1 -map 2 -t 7 film.webm")
    hands = open_tab()
    hands.transcribe(tmp_path / "film.webm")
    hands.wait_for("() => document.querySelector('#film').videoWidth")
    marked_s, heard = heard_after_a_click(hands, "boat")
    assert start_s_of(heard, speech) == pytest.approx(marked_s, abs=0.1)
    hands.wait_for("(startS) => document.querySelector('#film').currentTime > startS", marked_s)
    hands.pause()
    is_in_step = """() => {
      const [sound, film] = document.querySelectorAll("#media, #film");
      return film.muted && film.paused && Math.abs(film.currentTime - sound.currentTime) < 0.1;
    }"""
    hands.wait_for(is_in_step)
