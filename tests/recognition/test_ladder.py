"""Whatever a model answers, the ladder ends, and all speech has text or is listed."""

import random
from dataclasses import replace

import pytest

from earful.pools.lineup import Lineup
from earful.window import WindowResult, seconds_within
from tests.recognition.scripted import Scripted, recognised, sentence, speech


def alone(name, answer):
    return Lineup(Scripted(name, answer))


@pytest.mark.parametrize("seed", range(20))
def test_all_retries_share_one_budget_and_lose_nothing(seed):
    dice, spent = random.Random(seed), []

    def answer(window):
        spent.append(dice.randint(1, min(6, window.max_decodes)))
        end_s = dice.uniform(0.6, 3)  # engines report no gap of under a second
        said = replace(
            sentence("en"), end=end_s if end_s + 1 < window.duration_s else window.duration_s
        )
        rest = ((said.end, window.duration_s),) * (said.end < window.duration_s)
        found = WindowResult((said,), gaps=rest), WindowResult(ending="unfinished"), WindowResult()
        return replace(dice.choices(found, [8, 3, 1])[0], is_reviewed=True, decodes=spent[-1])

    heard = recognised(alone("whisper", answer), speech(30))
    spans = [(each.start, each.end) for each in heard.segments + heard.skipped]
    assert seconds_within(spans, 0, 30) == pytest.approx(30, abs=0.05)
    assert sum(spent) < 50


def test_halves_that_were_decoded_again_give_their_language_and_their_doubt():
    halves = [sentence("de")], [sentence("de", -0.7)]
    results = iter([WindowResult(gaps=((0, 6),)), *(WindowResult(tuple(h)) for h in halves)])
    heard = recognised(alone("parakeet", lambda _: next(results)), speech(6))
    assert [segment.start for segment in heard.segments] == [0, 3]
    assert (heard.language, heard.is_doubtful) == ("de", True)


def test_a_short_window_without_text_is_listed_and_not_halved():
    lineup = alone("parakeet", lambda _: WindowResult(gaps=((0, 2),)))
    assert [(span.start, span.end) for span in recognised(lineup, speech(2)).skipped] == [(0, 2)]
    assert len(lineup.main.windows) == 1


@pytest.mark.parametrize(
    ("swedish", "logprobs", "expected"),
    [
        (0.55, {"sv": -0.9, "no": -0.3}, ("no", 2)),
        (0.55, {"sv": -0.9, "no": -0.8}, ("sv", 2)),
        (0.55, {"sv": -0.2}, ("sv", 1)),
        (0.99, {"sv": -0.9}, ("sv", 1)),
    ],
)
def test_a_close_second_language_gets_a_try_if_the_text_is_poor(swedish, logprobs, expected):
    def answer(window):
        code, chances = window.language or "sv", {"sv": swedish, "no": 1 - swedish}
        return WindowResult((sentence("sv", logprobs[code]),), code, chances, is_reviewed=True)

    lineup = alone("whisper", answer)
    assert (recognised(lineup, speech(2)).language, len(lineup.main.windows)) == expected
