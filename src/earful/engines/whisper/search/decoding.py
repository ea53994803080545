"""Drives the decoder rows of one window: one decode at a time, and the alignment of its words."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from earful.engines.networks.whisper.features import SECONDS_PER_POSITION
from earful.engines.whisper.runtime import Feed, Runtime
from earful.engines.whisper.search import alignment
from earful.engines.whisper.search.attention import Look, looks_of
from earful.engines.whisper.search.hints import Hints
from earful.engines.whisper.search.hypotheses import Hypothesis, Search, Steps, best_of
from earful.engines.whisper.search.rules import Rules
from earful.models.whisper.checkpoint import Checkpoint
from earful.transcript import Segment
from earful.window import Floats, Window

_LAST_WORD_S = 0.3  # a segment that opens this long before the speech ends has a word to say


@dataclass(frozen=True)
class Plan:
    """How to decode."""

    language: str
    hints: Hints
    temperature: float
    timestamps: bool


class Decoding:
    def __init__(
        self, window: Window, rows: Sequence[int], checkpoint: Checkpoint, runtime: Runtime
    ) -> None:
        self._window = window
        self._options = window.options
        self._rows = rows
        self._runtime = runtime
        self._vocabulary = checkpoint.vocabulary
        self._text_positions = checkpoint.dimensions.text_positions
        # Seeded by the audio, so that a retried or resumed window gives the same text.
        self._random = np.random.default_rng(zlib.crc32(window.samples.tobytes()))
        self._first_fed = self._vocabulary.start

    def first_logprobs(self) -> Steps[dict[int, float]]:
        """Of each control token, as the very first token. No hint biases these."""
        (controls,) = yield [Feed(self._rows[0], 0, [self._vocabulary.start])]
        return dict(zip(controls.tokens, controls.logprobs, strict=True))

    def first_piece(self, language: str) -> Steps[str]:
        """How the text would begin without hints."""
        plan = Plan(language, Hints(), 0.0, timestamps=False)
        search = replace(self._search(plan, self._opening(plan)), max_tokens=1)
        found = yield from search.sample(self._rows[0], 0.0, self._random)
        return self._vocabulary.decode(found.tokens)

    def decode(self, plan: Plan) -> Steps[tuple[Hypothesis, list[Look]]]:
        """The best text, and where the decoder looked at each of its tokens."""
        row, opening = self._rows[0], self._opening(plan)
        is_guess = self._window.is_guess
        sample_count = max(1, self._options.best_of) if plan.temperature and not is_guess else 1
        uses_beams = plan.temperature == 0 and len(self._rows) > 1
        if uses_beams:
            found = yield from self._search(plan, opening).beams(self._rows, self._runtime)
        elif plan.temperature == 0 and self._options.temperature_inc and not is_guess:
            found = yield from self._search(plan, opening).looking_ahead(row)
        else:
            samples = []
            for _ in range(sample_count):
                search = self._search(plan, opening)
                samples.append((yield from search.sample(row, plan.temperature, self._random)))
            found = best_of(samples)
        if not found.tokens:
            return found, []
        # After several hypotheses the row may hold another one, so this one is fed again.
        fed = [*opening, *found.tokens] if uses_beams or sample_count > 1 else []
        first = len(opening) - 1  # the position that predicts a token is the one before it
        scores = yield from self._attention(range(first, first + len(found.tokens)), fed)
        return found, looks_of(scores)

    def with_words(self, timed: list[Segment], language: str, end_s: float) -> Steps[list[Segment]]:
        """Alignment is sharpest on bare text, so the text is fed again without timestamps.

        The text was spoken before `end_s`.
        """
        controls = self._controls(language, timestamps=False)
        text = [token.id for segment in timed for token in segment.tokens]
        fed = [*controls, *text, self._vocabulary.end][: self._text_positions]
        scores = yield from self._attention(range(len(fed)), fed)
        scores = scores[..., : int(end_s / SECONDS_PER_POSITION) + 1]
        starts_s = alignment.token_starts_s(scores, len(controls))
        starts_s += starts_s[-1:] * (len(text) + 1 - len(starts_s))
        worded, first = [], 0
        for segment in timed:
            stop = first + len(segment.tokens)
            worded.append(
                alignment.with_words(segment, starts_s[first : stop + 1], self._window.speech)
            )
            first = stop
        return worded

    def _search(self, plan: Plan, opening: list[int]) -> Search:
        # Without hints, the opening starts with the token that `first_logprobs` has already fed.
        # If that is the whole opening, as for English-only models, it is fed again to get a choice.
        is_shared = opening[0] == self._first_fed == self._vocabulary.start
        already_fed = int(is_shared and len(opening) > 1)
        self._first_fed = opening[0]
        max_tokens = self._text_positions - len(opening)
        speech = self._window.speech
        speaks_until_s = speech[-1][1] - _LAST_WORD_S if speech else 0.0
        non_speech = self._vocabulary.non_speech if self._options.suppress_non_speech else ()
        banned = [token for token in non_speech if token not in plan.hints.symbols]
        rules = Rules(self._vocabulary, plan.timestamps, banned, speaks_until_s)
        return Search(rules, opening, already_fed, max_tokens)

    def _opening(self, plan: Plan) -> list[int]:
        hints = [self._vocabulary.previous, *plan.hints.tokens] if plan.hints.tokens else []
        return hints + self._controls(plan.language, plan.timestamps)

    def _controls(self, language: str, timestamps: bool) -> list[int]:
        vocabulary = self._vocabulary
        controls = [vocabulary.start]
        if vocabulary.multilingual:
            task = vocabulary.translate if self._options.translate else vocabulary.transcribe
            controls += [vocabulary.languages[language], task]
        return controls if timestamps else [*controls, vocabulary.no_timestamps]

    def _attention(self, positions: range, fed: Sequence[int]) -> Steps[Floats]:
        (answer,) = yield [Feed(self._rows[0], 0, fed, attention=positions)]
        assert answer.attention is not None
        return answer.attention
