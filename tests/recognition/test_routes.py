"""Which model gets a window, given what the detector and Parakeet say about it."""

import asyncio
import random

import pytest

from earful.pools.base import Account
from earful.pools.lineup import Lineup
from earful.recognition.ladder import recognise
from earful.window import Priority, WindowResult
from tests.recognition.scripted import Scripted, recognised, sentence, speech

ENGLISH, GERMAN, JAPANESE = ({"en": 0, "de": 0, "ja": 0} | {c: 1} for c in ("en", "de", "ja"))
BARELY_ENGLISH = {"en": 0.4, "cy": 0.3, "ja": 0.3}
NORWEGIAN_OR_SWEDISH = {"sv": 0.6, "no": 0.4}


def sentences_in(part, sentences):
    shifted = (sentence.shifted(-part.offset_s) for sentence in sentences)
    return tuple(each for each in shifted if 0 <= each.start < part.duration_s)


def routed(window, opening, sentences, later=None):
    """The detector hears `opening` at the window's start, and `later` anywhere else."""

    def listen(part):
        return WindowResult(language_probabilities=later if later and part.offset_s else opening)

    tiny = Scripted("tiny", listen)
    parakeet = Scripted("parakeet", lambda part: WindowResult(sentences_in(part, sentences)))
    whisper = Scripted("whisper", lambda _: WindowResult((sentence("ja"),), "ja", is_reviewed=True))
    result = recognised(Lineup(parakeet, whisper, tiny), window, account := Account())
    assert {segment.model for segment in result.segments} == account.models
    return result, " ".join(pool.name for pool in (tiny, parakeet, whisper) if pool.futures)


