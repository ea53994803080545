"""Which model gets a window, given what the detector and Parakeet say about it."""

import contextlib
import random
from concurrent.futures import Future, wait
from dataclasses import replace

import numpy as np
import pytest

from earful import Options
from earful.errors import UnavailableError
from earful.pools.auto.pool import AutoPool
from earful.pools.auto.route import Parts
from earful.pools.base import Account
from earful.transcript import Segment, Token
from earful.window import SAMPLE_RATE, Priority, Window, WindowResult
from harness.server import wait_until
from tests.pools.fake_engine import FakeModel

ENGLISH, GERMAN, JAPANESE = ({"en": 0, "de": 0, "ja": 0} | {c: 1} for c in ("en", "de", "ja"))
BARELY_ENGLISH = {"en": 0.4, "cy": 0.3, "ja": 0.3}
NORWEGIAN_OR_SWEDISH = {"sv": 0.6, "no": 0.4}


class Scripted:
    """A pool that answers with `answer(window)`, or not at all if that is None."""

    capabilities = replace(FakeModel.capabilities, languages=("en", "de", "sv", "cs", "sk"))
    description = "scripted"
    failure = None

    def __init__(self, name, answer):
        self.name, self._answer, self.futures = name, answer, []

    def submit(self, window, account):
        self.futures.append(future := Future())
        if self.failure:
            future.set_exception(UnavailableError(self.failure))
        elif result := self._answer(window):
            future.set_result(result)
        return future

    def close(self):
        self.failure = "closed"
        for future in self.futures:
            if not future.done():
                future.set_exception(UnavailableError(self.failure))


def sentence(language, logprob=-0.05, start_s=0.0):
    tokens = (Token(0, b" word", logprob),) * 20
    return Segment(" text", start_s, start_s + 3, tokens, language=language, avg_logprob=logprob)


def speech(seconds=7, earlier=None, priority=Priority.INTERACTIVE, **options):
    samples = np.zeros(seconds * SAMPLE_RATE, np.float32)
    asked, spans = Options(**options), ((0.0, float(seconds)),)
    return Window(samples, asked, 0.0, 0, priority, earlier or asked.language, speech=spans)


def routed(window, opening, sentences, later=None):
    """The detector hears `opening` at the window's start, and `later` anywhere else."""

    def listen(part):
        return WindowResult(language_probabilities=later if later and part.offset_s else opening)

    parts = Parts(
        Scripted("tiny", listen),
        Scripted("parakeet", lambda _: WindowResult(tuple(sentences), "en")),
        Scripted("whisper", lambda _: WindowResult((sentence("ja"),), "ja")),
    )
    with contextlib.closing(AutoPool(parts)) as pool:
        result = pool.submit(window, account := Account()).result(30)
    assert {segment.model for segment in result.segments} == account.models
    return result, " ".join(part.name for part in parts if part.futures)


SURE, UNSURE, NONSENSE = ([sentence("en", logprob)] for logprob in (-0.05, -0.4, -0.7))
DRIFTED = [sentence("de"), sentence("en", start_s=4)]
HALF_NONSENSE = [sentence("en"), sentence("en", -0.7, start_s=4)]
CASES = {
    "English": (speech(), ENGLISH, SURE, None, "tiny parakeet"),
    "English in noise": (speech(), ENGLISH, UNSURE, None, "tiny parakeet"),
    "a prompt": (speech(prompt="Hello."), ENGLISH, SURE, None, "tiny parakeet"),
    "German": (speech(), GERMAN, [sentence("de")], None, "tiny parakeet"),
    "Slovak heard as Czech": (speech(), {"cs": 1}, [sentence("sk")], None, "tiny parakeet"),
    "Japanese": (speech(), JAPANESE, SURE, None, "tiny whisper"),
    "Japanese after English": (speech(earlier="en"), JAPANESE, SURE, None, "tiny whisper"),
    "nonsense": (speech(), ENGLISH, NONSENSE, None, "tiny parakeet whisper"),
    "no text": (speech(), ENGLISH, [], None, "tiny parakeet whisper"),
    "doubt that Parakeet settles": (speech(), BARELY_ENGLISH, SURE, None, "tiny parakeet"),
    "doubt in both": (speech(), BARELY_ENGLISH, UNSURE, None, "tiny parakeet whisper"),
    "all drifted": (speech(), GERMAN, SURE, None, "tiny parakeet whisper"),
    "English as Swedish": (speech(), ENGLISH, [sentence("sv")], None, "tiny parakeet whisper"),
    "a sentence drifted": (speech(), GERMAN, DRIFTED, None, "tiny parakeet whisper"),
    "a sentence really in English": (speech(), GERMAN, DRIFTED, ENGLISH, "tiny parakeet"),
    "a sentence in Japanese": (speech(), ENGLISH, HALF_NONSENSE, JAPANESE, "tiny parakeet whisper"),
    "a mumbled sentence": (speech(), ENGLISH, HALF_NONSENSE, None, "tiny parakeet"),
    "English after Japanese": (speech(earlier="ja"), ENGLISH, SURE, None, "tiny parakeet"),
    "more Norwegian": (speech(earlier="no"), NORWEGIAN_OR_SWEDISH, SURE, None, "tiny whisper"),
    "a word after English": (speech(1, "en"), {"ja": 0.7, "en": 0.3}, SURE, None, "tiny parakeet"),
    "an early guess": (speech(1, priority=Priority.PARTIAL), JAPANESE, SURE, None, "tiny"),
    "a later guess": (speech(4, priority=Priority.PARTIAL), JAPANESE, SURE, None, "tiny whisper"),
}


@pytest.mark.parametrize("case", CASES)
def test_what_runs(case):
    *evidence, expected = CASES[case]
    result, ran = routed(*evidence)
    assert ran == expected
    assert {segment.model for segment in result.segments} == {ran.split()[-1]} - {"tiny"}
    assert bool(result.warnings) == (case == "a prompt")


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


def test_a_window_that_changes_language_is_sent_back_to_be_split():
    result, ran = routed(speech(20), ENGLISH, SURE, later=JAPANESE)
    assert (ran, result.cut_short) == ("tiny", True)


@pytest.mark.parametrize("seed", range(5))
def test_cancelling_or_closing_ends_a_window_at_any_stage(seed):
    dice = random.Random(seed)
    answer = WindowResult(tuple(NONSENSE), "en", ENGLISH)
    parts = Parts(
        *(Scripted(name, lambda _: dice.choice([answer, answer, None])) for name in "abc")
    )
    pool = AutoPool(parts)
    for future in [pool.submit(speech(1), Account()) for _ in range(30)]:
        future.cancel()
    with contextlib.suppress(TimeoutError):  # once this one has begun, so have the others
        (last := pool.submit(speech(1), Account())).result(0.02)
    last.cancel()
    wait_until(lambda: all(future.done() for part in parts for future in part.futures), 30)
    futures = [pool.submit(speech(1), Account()) for _ in range(30)]
    pool.close()
    futures.append(pool.submit(speech(1), Account()))
    assert not wait(futures, 30).not_done
    assert {type(future.exception()) for future in futures} <= {type(None), UnavailableError}
