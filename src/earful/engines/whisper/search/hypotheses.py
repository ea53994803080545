"""Greedy, sampled and beam search.

Each is a generator that yields what its rows must be fed and is sent the candidates, so that the
engine can run many searches in one batch.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

import numpy as np

from earful.engines.judgements import ends_in_repeats
from earful.engines.whisper.runtime import Candidates, Feed, Runtime
from earful.engines.whisper.search.rules import Rules

T = TypeVar("T")
Steps = Generator[list[Feed], list[Candidates], T]

_LIKELY_LOGPROB = math.log(0.5)
_CLOSE_CALL_NATS = 1.0
_LEAST_RIVAL_LOGPROB = math.log(0.05)  # below this the model is only guessing
_TOKENS_AHEAD = 2


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...] = ()  # without the end token
    logprobs: tuple[float, ...] = ()
    total_logprob: float = 0.0  # with the end token
    ending: Literal["end", "length", "loop"] | None = None

    @property
    def length(self) -> int:
        """With the end token."""
        return len(self.tokens) + (self.ending == "end")

    @property
    def avg_logprob(self) -> float:
        """With the end token."""
        return self.total_logprob / (len(self.tokens) + 1)

    def first(self, count: int) -> "Hypothesis":
        """What is left when a loop after the first `count` tokens is cut off."""
        kept = self.logprobs[:count]
        return Hypothesis(self.tokens[:count], kept, sum(kept), "loop")


@dataclass(frozen=True)
class Search:
    rules: Rules
    opening: Sequence[int]  # the prompt and control tokens
    already_fed: int  # of the opening, in the first row
    max_tokens: int
    _fed: dict[int, tuple[int, ...]] = field(default_factory=dict)  # each row's text

    def sample(
        self, row: int, temperature: float, random: np.random.Generator
    ) -> Steps[Hypothesis]:
        """Greedy at temperature 0."""
        best = Hypothesis()
        while best.ending is None:
            draw = random.random() if temperature else 0.0
            best, _ = yield from self._step(row, best, temperature, draw)
        return best

    def looking_ahead(self, row: int) -> Steps[Hypothesis]:
        """Greedy, except at a close call between two words. There, the tokens after them decide.

        This gains about as much as a second beam, but needs no second row, and few more steps.
        """
        best = Hypothesis()
        rivals: list[Hypothesis] = []
        while best.ending is None:
            best, runner_up = yield from self._step(row, best, count=2)
            rivals += [runner_up] if runner_up else []
            while rivals and (best.ending or best.length >= rivals[0].length + _TOKENS_AHEAD):
                if winner := (yield from self._overtaking(row, rivals.pop(0), best)):
                    best, rivals = winner, []
        if self._fed_count(row, best) < len(best.tokens) - 1:
            yield [self._feed(row, best)]  # attention is read from the row, which holds a rival
        return best

    def _overtaking(
        self, row: int, rival: Hypothesis, best: Hypothesis
    ) -> Steps[Hypothesis | None]:
        """The rival, if it is still the likelier when it has caught up with `best`."""
        while rival.total_logprob > best.total_logprob:
            if rival.ending and not best.ending:
                break  # stopping early is cheap, and would lose words
            if rival.ending or rival.length >= best.length:
                return rival
            rival, _ = yield from self._step(row, rival)
        return None

    def _step(
        self, row: int, so_far: Hypothesis, temperature: float = 0, draw: float = 0, count: int = 1
    ) -> Steps[tuple[Hypothesis, Hypothesis | None]]:
        """The text with its next token; and with the runner-up instead, if it was a close call."""
        (candidates,) = yield [self._feed(row, so_far, temperature, draw, count)]
        (token, logprob), *others = zip(candidates.tokens, candidates.logprobs, strict=True)
        if self.rules.ends_unpunctuated(so_far.tokens, token):
            token, logprob = (yield from self._closing_mark(row, so_far)) or (token, logprob)
        close = (
            self._extended(so_far, other, other_logprob)
            for other, other_logprob in others
            if other_logprob > max(logprob - _CLOSE_CALL_NATS, _LEAST_RIVAL_LOGPROB)
            and self.rules.vocabulary.are_said_differently(token, other)
        )
        return self._extended(so_far, token, logprob), next(close, None)

    def _closing_mark(self, row: int, so_far: Hypothesis) -> Steps[tuple[int, float] | None]:
        """The punctuation that would most likely come next, if timestamps were not allowed.

        At the end of a sentence, the full stop competes with all timestamps together. When it
        loses once, Whisper copies that style and leaves out the window's other full stops too.
        """
        text_only = replace(self, rules=replace(self.rules, timestamps=False))
        (candidates,) = yield [text_only._feed(row, so_far)]
        token, logprob = candidates.tokens[0], candidates.logprobs[0]
        is_due = self.rules.vocabulary.is_closing_mark(token) and logprob > _LIKELY_LOGPROB
        return (token, logprob) if is_due else None

    def beams(self, rows: Sequence[int], runtime: Runtime) -> Steps[Hypothesis]:
        width = len(rows)
        live = {rows[0]: Hypothesis()}
        ended: list[Hypothesis] = []
        while live and len(ended) < width:
            answers = yield [self._feed(row, beam, count=width + 1) for row, beam in live.items()]
            ranked = sorted(
                (-(beam.total_logprob + logprob), row, token, logprob)
                for (row, beam), candidates in zip(live.items(), answers, strict=True)
                for token, logprob in zip(candidates.tokens, candidates.logprobs, strict=True)
                if math.isfinite(logprob)
            )
            children: list[tuple[int, Hypothesis]] = []
            for _, row, token, logprob in ranked:
                child = self._extended(live[row], token, logprob)
                if child.ending:
                    ended.append(child)
                else:
                    children.append((row, child))
                if len(children) == width:
                    break
            live = self._housed(children, rows, runtime)
        return best_of(ended)

    def _housed(
        self, children: list[tuple[int, Hypothesis]], rows: Sequence[int], runtime: Runtime
    ) -> dict[int, Hypothesis]:
        """Gives each beam a row: its parent's if that is still free, or else a copy of it."""
        free = [row for row in rows if row not in dict(children)]
        housed: dict[int, Hypothesis] = {}
        for parent_row, child in children:
            row = free.pop() if parent_row in housed else parent_row
            if row != parent_row:
                runtime.copy_history(parent_row, row, len(self.opening) + len(child.tokens) - 1)
            housed[row], self._fed[row] = child, child.tokens[:-1]
        return housed

    def _feed(
        self, row: int, so_far: Hypothesis, temperature: float = 0, draw: float = 0, count: int = 1
    ) -> Feed:
        choice = self.rules.choice(so_far.tokens, temperature, draw, count)
        kept = self._fed_count(row, so_far)
        self._fed[row] = so_far.tokens
        if not so_far.tokens:
            return Feed(row, self.already_fed, self.opening[self.already_fed :], choice)
        return Feed(row, len(self.opening) + kept, so_far.tokens[kept:], choice)

    def _fed_count(self, row: int, so_far: Hypothesis) -> int:
        """How many of its tokens the row already holds, not counting the last."""
        fed = self._fed.get(row, ())
        count = max(0, min(len(fed), len(so_far.tokens) - 1))
        while fed[:count] != so_far.tokens[:count]:
            count -= 1
        return count

    def _extended(self, before: Hypothesis, token: int, logprob: float) -> Hypothesis:
        total = before.total_logprob + logprob
        if token == self.rules.vocabulary.end:
            return replace(before, total_logprob=total, ending="end")
        tokens, logprobs = (*before.tokens, token), (*before.logprobs, logprob)
        longer = Hypothesis(tokens, logprobs, total)
        if ends_in_repeats(tokens):
            return replace(longer, ending="loop")
        return replace(longer, ending="length") if len(tokens) >= self.max_tokens else longer


def best_of(hypotheses: Sequence[Hypothesis]) -> Hypothesis:
    return max(hypotheses, key=lambda found: (found.ending != "loop", found.avg_logprob))