CLEAR, SURE, UNSURE, NONSENSE = ([sentence("en", each)] for each in (-0.05, -0.15, -0.4, -0.7))
PHRASE = [sentence(" So this.", -0.6)]
DRIFTED = [sentence("de"), sentence("en", start_s=4)]
HALF_NONSENSE = [sentence("en"), sentence("en", -0.7, start_s=4)]
CASES = {
    "clear English": (speech(), ENGLISH, CLEAR, None, "parakeet"),
    "clear German": (speech(), GERMAN, [sentence("de")], None, "parakeet"),
    "clear English after German": (speech(earlier="de"), ENGLISH, CLEAR, None, "tiny parakeet"),
    "English": (speech(), ENGLISH, SURE, None, "tiny parakeet"),
    "English in noise": (speech(), ENGLISH, UNSURE, None, "tiny parakeet"),
    "a prompt": (speech(prompt="Hello."), ENGLISH, SURE, None, "tiny parakeet"),
    "German": (speech(), GERMAN, [sentence("de", -0.15)], None, "tiny parakeet"),
    "Slovak heard as Czech": (speech(), {"cs": 1}, [sentence("sk", -0.15)], None, "tiny parakeet"),
    "Japanese": (speech(), JAPANESE, SURE, None, "tiny parakeet whisper"),
    "Japanese after English": (speech(earlier="en"), JAPANESE, SURE, None, "tiny parakeet whisper"),
    "nonsense": (speech(), ENGLISH, NONSENSE, None, "tiny parakeet whisper"),
    "no text": (speech(), ENGLISH, [], None, "tiny parakeet whisper"),
    "doubt that Parakeet settles": (speech(), BARELY_ENGLISH, SURE, None, "tiny parakeet"),
    "doubt in both": (speech(), BARELY_ENGLISH, UNSURE, None, "tiny parakeet whisper"),
    "all drifted": (speech(), GERMAN, SURE, None, "tiny parakeet whisper"),
    "English as Swedish": (
        speech(),
        ENGLISH,
        [sentence("sv", -0.15)],
        None,
        "tiny parakeet whisper",
    ),
    "a sentence drifted": (speech(), GERMAN, DRIFTED, None, "tiny parakeet whisper"),
    "a sentence really in English": (speech(), GERMAN, DRIFTED, ENGLISH, "tiny parakeet"),
    "a sentence in Japanese": (speech(), ENGLISH, HALF_NONSENSE, JAPANESE, "tiny parakeet whisper"),
    "a mumbled sentence": (speech(), ENGLISH, HALF_NONSENSE, None, "tiny parakeet"),
    "English after Japanese": (speech(earlier="ja"), ENGLISH, SURE, None, "tiny parakeet"),
    "more Norwegian": (speech(earlier="no"), NORWEGIAN_OR_SWEDISH, SURE, None, "tiny whisper"),
    "a word after English": (speech(1, "en"), {"ja": 0.7, "en": 0.3}, SURE, None, "tiny parakeet"),
    "an early guess": (
        speech(1, priority=Priority.PARTIAL),
        JAPANESE,
        PHRASE,
        None,
        "tiny parakeet",
    ),
    "a later guess": (
        speech(4, priority=Priority.PARTIAL),
        JAPANESE,
        SURE,
        None,
        "tiny parakeet whisper",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_what_runs(case):
    *evidence, expected = CASES[case]
    result, ran = routed(*evidence)
    assert ran == expected
    kept_first = ["parakeet"] * (case.startswith("a sentence") and "whisper" in ran)
    last = [] if case == "an early guess" else [ran.split()[-1]]
    assert list(dict.fromkeys(segment.model for segment in result.segments)) == kept_first + last


@pytest.mark.parametrize(
    "options",
    [
        {"language": "ja"}, {"languages": ("ja", "zh")}, {"translate": True}, {"beam_size": 2},
        {"temperature": 0.4}, {"max_context": -1}, {"detect_language": True},
    ],
    ids=str,
)  # fmt: skip
def test_what_only_whisper_does_goes_straight_to_it(options):
    assert routed(speech(**options), ENGLISH, SURE)[1] == "whisper"


def test_a_given_language_needs_no_detector_but_is_checked_for_drift():
    german = speech(language="de")
    assert routed(german, GERMAN, [sentence("de")])[1] == "parakeet"
    assert routed(german, GERMAN, DRIFTED)[1] == "tiny parakeet whisper"
    result, _ = routed(german, GERMAN, DRIFTED, later=ENGLISH)
    assert {result.language, *(segment.language for segment in result.segments)} == {"de"}


@pytest.mark.parametrize(
    ("given", "parakeets", "whispers", "expected"),
    [
        ("en", (" Nine.", -0.1), None, " Nine."),
        ("en", (" Nein.", -0.1), (" Nine.", "en", 0.9), " Nine."),
        ("de", (" Faire ce mot.", -0.3), (" Fährst du?", "de", 0.2), " Fährst du?"),
        ("en", (" Kowalczyk.", -0.1), (" Covalchik.", "en", 0.9), " Kowalczyk."),
        ("en", (" Yeah.", -0.45), (" Eight.", "en", 0.6), " Eight."),
        (None, (" Kolik je hodin?", -0.4), (" Wohin geht es?", "de", 0.6), " Kolik je hodin?"),
        (None, (" Kolik je hodin?", -0.4), (" こんにちは", "ja", 0.3), " Kolik je hodin?"),
        (None, (" Conichua.", -0.4), (" こんにちは", "ja", 0.9), " こんにちは"),
    ],
)
def test_whisper_needs_a_reason_to_win_a_short_phrase(given, parakeets, whispers, expected):
    def whisper(_):
        text, code, chance = whispers
        return WindowResult((sentence(text, -0.5),), code, {code: chance}, is_reviewed=True)

    lineup = Lineup(
        Scripted("parakeet", lambda _: WindowResult((sentence(*parakeets),))),
        Scripted("whisper", whisper),
        Scripted("tiny", lambda _: WindowResult(language_probabilities=BARELY_ENGLISH)),
    )
    assert [s.text for s in recognised(lineup, speech(1, language=given)).segments] == [expected]


def test_a_window_that_changes_language_is_split_between_the_models():
    result, _ = routed(speech(20), ENGLISH, SURE, later=JAPANESE)
    assert [(each.model, each.start) for each in result.segments] == [
        ("parakeet", 0),
        ("whisper", 10),
    ]
    assert result.language_probabilities["en"] > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_cancelling_drops_a_window_at_any_stage(seed):
    dice, answer = random.Random(seed), WindowResult(tuple(NONSENSE), "en", ENGLISH)
    pools = [
        Scripted(name, lambda _: dice.choice([answer, None])) for name in ("parakeet", "b", "c")
    ]

    async def begin_and_cancel():
        tasks = [
            asyncio.create_task(recognise(Lineup(*pools), speech(), Account())) for _ in range(30)
        ]
        await asyncio.wait(tasks, timeout=0.05)
        assert any([task.cancel() for task in tasks])  # noqa: C419
        await asyncio.wait(tasks)

    asyncio.run(begin_and_cancel())
    assert all(future.done() for pool in pools for future in pool.futures)
