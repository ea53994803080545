"""Whisper's guards, each against a table of cases."""

import pytest

from earful import Options
from earful.engines import judgements
from earful.engines.whisper.search import guards, loops, misleading
from earful.engines.whisper.search.attention import Look, advancing, attended_s
from earful.engines.whisper.search.guards import TextEvidence, WindowEvidence
from earful.engines.whisper.search.loops import Cut, WordToken
from earful.engines.whisper.search.misleading import Hinting, Wording


def said(logprob, tokens=20, speech_s=4.0, focus=0.7, steps=12, loops=False, first=None):
    return TextEvidence(logprob, first or logprob, tokens, speech_s, focus, steps, loops)


CLEAR, CLEAR_BUT_SILENT = (
    WindowEvidence(0.95, 0.01, 0.99, True),
    WindowEvidence(0.95, 0.9, 0.5, True),
)
INVENTED = {
    "poor text where Whisper hears no speech": (CLEAR_BUT_SILENT, said(-1.5)),
    "a loop where Whisper hears no speech": (CLEAR_BUT_SILENT, said(-0.2, steps=1, loops=True)),
    "a word for a blip of music": (
        WindowEvidence(0.67, 0.42, 0.37, True),
        said(-1.9, 1, 0.4, steps=1),
    ),
    "thanks for a blip of music": (
        WindowEvidence(0.62, 0.52, 0.34, True),
        said(-0.6, 3, 0.5, steps=2),
    ),
    "likely words for long music": (
        WindowEvidence(0.6, 0.12, 0.46, True),
        said(-0.3, 3, 0.2, 0.1, 1),
    ),
    "thanks in the pause after speech": (CLEAR, said(-0.3, 3, 0.0, 0.3, 1)),
    "a wild guess in loud noise": (WindowEvidence(0.7, 0.38, 0.12, True), said(-1.4)),
    "turbo's thanks": (
        WindowEvidence(0.6, 0.0, 0.4, False),
        said(-0.3, 3, 0.4, steps=2, first=-1.0),
    ),
}
SPOKEN = {
    "clear speech": (CLEAR, said(-0.2)),
    "hard speech": (CLEAR, said(-1.5, focus=0.1, steps=1)),
    "sure words, though Whisper expected none": (CLEAR_BUT_SILENT, said(-0.2)),
    "real repetition": (CLEAR_BUT_SILENT, said(-0.3, loops=True)),
    "speech under music": (WindowEvidence(0.73, 0.4, 0.48, True), said(-0.64)),
    "a synthetic voice": (WindowEvidence(0.57, 0.41, 0.37, True), said(-0.5, speech_s=0.1)),
    "a faint okay": (WindowEvidence(0.58, 0.35, 0.48, True), said(-0.22, 2, 0.3, steps=1)),
    "a word that the detector missed": (CLEAR, said(-0.3, 2, 0.0, 0.8, 1)),
    "turbo's faint yes": (WindowEvidence(0.6, 0.0, 0.9, False), said(-0.1, 2, 0.4, steps=1)),
}


@pytest.mark.parametrize("case", INVENTED | SPOKEN)
def test_invented_text(case):
    evidence = (INVENTED | SPOKEN)[case]
    assert guards.is_invented(*evidence, Options()) == (case in INVENTED)
    assert not guards.is_invented(*evidence, Options(no_speech_threshold=1))


@pytest.mark.parametrize(
    ("hearing", "speech_s", "expected"),
    [
        (WindowEvidence(0.7, 0.2, 0.5, True), 0.3, True),
        (WindowEvidence(0.7, 0.8, 0.1, True), 0.9, False),
        (WindowEvidence(0.7, 0.8, 0.1, True), 3.0, True),
        (WindowEvidence(0.7, 0.0, 0.1, False), 0.9, False),
        (WindowEvidence(0.0, 0.2, 0.6, True), 0.0, False),
    ],
)
def test_what_sounded_like_speech(hearing, speech_s, expected):
    assert guards.sounded_like_speech(hearing, speech_s) == expected


@pytest.mark.parametrize(
    ("text", "advance_s", "expected"),
    [(" Would do.", 0.0, True), (" Would do.", 0.9, False), (" Right.", 0.0, False)],
)
def test_an_echo_of_the_segment_before(text, advance_s, expected):
    assert guards.is_echo(text, " It is what they would do.", advance_s) == expected


@pytest.mark.parametrize(
    ("times_s", "expected"),
    [([1, 2, 3, 4, 8, 9], False), ([1, 2, 3, 4], False), ([1, 2], True), ([8, 9], True)],
)
def test_speech_that_no_token_attends_to(times_s, expected):
    assert bool(guards.unattended([(1, 4), (8, 9)], times_s, 10)) == expected


@pytest.mark.parametrize(
    ("steps", "word_count", "expected"), [(1, 1, True), (8, 12, True), (2, 12, False)]
)
def test_when_a_gap_in_attention_is_believed(steps, word_count, expected):
    assert guards.is_attention_reliable(steps, word_count) == expected


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ([1, 2, 3, *[7, 8, 9] * 11], True),
        ([1, 2, 3, *[7, 8] * 6], False),
        (list(range(20)) * 3, False),
    ],
)
def test_a_loop_is_noticed_early_and_ordinary_repetition_is_not(said, expected):
    assert judgements.ends_in_repeats(said) == expected


