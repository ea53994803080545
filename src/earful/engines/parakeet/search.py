"""Finds a window's tokens: greedily, except that it also follows tokens that spell a keyword.

Greedy search cannot take a token back, so a bonus for the first half of a keyword would leave
mangled words behind. Here a keyword gets a hypothesis of its own, beside the greedy one. It wins
only if it is completed, and is then less unlikely than its bonus.
"""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from earful.engines.parakeet.keywords import Matches, keywords_of, promised
from earful.engines.parakeet.letters import may_take_sigma
from earful.engines.parakeet.transducer import first_states
from earful.errors import EngineError
from earful.kernels.interface import Start, Steps
from earful.models.parakeet.checkpoint import Checkpoint
from earful.request.options import Options
from earful.window import Floats

_MAX_HYPOTHESES = 6
_MAX_RIVAL_TOKENS = 48  # looked at in one step, from the likeliest down
_RIVAL_MARGIN = 10.0  # how far a rival token's logit may be below the best
# How far a hypothesis may trail the best. One that is inside a keyword may still catch up.
_SLACK, _SLACK_IN_KEYWORD = 2.0, 6.0
_LOWER_CASE_MARGIN = 3.0  # a name leads its small letter by far more
# Where it leaves out a final sigma that was said, the model still gives it several percent.
_SIGMA_BONUS = 3.2
_TOKENS_TO_MERGE = 2  # hypotheses that end in as many same tokens will go on alike


class Emission(NamedTuple):
    token: int
    frame: int
    duration: int  # in frames
    logprob: float


class _Hypothesis(NamedTuple):
    frame: int
    emissions: tuple[Emission, ...]
    score: float  # the log-probability, and the bonuses that it has earned
    matches: Matches
    states: Floats  # the predictor's, from before its last token
    token: int
    tokens_on_frame: int = 0
    foreseen: Steps | None = None  # its next steps, if the model has run ahead


Searching = Generator[list[Start], list[Steps], tuple[Emission, ...]]


