"""Greedy, sampled and beam search.

Each is a generator that yields what its rows must be fed and is sent the candidates, so that the
engine can run many searches in one batch.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from earful.engines.whisper.runtime import Candidates, Feed, Runtime
from earful.engines.whisper.search.loops import ends_in_repeats
from earful.engines.whisper.search.rules import Rules

T = TypeVar("T")
Steps = Generator[list[Feed], list[Candidates], T]

_LIKELY_LOGPROB = math.log(0.5)


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...] = ()  # without the end token
    logprobs: tuple[float, ...] = ()
    total_logprob: float = 0.0  # with the end token
    ending: Literal["end", "length", "loop"] | None = None
    forced_count: int = 0  # of the first tokens, which the model did not choose

    @property
    def avg_logprob(self) -> float:
        """Over the tokens that the model chose, and the end token."""
        return self.total_logprob / (max(0, len(self.tokens) - self.forced_count) + 1)

    def first(self, count: int) -> "Hypothesis":
        """What is left when a loop after the first `count` tokens is cut off."""
        kept = self.logprobs[:count]
        return Hypothesis(self.tokens[:count], kept, sum(kept), "loop", self.forced_count)


@dataclass(frozen=True)
class Search:
    rules: Rules
    opening: Sequence[int]  # the prompt and control tokens
    already_fed: int  # of the opening, in the first row
    forced: Hypothesis  # the start of every result
    max_tokens: int

    def sample(
        self, row: int, temperature: float, random: np.random.Generator
    ) -> Steps[Hypothesis]:
        """Greedy at temperature 0."""
        best = self.forced
        while best.ending is None:
            draw = random.random() if temperature else 0.0
            (candidates,) = yield [self._feed(row, best, temperature, draw)]
            token, logprob = candidates.tokens[0], candidates.logprobs[0]
            if self.rules.ends_unpunctuated(best.tokens, token):
                token, logprob = (yield from self._closing_mark(row, best)) or (token, logprob)
            best = self._extended(best, token, logprob)
        return best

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
        live = {rows[0]: self.forced}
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
            housed[row] = child
        return housed

    def _feed(
        self, row: int, so_far: Hypothesis, temperature: float = 0, draw: float = 0, count: int = 1
    ) -> Feed:
        choice = self.rules.choice(so_far.tokens, temperature, draw, count)
        if so_far is self.forced:
            unfed = [*self.opening, *so_far.tokens][self.already_fed :]
            return Feed(row, self.already_fed, unfed, choice)
        return Feed(row, len(self.opening) + len(so_far.tokens) - 1, so_far.tokens[-1:], choice)

    def _extended(self, before: Hypothesis, token: int, logprob: float) -> Hypothesis:
        total = before.total_logprob + logprob
        if token == self.rules.vocabulary.end:
            return replace(before, total_logprob=total, ending="end")
        tokens, logprobs = (*before.tokens, token), (*before.logprobs, logprob)
        longer = Hypothesis(tokens, logprobs, total, None, before.forced_count)
        if ends_in_repeats(tokens):
            return replace(longer, ending="loop")
        return replace(longer, ending="length") if len(tokens) >= self.max_tokens else longer


def best_of(hypotheses: Sequence[Hypothesis]) -> Hypothesis:
    return max(hypotheses, key=lambda found: (found.ending != "loop", found.avg_logprob))