@pytest.mark.parametrize(
    ("text", "tokens", "entropy_threshold", "expected"),
    [
        ("The train leaves at nine.", range(40), 2.4, False),
        ("and then, " * 20, range(40), 0, True),
        ("The train leaves at nine.", [1, 2] * 20, 2.4, True),
        ("The train leaves at nine.", [1, 2] * 10, 2.4, False),
    ],
)
def test_repetitive_text(text, tokens, entropy_threshold, expected):
    options = Options(entropy_threshold=entropy_threshold)
    assert loops.is_repetitive(text, list(tokens), options) == expected


@pytest.mark.parametrize(
    ("times_s", "expected"),
    [([], []), ([1, 2, 3], [0, 1, 2]), ([9, 1, 2, 9, 3, 4], [1, 2, 4, 5]), ([1, 1, 1.02], [0])],
)
def test_stray_and_stuck_looks_do_not_advance(times_s, expected):
    assert advancing(times_s) == expected


def test_only_a_stray_look_has_a_second_place():
    looks = [Look(1, 0.7, 5), Look(9, 0.4, 2), Look(9, 0.9), Look(3, 0.7, 6), Look(4, 0.7)]
    assert sorted(attended_s(looks, 1, 4)) == [1, 2, 3, 4, 9, 9]


@pytest.mark.parametrize(("stray_count", "expected"), [(2, {0, 4}), (7, {n / 2 for n in range(9)})])
def test_enough_stray_words_fill_a_gap(stray_count, expected):
    looks = [Look(0, 0.7)] * (1 + stray_count) + [Look(4, 0.7)]
    assert set(attended_s(looks, 0, 4)) == expected


@pytest.mark.parametrize(
    ("times_s", "has_ended", "speech_end_s", "expected"),
    [
        ([1, 2, 3, 4, 5, 6, 7, 8], True, 9, None),  # said eight times
        ([1, 2, 9, 4, 5, 5, 7, 8], True, 9, None),  # with a stray look and a miscount
        ([1, 2, 3, 4, 5, 6, 7, 8], False, 20, Cut(7, 8, "decode")),  # still going
        ([1, 2, 3, 3, 4, 5, 6, 7], False, 20, Cut(2, 3, "decode")),  # cut at the miscount
        ([1, 2, 3, 3, 3, 3, 3, 3], True, 20, Cut(2, 3, "decode")),  # the audio goes on
        ([0, 0.3, 0.6, 0.9, 0.9, 0.9, 0.9, 0.9], False, 1.2, Cut(4, 0.9, "none")),
        ([0.1] * 8, False, 20, Cut(1, 0.1, "lost")),
        ([], False, 20, Cut(0, 0, "lost")),
    ],
)
def test_one_word_again_and_again(times_s, has_ended, speech_end_s, expected):
    words = [WordToken(7, time_s) for time_s in times_s]
    assert loops.where_to_cut(words, has_ended, speech_end_s) == expected


GREETING = " Hello, how are you?"
# The hints, the language, and the texts with and without the hints, each with its log-probability.
MISLED = {
    "opening left out": (" It is", "en", " better to stay.", -0.2, " It is better to stay.", -0.2),
    "translated": (GREETING, "de", " The train is late.", -0.2, " Der Zug hat Verspätung.", -0.3),
    "translated, briefly": (GREETING, "de", " Good morning.", -0.5, " Bonjour.", -0.2),
    "put into German": (" Guten Tag.", "en", " Ein Zug kommt.", -0.9, " A train is due.", -0.2),
    "all left out": (" Yes.", "en", "", -0.1, " Yes.", -0.2),
}
HELPED = {
    "spelling": (" TCP/IP.", "en", " We use TCP/IP.", -0.7, " We use TCP IP.", -0.2),
    "a rare name": (" Siobhan.", "en", " Siobhan.", -0.9, " She won.", -0.3),
    "style": (" ja gut", "de", " der zug hat verspätung", -0.4, " Der Zug hat Verspätung.", -0.2),
}


@pytest.mark.parametrize("case", MISLED | HELPED)
def test_hints_that_mislead(case):
    hints, language, text, logprob, plain_text, plain_logprob = (MISLED | HELPED)[case]
    hinting = Hinting(hints, plain_text.split()[0], language)
    hinted, plain = Wording(text, logprob, 0.0), Wording(plain_text, plain_logprob, 0.0)
    assert misleading.is_suspected(hinted, hinting)
    assert misleading.is_confirmed(hinted, plain, hinting) == (case in MISLED)


@pytest.mark.parametrize(
    ("text", "piece", "language"),
    [(" We left early.", " We", "en"), (" Der Zug kam.", " Der", "de")],
)
def test_harmless_hints_cost_no_second_decode(text, piece, language):
    hinting = Hinting(" We met Siobhan.", piece, language)
    assert not misleading.is_suspected(Wording(text, -0.2, 0.1), hinting)
