"""A few wild samples must not cost the words around them."""

import asyncio

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful.audio.raw_stream import RawStream
from harness import realtime, spoken
from harness.audio import read_samples

NAMES = ["garden", "train", "letter"]
SPEECH = spoken.in_a_row(NAMES)
GARBAGE = np.frombuffer(np.random.default_rng(0).bytes(8192), np.float32)


@pytest.mark.parametrize(
    "wild", [[1000.0], [-3e38], [np.nan, np.inf] * 5, GARBAGE], ids=["1000", "huge", "nan", "bytes"]
)
def test_damaged_samples_in_an_array(tiny, wild):
    samples = SPEECH.copy()
    samples[52_000:][: len(wild)] = wild
    transcript = tiny.transcribe(samples, language="en")
    assert spoken.landmarks_in(transcript.text) == NAMES
    assert "damaged" in transcript.warnings[0]


@pytest.mark.parametrize("at_s", [0.5, 8.2, 15.0, 19.5])
def test_the_warning_says_where_the_damage_is(tiny, at_s):
    samples = np.resize(SPEECH, 20 * 16_000)
    samples[round(at_s * 16_000)] = np.nan
    warning = tiny.transcribe(samples, language="en").warnings[0]
    assert float(warning.split("first near ")[1].split()[0]) == pytest.approx(at_s, abs=1.1)


def test_a_spike_in_one_channel_of_a_float_file(server, ffmpeg, tmp_path):
    mono = np.concatenate([read_samples(spoken.PATHS[name], 44_100) for name in NAMES])
    stereo = np.stack([mono, mono], axis=1)
    stereo[100_000, 1] = 1000
    stereo.tofile(tmp_path / "in.raw")
    reply = server.post(ffmpeg("-f f32le -ar 44100 -ac 2 -i in.raw -c copy out.wav")).json()
    assert spoken.landmarks_in(reply["text"]) == NAMES
    assert "damaged" in reply["warnings"][0]


def test_a_click_in_quiet_live_audio(server):
    samples = np.concatenate([read_samples(spoken.PATHS[name], realtime.RATE) for name in NAMES])
    samples *= 0.003 / np.abs(samples).max()
    samples[2000:2004] = 1
    events = asyncio.run(realtime.speak(server, samples, paced=False))
    assert spoken.landmarks_in(realtime.final_text(events)) == NAMES


@given(
    st.sampled_from(spoken.SENTENCES),
    st.sampled_from([0.01, 1, 8, 32768]),
    st.integers(0, 16_000),
    st.integers(400, 64_000),
)
def test_speech_at_any_scale_passes_unchanged(name, scale, lead_samples, piece_bytes):
    samples = np.pad(spoken.samples(name) * np.float32(scale), (lead_samples, 0))
    stream, data = RawStream("f32le", 16_000, 1), samples.tobytes()
    pieces = (data[start : start + piece_bytes] for start in range(0, len(data), piece_bytes))
    blocks = []
    for piece in pieces:
        stream.feed(piece)
        blocks += stream.read()[0]
    blocks += stream.flush()
    assert np.array_equal(np.concatenate(blocks, axis=1)[0], samples)
