"""Surround sound, crosstalk, offsets and quiet voices, judged on the windows that they give."""

import numpy as np
import pytest

from harness import spoken
from harness.audio import pcm16, silence, wav
from tests.audio.reading import at_peak, place_of, read

GARDEN, RIVER = at_peak("garden", -4), at_peak("river", -4)
GARDEN_S = len(GARDEN) / 16000
GARDEN_SPEECH_S, RIVER_SPEECH_S = (read(wav(clip)).speech_s() for clip in (GARDEN, RIVER))


def channels(*signals):
    longest = max(map(len, signals))
    return wav(np.stack([np.pad(each, (0, longest - len(each))) for each in signals], axis=1))


def chord(seconds):
    phase = 2 * np.pi * np.arange(seconds * 16000) / 16000
    return sum(np.sin(hertz * phase) for hertz in (220, 277, 330, 554, 880)) / 6


@pytest.mark.parametrize("recipe", ["out.ac3", "-c:a libopus out.ogg", "-ac 8 out.flac", None])
def test_the_centre_is_heard_over_loud_music(ffmpeg, tmp_path, recipe):
    music = chord(4)
    data = channels(music, music, at_peak("garden", -12), silence(4), music, music)
    (tmp_path / "in.wav").write_bytes(data)
    reading = read(ffmpeg(f"-i in.wav -ar 48000 {recipe}") if recipe else data)
    assert reading.speech_s() == pytest.approx(GARDEN_SPEECH_S, abs=0.4)
    heard, said = reading.samples()[8000:40000], at_peak("garden", -12)[8000:40000]
    assert heard.std() == pytest.approx(said.std(), rel=0.25)  # the mean would be 6 times that


@pytest.mark.parametrize("centre", ["empty", "hiss", "another voice"])
def test_speech_beside_the_centre_is_kept(centre):
    hiss = np.random.default_rng(0).normal(0, 0.003, 128_000)
    middle = {"empty": silence(1), "hiss": hiss, "another voice": GARDEN}[centre]
    front = np.concatenate([silence(5), RIVER])
    reading = read(channels(front, front, middle, *[silence(1)] * 3))
    assert place_of("river", reading.samples()) == pytest.approx(5, abs=0.02)


@pytest.mark.parametrize(
    ("decibels", "delay_ms", "recipe"),
    [
        (-30, 0, None), (-40, 0, None), (-12, 4, None), (-25, 150, None),
        (-30, 0, "out.mp3"), (-40, 2, "-ar 8000 -c:a pcm_mulaw out.wav"),
    ],
)  # fmt: skip
def test_crosstalk_is_heard_once(ffmpeg, tmp_path, decibels, delay_ms, recipe):
    """Long enough that the leak must be remembered from one chunk to the next."""
    first = np.tile(np.concatenate([GARDEN, silence(0.5), 0 * RIVER, silence(0.5)]), 3)
    second = np.tile(np.concatenate([0 * GARDEN, silence(0.5), RIVER, silence(0.5)]), 3)
    first_leak, second_leak = (
        np.roll(each, 16 * delay_ms) * 10 ** (decibels / 20) for each in (first, second)
    )
    data = channels(first + second_leak, second + first_leak)
    (tmp_path / "in.wav").write_bytes(data)
    reading = read(ffmpeg(f"-i in.wav {recipe}") if recipe else data, split_channels=True)
    assert reading.speech_s(channel=0) == pytest.approx(3 * GARDEN_SPEECH_S, abs=0.8)
    assert reading.speech_s(channel=1) == pytest.approx(3 * RIVER_SPEECH_S, abs=0.8)


@pytest.mark.parametrize("name", ["garden", "yes"])
@pytest.mark.parametrize("gain", [1, -1, 0.5, 1.1])
def test_dual_mono_is_heard_once(name, gain):
    clip = at_peak(name, -4)
    reading = read(channels(clip, gain * clip), split_channels=True)
    assert [window.channel for window in reading.windows] == [0]
    assert reading.speech_s() == read(wav(clip)).speech_s()


@pytest.mark.parametrize("leak", [0, 0.005])
@pytest.mark.parametrize("decibels", [-4, -20, -35])
def test_a_caller_who_talks_at_the_same_time_is_kept(decibels, leak):
    first = np.tile(GARDEN, 2)
    second = leak * first
    second[len(GARDEN) :][: len(RIVER)] += at_peak("river", decibels)
    reading = read(channels(first, second), split_channels=True)
    assert place_of("garden", reading.samples(0)) is not None
    assert place_of("river", reading.samples(1)) == pytest.approx(GARDEN_S, abs=0.02)
    assert reading.speech_s(0, GARDEN_S - 0.3, channel=1) == 0


@pytest.mark.parametrize("decibels", [-25, -39, -50])
@pytest.mark.parametrize("order", ["loud quiet", "quiet loud", "loud quiet loud"])
def test_a_quiet_voice_is_raised(order, decibels):
    clips = {"loud": GARDEN, "quiet": at_peak("river", decibels - 4)}
    reading = read(wav(*(clips[name] for name in order.split())))
    start_s = GARDEN_S if order.startswith("loud") else 0
    end_s = start_s + len(RIVER) / 16000
    assert reading.speech_s(start_s, end_s) == pytest.approx(RIVER_SPEECH_S, abs=0.35)
    assert np.abs(reading.samples()[round(start_s * 16000) : round(end_s * 16000)]).max() > 0.15


def test_a_long_quiet_turn_stays_raised():
    turn = np.tile(spoken.in_a_row(spoken.SENTENCES, 0.3), 3)
    reading = read(wav(GARDEN, turn / 100))
    assert reading.speech_s(GARDEN_S) == pytest.approx(read(wav(turn)).speech_s(), rel=0.04)


def test_ordinary_audio_passes_unchanged():
    samples = spoken.in_a_row(spoken.SENTENCES, 3)
    samples += np.random.default_rng(0).normal(0.004, 0.001, len(samples)).astype(np.float32)
    stored = np.frombuffer(pcm16(samples), "<i2") / np.float32(32768)
    assert np.array_equal(read(wav(samples), vad=False).samples(), stored)


@pytest.mark.parametrize(("decibels", "offset"), [(-40, 0.2), (-40, -0.6), (-55, 0.01), (-6, 0.3)])
def test_speech_on_an_offset(decibels, offset):
    samples = np.concatenate([silence(1), at_peak("garden", decibels)]) + offset
    reading = read(wav(samples))
    assert reading.speech_s() == pytest.approx(GARDEN_SPEECH_S, abs=0.3)
    assert abs(reading.windows[0].samples.mean()) < 0.002


def test_an_offset_that_begins_on_the_way():
    reading = read(wav(GARDEN, silence(2), silence(0.5) + 0.3, at_peak("river", -40) + 0.3))
    assert reading.speech_s(GARDEN_S + 2.5) == pytest.approx(RIVER_SPEECH_S, abs=0.35)
