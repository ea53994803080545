"""The cutter, fed audio whose level says whether it is speech."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from earful import Options
from earful.audio.cutter import Cutter
from earful.audio.vad import FRAME_S, FRAME_SAMPLES, SpeechDetector, in_frames, open_vad_model
from harness import spoken
from harness.audio import RATE, silence


def by_level(frames):
    return np.abs(frames).max(axis=1, initial=0)


def pattern(*lengths_in_frames):
    """Silence, speech, silence and so on."""
    levels = np.resize(np.float32([0, 0.9]), len(lengths_in_frames))
    return np.repeat(levels, np.array(lengths_in_frames) * FRAME_SAMPLES)


def cut(samples, block_sizes=(10**9,), detect=by_level, **options):
    cutter, cuts, start = Cutter(Options(**options), detect), [], 0
    for size in itertools.cycle(block_sizes):
        if start >= len(samples):
            break
        cuts += cutter.push(samples[start : start + size])
        start += size
    return cuts + cutter.finish()


def frames_of(cuts):
    return [
        (c.start_sample // FRAME_SAMPLES, (c.start_sample + len(c.samples)) // FRAME_SAMPLES)
        for c in cuts
    ]


@settings(max_examples=150)
@given(
    lengths=st.lists(st.integers(1, 40) | st.integers(1, 1100), min_size=2, max_size=9),
    ragged=st.integers(0, 511),
    block_sizes=st.lists(st.integers(300, 200_000), min_size=1, max_size=4),
    options=st.fixed_dictionaries(
        {
            "vad": st.booleans(),
            "vad_min_silence_duration_ms": st.sampled_from([0, 100, 500, 2000, 60_000]),
            "vad_speech_pad_ms": st.sampled_from([0, 30, 400, 10_000]),
            "vad_max_speech_duration_s": st.sampled_from([1, 7.3, 30, 1e30]),
            "vad_min_speech_duration_ms": st.just(0),
        }
    ),
)
def test_speech_is_covered_exactly_once_whatever_the_blocks(lengths, ragged, block_sizes, options):
    samples = pattern(*lengths)[: -ragged or None]
    cuts = cut(samples, block_sizes, **options)
    covered = np.zeros(len(samples), int)
    for each in cuts:
        place = slice(each.start_sample, each.start_sample + len(each.samples))
        covered[place] += 1
        assert np.array_equal(each.samples, samples[place])
        assert 0 < len(each.samples) <= 16000 * min(30, options["vad_max_speech_duration_s"])
        assert sum(b - a for a, b in each.speech) == pytest.approx((each.samples > 0).sum() / 16000)
    assert covered.max() == 1
    assert covered[samples > 0 if options["vad"] else slice(None)].all()
    assert frames_of(cuts) == frames_of(cut(samples, **options))


def test_the_real_detector_does_not_depend_on_block_sizes():
    samples = spoken.in_a_row(spoken.SENTENCES, pause_s=2.5)
    whole, ragged = (
        frames_of(cut(samples, sizes, SpeechDetector(open_vad_model(None)).probabilities))
        for sizes in ((10**9,), (160, 7001, 513))
    )
    assert whole == ragged
    assert len(whole) == len(spoken.SENTENCES)


def test_the_real_detector_does_not_get_used_to_a_repeated_word():
    word = np.concatenate([spoken.samples("river")[round(2.4 * RATE) :], silence(0.15)])
    frames = in_frames(np.tile(word, 20))
    whole = SpeechDetector(open_vad_model(None)).probabilities(frames)
    assert min((part >= 0.5).mean() for part in np.array_split(whole, 6)) > 0.4
    detector = SpeechDetector(open_vad_model(None))
    ragged = [detector.probabilities(part) for part in np.split(frames, [1, 31, 40, 170, 171])]
    assert np.concatenate(ragged) == pytest.approx(whole, abs=1e-4)


@pytest.mark.parametrize(
    ("faint_frames", "speech_frames", "expected"),
    [(200, 30, [(106, 343)]), (15, 30, [(102, 158)]), (200, 0, []), (3000, 0, [])],
)
def test_long_faint_speech_is_kept_beside_clear_speech(faint_frames, speech_frames, expected):
    lengths = np.array([100, faint_frames, speech_frames, 100]) * FRAME_SAMPLES
    assert frames_of(cut(np.repeat(np.float32([0, 0.2, 0.9, 0]), lengths))) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [(87, 283)]),
        ({"vad_speech_pad_ms": 0}, [(100, 270)]),
        ({"vad_min_silence_duration_ms": 600}, [(87, 160), (160, 283)]),
        ({"vad_min_speech_duration_ms": 0}, [(87, 283), (357, 384)]),
        ({"vad_min_speech_duration_ms": 6000}, []),
        ({"vad_threshold": 0.95}, []),
        ({"vad": False}, [(0, 471)]),
    ],
    ids=str,
)
def test_each_setting_takes_effect(options, expected):
    assert frames_of(cut(pattern(100, 50, 20, 100, 100, 1, 100), **options)) == expected


@pytest.mark.parametrize("vad", [True, False])
def test_a_long_window_is_cut_in_its_longest_pause(vad):
    (_, first_end), (second_start, _) = frames_of(cut(pattern(0, 600, 20, 200, 4, 400), vad=vad))
    assert 600 < first_end == second_start < 620


def test_overlap():
    first, second = frames_of(cut(pattern(0, 600, 20, 600), vad_samples_overlap=10 * FRAME_S))
    assert first[1] - second[0] == 10
