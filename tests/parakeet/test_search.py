"""The search with keywords and a named language, on made-up scores."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful.engines.parakeet.search import Search
from earful.kernels.interface import Steps
from earful.models.parakeet.vocabulary import Vocabulary
from earful.request.options import Options
from harness.models.parakeet_oracle import run_to_end

PIECES = ["", " to", " Cal", " Kal", "ico", "iko", "s", " now", ".", " Bay", " bay", " é", "te"]
PIECES += [" ту", " του", "<|de|>"]
BLANK = PIECES[0]
VOCABULARY = Vocabulary({piece: id_ for id_, piece in enumerate(PIECES)}, len(PIECES), blank=0)
NAME = [{" to": 0}, {" Cal": 0, " Kal": -1}, {"ico": 0, "iko": -1}]


def searched(frames, *keywords, duration=1, asked=None, **options):
    """Each frame lists the logits of its likely pieces, whatever came before."""
    sizes = SimpleNamespace(durations=(duration,), max_tokens_per_frame=3)
    sizes.predictor_layers = sizes.predictor_width = 1
    checkpoint = SimpleNamespace(dimensions=sizes, vocabulary=VOCABULARY)
    logits = np.float32([[frame.get(piece, -30) for piece in PIECES] for frame in frames])

    def steps(rows):
        choices = [(own.argmax(), own.max() - np.logaddexp.reduce(own), duration) for own in rows]
        return Steps(choices, rows, rows)

    def answer(starts):
        (asked if asked is not None else []).extend(starts)
        return [steps(start.frames[:1]) for start in starts]

    emissions = run_to_end(
        Search(checkpoint, Options(keywords=keywords, **options)).run(logits), answer
    )
    return "".join(PIECES[each.token] for each in emissions)


@pytest.mark.parametrize(
    "typed",
    ["Kaliko", "kaliko", "KALIKO", '"Kaliko"', "\ufeffKaliko\u00a0", "to  Kaliko", "Ｋaliko"],
)
@pytest.mark.parametrize("ending", [[], [{".": 0}], [{BLANK: 0}, {" now": 0}]])
def test_a_keyword_wins_over_a_word_that_sounds_like_it(typed, ending):
    rest = "".join(piece for frame in ending for piece in frame)
    assert searched(NAME + ending) == f" to Calico{rest}"
    assert searched(NAME + ending, "Other", typed) == f" to Kaliko{rest}"


def test_accents_match_however_they_are_encoded():
    assert searched([{" to": 0, " é": -0.5}, {"te": 0}], "e\u0301te") == " éte"


@pytest.mark.parametrize(
    ("frames", "keyword", "expected"),
    [
        (NAME, "Kalamazoo", " to Calico"),  # half a keyword leaves no trace
        ([*NAME, {" now": 0}], "Kaliko Bay", " to Calico now"),
        ([*NAME, {"s": 0}], "Kaliko", " to Calicos"),  # it would be only the start of a word
        ([{" Cal": 0, " Kal": -5}, {"ico": 0, "iko": -5}], "Kaliko", " Calico"),  # too unlike
        ([{" to": 0, " Bay": -1}], "Bay", " to"),  # a short word wins only a near tie
        ([{BLANK: 0, " Kal": -0.1}, {BLANK: 0, "iko": -0.1}], "Kaliko", ""),  # silence
    ],
)
def test_a_keyword_that_is_not_spoken_does_not_appear(frames, keyword, expected):
    assert searched(frames, keyword) == expected


def test_a_thousand_keywords_ask_no_more_of_a_model_that_is_sure():
    asked, frames = [], [{" to": 0}, {" Cal": 0}, {"ico": 0}] * 20
    assert searched(frames, *(f"Kal{n}" for n in range(1000)), asked=asked) == " to Calico" * 20
    assert len(asked) == len(frames)


def test_tokens_without_duration_cannot_hold_the_search_on_one_frame():
    assert searched([{" to": 0}, {BLANK: 0}, {"s": 0}], duration=0) == " to to tosss"


def test_a_named_language_keeps_other_alphabets_out():
    frames = [{" ту": 0, " του": -1, " to": -2}]
    assert searched(frames) == searched(frames, languages=["en", "uk"]) == " ту"
    assert (searched(frames, language="el"), searched(frames, language="en")) == (" του", " to")


@given(st.integers(0, 1 << 30), st.integers(1, 9), st.sampled_from([None, "en", "el"]))
def test_steps_taken_in_one_go_give_what_single_steps_give(seed, most_rounds, language):
    """A keyword that no piece begins makes the search weigh every step by itself."""
    names = {piece: id_ for id_, piece in enumerate([*PIECES, "<unk>"])}
    sizes = SimpleNamespace(max_tokens_per_frame=3, predictor_layers=1, predictor_width=1)
    checkpoint = SimpleNamespace(dimensions=sizes, vocabulary=Vocabulary(names, len(names), 0))

    def steps(start):
        """A made-up model whose scores depend on the frame and on all tokens so far."""
        frame, token, states, found = 0, start.token, start.states, []
        while frame < len(start.frames) and len(found) < most_rounds:
            new_states = (states * 31 + token) % 1009
            random = np.random.default_rng([seed, start.frames[frame], int(new_states[0, 0])])
            logits, duration = 2 * random.standard_normal(len(names)), int(random.integers(3))
            best = int(logits.argmax())
            logprob = logits[best] - np.logaddexp.reduce(logits)
            found.append(((best, logprob, duration), logits, new_states))
            frame += duration if best else max(1, duration)
            token, states = (best, new_states) if best else (token, states)
        choices, logits, states = zip(*found, strict=True)
        return Steps(list(choices), np.array(logits), np.array(states))

    def emissions(*keywords):
        search = Search(checkpoint, Options(keywords=keywords, language=language))
        found = run_to_end(search.run(np.arange(30)), lambda starts: list(map(steps, starts)))
        return [each._replace(logprob=round(each.logprob, 6)) for each in found]

    assert emissions() == emissions("qqq")
