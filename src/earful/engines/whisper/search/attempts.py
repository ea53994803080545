"""Decodes one encoded window, and again while the guards object and its budget lasts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from earful.engines import judgements
from earful.engines.whisper.runtime import Runtime
from earful.engines.whisper.search import guards, misleading
from earful.engines.whisper.search.decoding import Decoding, Plan
from earful.engines.whisper.search.hints import hints_for
from earful.engines.whisper.search.hypotheses import Steps
from earful.engines.whisper.search.review import Review, Reviewer
from earful.models.whisper.checkpoint import Checkpoint
from earful.transcript import Skipped, text_of
from earful.window import Span, Window, WindowResult, spans_within

_MAX_FALLBACK_TEMPERATURE = 1.0
_OPENING_TOKENS = 3  # the first token alone may attend to a pause far from its word


@dataclass(frozen=True)
class _Attempt:
    plan: Plan
    review: Review

    @property
    def avg_logprob(self) -> float:
        return self.review.found.avg_logprob


class WindowDecoder:
    def __init__(
        self, window: Window, rows: Sequence[int], checkpoint: Checkpoint, runtime: Runtime
    ) -> None:
        self._window = window
        self._options = window.options
        self._decoding = Decoding(window, rows, checkpoint, runtime)
        self._vocabulary = checkpoint.vocabulary
        self._room_for_hints = checkpoint.dimensions.text_positions // 2 - 1
        self._decodes = 0
        reports_silence = runtime.traits.reports_silence
        self._evidence = guards.WindowEvidence(window.speech_probability, 0.0, 1.0, reports_silence)

    def run(self) -> Steps[WindowResult]:
        probabilities = yield from self._listen()
        language = self._language_for(probabilities)
        if self._window.language_only:
            return WindowResult(language=language, language_probabilities=probabilities)
        attempt = yield from self._best_attempt(language)
        review = attempt.review
        segments, gaps = self._reviewer.settled(review)
        if self._window.times_words and segments:
            segments = yield from self._decoding.with_words(segments, language, review.end_s)
        is_sound = self._is_sound(attempt) and not self._is_suspect(review)
        is_unfinished = review.found.ending == "length" and not (gaps or review.is_invented)
        return WindowResult(
            tuple(replace(segment, language=language) for segment in segments),
            language,
            probabilities,
            tuple(gaps),
            self._dropped(review, gaps),
            "unfinished" if is_unfinished else "complete" if is_sound else "unsound",
            is_reviewed=True,
            decodes=self._decodes,
        )

    def _language_for(self, probabilities: dict[str, float]) -> str:
        window = self._window
        if window.language is None:
            return judgements.likeliest(probabilities)
        other = judgements.other_language(probabilities, window.language, window.speech_s())
        return other if other and window.may_change_language else window.language

    def _listen(self) -> Steps[dict[str, float]]:
        """The first token tells the language, and whether there is speech."""
        vocabulary, options = self._vocabulary, self._options
        logprobs = yield from self._decoding.first_logprobs()
        scores = {code: logprobs[token] for code, token in vocabulary.languages.items()}
        self._evidence = replace(
            self._evidence,
            no_speech_prob=math.exp(logprobs[vocabulary.no_speech]),
            top_language_prob=math.exp(max(scores.values(), default=0.0)),
        )
        if not vocabulary.multilingual:
            return {"en": 1.0}
        shortlist = [code for code in options.languages if code in scores]
        wants_detection = options.multilingual or options.detect_language
        if vocabulary.own_language and not (options.language or shortlist or wants_detection):
            shortlist = [vocabulary.own_language]  # tuning on one language spoils the detection
        scores = {code: scores[code] for code in shortlist or scores}
        best = max(scores.values())
        weights = {code: math.exp(score - best) for code, score in scores.items()}
        total = sum(weights.values())
        return {code: weight / total for code, weight in weights.items()}

    def _best_attempt(self, language: str) -> Steps[_Attempt]:
        window, options = self._window, self._options
        hints = hints_for(
            options, window.context, self._vocabulary, self._room_for_hints, window.favoured
        )
        plan = Plan(language, hints, options.temperature, options.segment_timestamps)
        attempts: list[_Attempt] = []
        for temperature in self._temperatures():
            attempt = yield from self._attempt(replace(plan, temperature=temperature))
            if not attempts:
                attempt = yield from self._unless_misled(attempt)
            plan = attempt.plan
            may_time = self._may_retry and not plan.timestamps
            if may_time and self._is_suspect(attempt.review):
                # Timestamps keep the decoder moving, and show what it passes over.
                plan = replace(plan, timestamps=True)
                attempt = yield from self._attempt(plan)
            if self._is_sound(attempt) or (attempt.review.is_invented and not attempts):
                return attempt
            attempts.append(attempt)
            if not self._may_retry:
                break
        return max(
            attempts, key=lambda a: (bool(a.review.segments), not a.review.loops, a.avg_logprob)
        )

    @property
    def _may_retry(self) -> bool:
        return self._decodes < self._window.max_decodes

    def _temperatures(self) -> Iterator[float]:
        temperature, rise = self._options.temperature, self._options.temperature_inc
        yield temperature
        rise = 0.0 if self._window.is_guess else rise
        while rise and (temperature := round(temperature + rise, 6)) <= _MAX_FALLBACK_TEMPERATURE:
            yield temperature

    def _attempt(self, plan: Plan) -> Steps[_Attempt]:
        self._decodes += 1
        found, looks = yield from self._decoding.decode(plan)
        return _Attempt(plan, self._reviewer.review(found, looks, plan.temperature))

    def _unless_misled(self, attempt: _Attempt) -> Steps[_Attempt]:
        """The same attempt, or one with fewer hints if those cost words or changed the language."""
        plan = attempt.plan
        is_speech = guards.sounded_like_speech(self._evidence, self._window.speech_s())
        if not plan.hints.tokens or not (is_speech or attempt.review.segments):
            return attempt
        piece = yield from self._decoding.first_piece(plan.language)
        wanted = "en" if self._options.translate else plan.language
        hinting = misleading.Hinting(self._vocabulary.decode(plan.hints.tokens), piece, wanted)
        for hints in plan.hints.weaker():
            hinted = self._wording(attempt)
            if not (self._may_retry and misleading.is_suspected(hinted, hinting)):
                break
            other = yield from self._attempt(replace(plan, hints=hints))
            if misleading.is_confirmed(hinted, self._wording(other), hinting):
                attempt = other
        return attempt

    def _wording(self, attempt: _Attempt) -> misleading.Wording:
        window, review = self._window, attempt.review
        opening = [look.time_s for each in review.believed[:1] for look in each.looks]
        first_word_s = min(opening[:_OPENING_TOKENS], default=window.duration_s)
        later = spans_within(self._reviewer.unattended(review), first_word_s, window.duration_s)
        passed_over_s = sum(window.speech_s(*span) for span in [(0.0, first_word_s), *later])
        return misleading.Wording(text_of(review.segments), attempt.avg_logprob, passed_over_s)

    @property
    def _reviewer(self) -> Reviewer:
        return Reviewer(self._window, self._vocabulary, self._evidence)

    def _is_suspect(self, review: Review) -> bool:
        is_unfinished = review.loops or review.found.ending == "length"
        return is_unfinished or bool(self._reviewer.unattended(review))

    def _is_sound(self, attempt: _Attempt) -> bool:
        is_likely = attempt.avg_logprob >= self._options.logprob_threshold
        return is_likely and not attempt.review.loops and not attempt.review.is_invented

    def _dropped(self, review: Review, gaps: Sequence[Span]) -> tuple[Skipped, ...]:
        """What the guards dropped, apart from what lies in a gap, which can be decoded again."""
        window = self._window
        dropped = review.dropped
        if review.is_invented:
            whole = (0.0, gaps[0][0] if gaps else window.duration_s)
            dropped = [window.tightened(*whole) if self._options.vad else whole]
        skipped = [
            Skipped(*span, judgements.UNCLEAR)
            for span in dropped
            if self._is_worth_listing(span) and not spans_within(gaps, *span)
        ]
        if review.loops and not review.is_invented:
            end_s = window.speech_end_s if window.speech_end_s > review.end_s else window.duration_s
            skipped.append(Skipped(review.end_s, end_s, judgements.LOOPED))
        return tuple(skipped)

    def _is_worth_listing(self, span: Span) -> bool:
        is_speech = guards.sounded_like_speech(self._evidence, self._window.speech_s(*span))
        return is_speech or judgements.is_always_listed(self._options.vad, self._window.peak(*span))
