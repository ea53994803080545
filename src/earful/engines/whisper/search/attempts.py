"""Decodes one encoded window: its language, attempts until one is sound, then word times."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from earful.engines import judgements
from earful.engines.whisper.runtime import Feed, Runtime
from earful.engines.whisper.search import alignment, guards, segments
from earful.engines.whisper.search.hypotheses import Hypothesis, Search, Steps, best_of
from earful.engines.whisper.search.rules import Rules
from earful.models.whisper.checkpoint import Checkpoint
from earful.transcript import Segment, text_of
from earful.window import Floats, Window, WindowResult

_MAX_FALLBACK_TEMPERATURE = 1.0
_ROOM_FOR_TEXT = 8  # tokens that a forced prefix must leave


@dataclass(frozen=True)
class _Attempt:
    found: Hypothesis
    segments: list[Segment]
    loops: bool


class WindowDecoder:
    def __init__(
        self,
        window: Window,
        rows: Sequence[int],
        checkpoint: Checkpoint,
        runtime: Runtime,
    ) -> None:
        self._window = window
        self._options = window.options
        self._rows = rows
        self._runtime = runtime
        self._vocabulary = checkpoint.vocabulary
        self._text_positions = checkpoint.dimensions.text_positions
        # Seeded by the audio, so that a retried or resumed window gives the same text.
        self._random = np.random.default_rng(zlib.crc32(window.samples.tobytes()))
        self._language = "en"
        self._no_speech_prob = 0.0
        self._top_language_prob = 1.0
        self._first_fed = self._vocabulary.start

    def run(self) -> Steps[WindowResult]:
        probabilities = yield from self._listen()
        if self._options.detect_language:
            return WindowResult(language=self._language, language_probabilities=probabilities)
        attempt = yield from self._in_best_language(probabilities)
        empty = WindowResult(language=self._language, language_probabilities=probabilities)
        if self._is_not_speech(attempt):
            return empty
        kept = attempt.segments
        spans = [(segment.start, segment.end) for segment in kept]
        missed = judgements.uncovered(self._window.speech, spans, self._window.duration_s)
        cut_short = attempt.found.ending == "length" and not missed
        if self._window.prefix:  # which rules out the retry with timestamps
            cut_short = yield from self._is_suspect(attempt)
        if self._options.word_timestamps and kept:
            kept = yield from self._with_words(kept)
        return replace(
            empty,
            segments=tuple(replace(segment, language=self._language) for segment in kept),
            missed=missed,
            cut_short=cut_short,
        )

    def _listen(self) -> Steps[dict[str, float]]:
        """The first token tells the language and whether there is speech. No prompt biases it."""
        vocabulary = self._vocabulary
        (controls,) = yield [Feed(self._rows[0], 0, [vocabulary.start])]
        logprobs = dict(zip(controls.tokens, controls.logprobs, strict=True))
        self._no_speech_prob = math.exp(logprobs[vocabulary.no_speech])
        if not vocabulary.multilingual:
            return {"en": 1.0}
        self._top_language_prob = math.exp(
            max(map(logprobs.__getitem__, vocabulary.languages.values()))
        )
        shortlist = [code for code in self._options.languages if code in vocabulary.languages]
        scores = {
            code: logprobs[vocabulary.languages[code]] for code in shortlist or vocabulary.languages
        }
        likeliest = max(scores, key=scores.__getitem__)
        self._language = self._window.language or likeliest
        weights = {code: math.exp(score - scores[likeliest]) for code, score in scores.items()}
        total = sum(weights.values())
        return {code: weight / total for code, weight in weights.items()}

    def _in_best_language(self, probabilities: dict[str, float]) -> Steps[_Attempt]:
        """When detection is a close call and its text is doubtful, the runner-up gets a try."""
        first, attempt = self._language, (yield from self._best_attempt())
        if self._window.language or len(probabilities) < 2 or self._is_not_speech(attempt):
            return attempt
        rival = max(probabilities.keys() - {first}, key=probabilities.__getitem__)
        to_beat = guards.score_for_rival_to_beat(
            attempt.found.avg_logprob, probabilities[first], probabilities[rival]
        )
        if to_beat is None:
            return attempt
        self._language = rival
        other = yield from self._best_attempt()
        if other.found.avg_logprob > to_beat and not other.loops:
            return other
        self._language = first
        return attempt

    def _best_attempt(self) -> Steps[_Attempt]:
        options = self._options
        can_time = not self._window.prefix
        timestamps = options.wants_times and can_time
        attempts = []
        for temperature in self._temperatures():
            attempt = yield from self._attempt(temperature, timestamps)
            if can_time and not timestamps and (yield from self._is_suspect(attempt)):
                # Timestamps keep the decoder moving, and show what it passes over.
                timestamps = True
                attempt = yield from self._attempt(temperature, timestamps)
            is_sound = not attempt.loops and attempt.found.avg_logprob >= options.logprob_threshold
            if is_sound or self._is_not_speech(attempt):
                return attempt
            attempts.append(attempt)
        return max(attempts, key=lambda tried: (not tried.loops, tried.found.avg_logprob))

    def _temperatures(self) -> Iterator[float]:
        temperature, rise = self._options.temperature, self._options.temperature_inc
        yield temperature
        while rise and (temperature := round(temperature + rise, 6)) <= _MAX_FALLBACK_TEMPERATURE:
            yield temperature

    def _attempt(self, temperature: float, timestamps: bool) -> Steps[_Attempt]:
        options, row = self._options, self._rows[0]
        if temperature == 0 and len(self._rows) > 1:
            found = yield from self._search(timestamps).beams(self._rows, self._runtime)
        else:
            samples = []
            for _ in range(max(1, options.best_of) if temperature else 1):
                search = self._search(timestamps)
                samples.append((yield from search.sample(row, temperature, self._random)))
            found = best_of(samples)
        if not timestamps and (len(self._rows) > 1 or (temperature and options.best_of > 1)):
            # The row may hold another hypothesis, and this one's attention is needed.
            yield [Feed(row, 0, [*self._opening(timestamps), *found.tokens])]
        read = segments.read_segments(found, self._vocabulary, self._window)
        texts = [segment.text for segment in read]
        kept = read[: guards.count_before_repetition(texts, options.compression_ratio_threshold)]
        loops = guards.is_repetitive(text_of(kept), found.tokens, options)
        scored = segments.with_scores(kept, found, temperature, self._no_speech_prob)
        return _Attempt(found, scored, loops or found.ending == "loop")

    def _search(self, timestamps: bool) -> Search:
        opening = self._opening(timestamps)
        # Without a prompt, the token fed to detect the language is the opening's first. If it is
        # the only one, as for English-only models, it is fed again to get a choice.
        is_shared = opening[0] == self._first_fed == self._vocabulary.start
        already_fed = int(is_shared and len(opening) > 1)
        self._first_fed = opening[0]
        max_tokens = self._text_positions - len(opening)
        prefix = self._vocabulary.encode(self._window.prefix)[: max_tokens - _ROOM_FOR_TEXT]
        forced = Hypothesis(tuple(prefix), (0.0,) * len(prefix))
        rules = Rules(self._vocabulary, timestamps, self._options.suppress_non_speech)
        return Search(rules, opening, already_fed, forced, max_tokens)

    def _opening(self, timestamps: bool) -> list[int]:
        """The prompt and keywords come first, and earlier text fills the room that they leave."""
        options, vocabulary = self._options, self._vocabulary
        room = self._text_positions // 2 - 1
        terms = f" {', '.join(options.keywords)}." if options.keywords else ""
        keywords = vocabulary.encode(terms)[:room]
        room -= len(keywords)
        prompt = _last(room, vocabulary.encode(f" {options.prompt.strip()}".rstrip()))
        room -= len(prompt)
        room = room if options.max_context < 0 else min(room, options.max_context)
        before = [*keywords, *prompt, *_last(room, vocabulary.encode(self._window.context))]
        return ([vocabulary.previous, *before] if before else []) + self._controls(timestamps)

    def _controls(self, timestamps: bool) -> list[int]:
        vocabulary = self._vocabulary
        controls = [vocabulary.start]
        if vocabulary.multilingual:
            task = vocabulary.translate if self._options.translate else vocabulary.transcribe
            controls += [vocabulary.languages[self._language], task]
        return controls if timestamps else [*controls, vocabulary.no_timestamps]

    def _is_suspect(self, attempt: _Attempt) -> Steps[bool]:
        if attempt.loops or attempt.found.ending != "end":
            return True
        if self._window.speech_s() < guards.UNATTENDED_SPEECH_S:
            return False
        first = len(self._opening(timestamps=False)) - 1
        scores = yield from self._attention(range(first, first + max(1, len(attempt.found.tokens))))
        attended_s = alignment.attended_times_s(scores)
        return guards.passes_over_speech(self._window.speech, attended_s, self._window.duration_s)

    def _is_not_speech(self, attempt: _Attempt) -> bool:
        hearing = guards.Hearing(
            self._window.speech_probability,
            self._no_speech_prob,
            self._top_language_prob,
            guards.reports_silence(self._no_speech_prob),
        )
        logprobs = [token.logprob for segment in attempt.segments for token in segment.tokens]
        return guards.is_not_speech(
            hearing, attempt.found.avg_logprob, logprobs, attempt.loops, self._options
        )

    def _with_words(self, timed: list[Segment]) -> Steps[list[Segment]]:
        """Alignment is sharpest on bare text, so the text is fed again without timestamps."""
        controls = self._controls(timestamps=False)
        text = [token.id for segment in timed for token in segment.tokens]
        fed = [*controls, *text, self._vocabulary.end][: self._text_positions]
        scores = yield from self._attention(range(len(fed)), fed)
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

    def _attention(self, positions: range, fed: Sequence[int] = ()) -> Steps[Floats]:
        (answer,) = yield [Feed(self._rows[0], 0, fed, attention=positions)]
        assert answer.attention is not None
        return answer.attention


def _last(count: int, tokens: list[int]) -> list[int]:
    return tokens[-count:] if count > 0 else []
