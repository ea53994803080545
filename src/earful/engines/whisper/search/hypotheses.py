"""Greedy, sampled and beam search.

Each is a generator that yields what its rows must be fed and is sent the candidates, so that the
engine can run many searches in one batch.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from earful.engines.whisper.runtime import Candidates, Feed, Runtime
from earful.engines.whisper.search.rules import Rules

T = TypeVar("T")
Steps = Generator[list[Feed], list[Candidates], T]


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...] = ()  # without the end token
    logprobs: tuple[float, ...] = ()
    total_logprob: float = 0.0  # with the end token
    ending: Literal["end", "length", "loop"] | None = None

    @property
    def avg_logprob(self) -> float:
        return self.total_logprob / (len(self.tokens) + 1)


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
            best = self._extended(best, candidates.tokens[0], candidates.logprobs[0])
        return best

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
        """A first child stays in its parent's row; the others get a copy in a row left free."""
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
            return Hypothesis(before.tokens, before.logprobs, total, "end")
        tokens, logprobs = (*before.tokens, token), (*before.logprobs, logprob)
        if repeated := self.rules.surplus(tokens):
            kept = logprobs[:-repeated]
            return Hypothesis(tokens[:-repeated], kept, sum(kept), "loop")
        return Hypothesis(
            tokens, logprobs, total, "length" if len(tokens) >= self.max_tokens else None
        )


def best_of(hypotheses: Sequence[Hypothesis]) -> Hypothesis:
    return max(hypotheses, key=lambda found: (found.ending != "loop", found.avg_logprob))