class Search:
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self._sizes, self._vocabulary = checkpoint.dimensions, checkpoint.vocabulary
        self._keywords = keywords_of(options.keywords)
        # The model can take a short English phrase for Russian. A named language rules that out.
        named = set(self._vocabulary.languages) & {options.language, *options.languages}
        self._is_banned = np.zeros(len(self._vocabulary.pieces), bool)
        if named:
            self._is_banned[self._vocabulary.foreign_to(named)] = True
        self._lowered_frames: set[int] = set()

    def run(self, frames: Floats) -> Searching:
        """Once the model has given a second word a capital, it goes on in the manner of a title.

        So such a sentence is searched again, with small letters wherever they are nearly as likely.
        """
        found = yield from self._search(frames)
        self._lowered_frames = set(self._frames_in_titles(found))
        if self._lowered_frames:
            again = yield from self._search(frames)
            if self._text_of(again).lower() == self._text_of(found).lower():
                return again
        return found

    def _text_of(self, emissions: Iterable[Emission]) -> str:
        return "".join([self._vocabulary.pieces[each.token] for each in emissions])

    def _frames_in_titles(self, emissions: Sequence[Emission]) -> Iterator[int]:
        start, pieces = 0, self._vocabulary.pieces
        for stop, last in enumerate(emissions, 1):
            if stop == len(emissions) or pieces[last.token] in (".", "?", "!"):
                words = self._text_of(emissions[start:stop]).split()
                if len(words) > 1 and all(word[0].isupper() for word in words):
                    yield from range(emissions[start].frame + 1, last.frame + 1)
                start = stop

    def _search(self, frames: Floats) -> Searching:
        """Only the hypotheses that are furthest behind advance, so that all stay comparable."""
        beam = [_Hypothesis(0, (), 0.0, (), first_states(self._sizes), self._vocabulary.blank)]
        while (frame := min(each.frame for each in beam)) < len(frames):
            due = [each for each in beam if each.frame == frame]
            found: Iterator[Steps] = iter(())
            if unknown := [each for each in due if not each.foreseen]:
                # Beside other hypotheses most soon end, so their later steps would be wasted.
                coming = frames[frame:] if len(beam) == 1 else frames[frame : frame + 1]
                found = iter((yield [Start(coming, each.token, each.states) for each in unknown]))
            grown = [new for old in due for new in self._grown(old, old.foreseen or next(found))]
            beam = _pruned([each for each in beam if each.frame > frame] + grown)
        return max(
            beam, key=lambda each: each.score + self._keywords.earned(each.matches)
        ).emissions

    def _grown(self, old: _Hypothesis, path: Steps) -> Iterable[_Hypothesis]:
        """`path` has its next step, and those that follow if the likeliest tokens are taken."""
        new = None if self._keywords else self._after_plain_steps(old, path)
        return [new] if new else self._after_step(old, path)

    def _after_plain_steps(self, old: _Hypothesis, path: Steps) -> _Hypothesis | None:
        """Takes all steps up to the first at which a rule has a say. With no rival, none scores."""
        frame, last, on_frame = old.frame, old.token, old.tokens_on_frame
        blank, most_on_frame = self._vocabulary.blank, self._sizes.max_tokens_per_frame
        emissions, count, last_step = [], 0, 0
        for token, logprob, duration in path.choices:
            if (
                self._is_banned[token]
                or frame in self._lowered_frames
                or self._takes_sigma(last)
                or on_frame + 1 >= most_on_frame
                or math.isnan(logprob)
            ):
                break
            if token == blank:
                frame, on_frame = frame + (duration or 1), 0
            else:
                emissions.append(Emission(token, frame, duration, min(0.0, logprob)))
                frame, on_frame = frame + duration, 0 if duration else on_frame + 1
                last, last_step = token, count
            count += 1
        if not count:
            return None
        states = path.states[last_step] if emissions else old.states
        said = (*old.emissions, *emissions)
        return _Hypothesis(frame, said, old.score, (), states, last, on_frame, path.after(count))

    def _after_step(self, old: _Hypothesis, path: Steps) -> Iterator[_Hypothesis]:
        (likeliest, logprob, duration), keywords = path.choices[0], self._keywords
        if math.isnan(logprob):
            raise EngineError("the model's output is not a number")
        total = float(path.logits[0, likeliest]) - logprob
        (best, logprob), *rivals = self._choices(old, path.logits[0], total)
        rest = path.after(1) if best == likeliest else None
        if best == self._vocabulary.blank:  # then nothing is boosted, so silence stays silence
            frame, score = old.frame + max(1, duration), old.score + logprob
            yield old._replace(frame=frame, score=score, tokens_on_frame=0, foreseen=rest)
            return
        is_full = old.tokens_on_frame + 1 >= self._sizes.max_tokens_per_frame
        advance = max(duration, int(is_full))
        for token, own_logprob in ((best, logprob), *rivals):
            piece, matches, score = self._vocabulary.pieces[token], old.matches, old.score
            if keywords:
                score += keywords.earned(matches, piece)
                matches = keywords.after(matches, piece)
            if token == best or (matches and piece):
                yield _Hypothesis(
                    old.frame + advance,
                    (*old.emissions, Emission(token, old.frame, duration, own_logprob)),
                    score + own_logprob,
                    matches,
                    path.states[0],
                    token,
                    0 if advance else old.tokens_on_frame + 1,
                    rest if token == best and advance == duration else None,
                )

    def _takes_sigma(self, token: int) -> bool:
        vocabulary = self._vocabulary
        return vocabulary.unknown is not None and may_take_sigma(vocabulary.pieces[token])

    def _choices(self, old: _Hypothesis, logits: Floats, total: float) -> list[tuple[int, float]]:
        """The best token by our own rules and then its rivals, with their log-probabilities.

        `total` is the log of the sum that turns these logits into probabilities.
        """
        vocabulary = self._vocabulary
        logits = np.where(self._is_banned, -np.inf, logits)
        if self._takes_sigma(old.token):
            logits[vocabulary.unknown] += _SIGMA_BONUS
        best = int(logits.argmax())
        if old.frame in self._lowered_frames:
            lower = vocabulary.lower_case.get(best, best)
            best = lower if logits[lower] > logits[best] - _LOWER_CASE_MARGIN else best
        tokens = (best, *self._rivals(logits, best))
        return [(token, min(0.0, float(logits[token]) - total)) for token in tokens]

    def _rivals(self, logits: Floats, best: int) -> list[int]:
        if not self._keywords:
            return []
        near = np.flatnonzero(logits > logits[best] - _RIVAL_MARGIN)
        ranked = near[np.argsort(-logits[near], kind="stable")][:_MAX_RIVAL_TOKENS]
        return [token for token in ranked.tolist() if token != best]


def _pruned(beam: list[_Hypothesis]) -> list[_Hypothesis]:
    """The best one that counts on no keyword always stays, in case the others come to nothing."""
    if len(beam) == 1:
        return beam

    def hope(each: _Hypothesis) -> float:
        return each.score + promised(each.matches)

    leader = max(beam, key=lambda each: each.score)
    kept = {_future_of(leader): leader}
    for each in sorted(beam, key=hope, reverse=True):
        slack = _SLACK_IN_KEYWORD if each.matches else _SLACK
        if hope(each) >= leader.score - slack and len(kept) < _MAX_HYPOTHESES:
            kept.setdefault(_future_of(each), each)
    return list(kept.values())


def _future_of(each: _Hypothesis) -> tuple[object, ...]:
    """Of hypotheses that agree in this, only the best is worth following."""
    return each.frame, each.matches, *(last.token for last in each.emissions[-_TOKENS_TO_MERGE:])
