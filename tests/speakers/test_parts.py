"""The steps that need no model, against an independent answer or a planted one."""

import itertools

import kaldi_native_fbank
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from earful.speakers.channels import ChannelComparison
from earful.speakers.features import filter_bank, is_narrow_band
from earful.speakers.networks import unit
from earful.speakers.stretches import Stretch
from earful.speakers.turns import KnownVoice, Voices, VoiceTurn, find_voices
from earful.speakers.words import Labeller
from earful.transcript import Segment, Token, Word, text_of
from harness import spoken
from harness.audio import RATE


def finished(steps):
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value


def test_the_filter_bank_is_kaldis():
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    kaldi, samples = kaldi_native_fbank.OnlineFbank(options), spoken.samples("hello")
    kaldi.accept_waveform(RATE, samples.tolist())
    wanted = np.stack([kaldi.get_frame(index) for index in range(kaldi.num_frames_ready)])
    np.testing.assert_allclose(filter_bank(samples), wanted, atol=0.01)


def test_a_telephones_band_is_recognised():
    samples = spoken.samples("garden")
    spectrum = np.fft.rfft(samples)
    spectrum[len(spectrum) // 2 :] = 0
    assert is_narrow_band(filter_bank(np.fft.irfft(spectrum).astype(np.float32)))
    assert not is_narrow_band(filter_bank(samples))


@pytest.mark.parametrize(
    ("first", "second", "are_separate"),
    [
        ([1, 0], [0, 1], True),
        ([1, 0.2], [0.2, 1], True),  # crosstalk
        ([1, 0], [0, 0.05], True),  # a faint caller
        ([1, 0, 0], [0, 0, 1], True),
        ([1, 1], [1, 1], False),
        ([1, -1], [1, -1], False),
        ([1, 0.1], [1, 0.1], False),
        ([1, 0], [1, 0], False),  # one microphone
        ([1, 0.5], [0.5, 1], False),
    ],
)
def test_channels_are_separate_only_if_each_has_its_own_speaker(first, second, are_separate):
    one, other = spoken.in_a_row(["garden"]), spoken.in_a_row(["river"])
    audio = np.concatenate([np.outer(first, one), np.outer(second, other)], axis=1)
    audio += np.random.default_rng(0).normal(0, 1e-4, audio.shape)
    comparison = ChannelComparison(len(first))
    for block in np.array_split(audio.astype(np.float32), 7, axis=1):
        comparison.push(block)
    assert comparison.are_separate() == are_separate


def test_a_faint_caller_who_talks_at_the_same_time_has_a_channel():
    loud = spoken.samples("story")
    comparison = ChannelComparison(2)
    comparison.push(np.stack([loud, 0.003 * np.resize(spoken.samples("river"), len(loud))]))
    assert comparison.are_separate()


def planted(order, seed=0, likeness=0.0, is_narrow_band=False):
    """The speakers' voices, and two stretches a turn. Strangers have the cosine `likeness`."""
    random = np.random.default_rng(seed)
    common, *own = unit(random.standard_normal((max(order) + 2, 192)))
    voices = unit(likeness**0.5 * common + (1 - likeness) ** 0.5 * np.array(own))
    stretches = []
    for index, speaker in enumerate(np.repeat(order, 2)):
        vector = unit(voices[speaker] + 0.8 * unit(random.standard_normal(192))).astype(np.float32)
        start_s = 1.5 * index
        stretches.append(
            Stretch(start_s, start_s + 1.5, vector, 1.5, is_narrow_band, index // 2, 0)
        )
    return voices.astype(np.float32), stretches


def renumbered(speakers):
    numbers = {}
    return [numbers.setdefault(each, len(numbers)) for each, _ in itertools.groupby(speakers)]


def found_in(stretches, least=1, most=None):
    return renumbered(turn.speaker for turn in finished(find_voices(stretches, least, most)).turns)


ORDERS = st.lists(st.integers(0, 5), min_size=1, max_size=20)


@settings(max_examples=30)
@given(ORDERS, st.integers(0, 99))
def test_planted_speakers_are_found(order, seed):
    assert found_in(planted(order, seed)[1]) == renumbered(order)


@settings(max_examples=30)
@given(ORDERS, st.integers(1, 4), st.integers(0, 2))
def test_the_count_stays_within_its_limits(order, least, more):
    count = len(set(found_in(planted(order * 2)[1], least, least + more)))
    assert least <= count <= least + more


def test_speakers_stay_the_same_over_many_batches():
    order = [0, 1] * 50 + [2, 3] * 200 + [0, 4, 1] * 20
    assert found_in(planted(order)[1]) == order


def test_voices_that_a_telephone_makes_alike_stay_apart():
    order = [0, 1] * 10
    assert found_in(planted(order, likeness=0.65, is_narrow_band=True)[1]) == order
    assert found_in(planted(order, likeness=0.65)[1]) == [0]


@pytest.mark.parametrize(("overlapped_s", "count"), [(0.0, 1), (3.0, 2)])
def test_talk_over_another_voice_helps_a_brief_speaker_to_count(overlapped_s, count):
    (_, voice), stretches = planted([0] * 6 + [1])
    end_s = stretches[11].end
    brief = Stretch(end_s - overlapped_s, end_s + 0.8, voice, 0.8, False, stretches[11].view, 1)
    assert len(set(found_in([*stretches[:12], brief]))) == count


def test_a_reference_names_only_its_own_voice():
    voices, stretches = planted([0, 1, 2] * 2)
    known = [KnownVoice("Absent", voices[2], False), KnownVoice("Ann", voices[1], False)]
    found = finished(find_voices(stretches[:4] + stretches[6:10], 1, None, known))
    assert [found.names[turn.speaker] for turn in found.turns] == [None, "Ann"] * 2


def said(text, word_s=0.4):
    words = tuple(
        Word(f" {word}", index * word_s, (index + 1) * word_s, 1.0)
        for index, word in enumerate(text.split())
    )
    tokens = tuple(Token(0, word.text.encode(), 0.0) for word in words)
    return Segment(f" {text}", 0.0, words[-1].end, tokens, words)


def dialogue(text, *turns):
    labeller = Labeller(Voices(tuple(VoiceTurn(*turn) for turn in turns)))
    return [f"{part.speaker}:{part.text}" for part in labeller.labelled([said(text)])]


def test_a_change_is_drawn_to_the_end_of_a_sentence():
    assert dialogue("Are you well? I am well.", (0, 1.5, 7), (1.5, 2.4, 3)) == [
        "A: Are you well?",
        "B: I am well.",
    ]


def test_a_yes_over_other_speech_goes_to_who_said_it():
    turns = (0, 2.8, 0), (1.2, 1.6, 1)
    assert dialogue("We went home. Yes. Then we ate.", *turns) == [
        "A: We went home.",
        "B: Yes.",
        "A: Then we ate.",
    ]
    assert dialogue("We went home and then we ate.", *turns) == ["A: We went home and then we ate."]


def test_letters_go_on_after_z():
    labeller = Labeller(Voices(tuple(VoiceTurn(n, n + 1, n) for n in range(28))))
    assert [turn.speaker for turn in labeller.turns()][-4:] == ["Y", "Z", "AA", "AB"]


@given(
    st.lists(st.sampled_from(["so", "well,", "no.", "naïve"]), min_size=1, max_size=12),
    st.lists(st.tuples(st.floats(0, 9), st.floats(0.02, 3), st.integers(0, 3)), max_size=8),
)
def test_labelling_loses_nothing(words, spans):
    segment = said(" ".join(words))
    turns = sorted(VoiceTurn(start_s, start_s + length_s, who) for start_s, length_s, who in spans)
    labeller = Labeller(Voices(tuple(turns)))
    parts = labeller.labelled([segment])
    assert text_of(parts) == segment.text
    assert tuple(word for part in parts for word in part.words) == segment.words
    assert [b"".join(t.piece for t in p.tokens).decode() for p in parts] == [p.text for p in parts]
    letters = list(dict.fromkeys(part.speaker for part in parts))
    assert letters == list("ABCD")[: len(letters)]
    edges_s = [1, *labeller.changes_s(1, 8), 8]
    assert all(later - earlier >= 0.4 for earlier, later in itertools.pairwise(edges_s))
