"""Puts windows' results together: in time order, with speakers, within the token limit."""

import math
import string
from collections.abc import Mapping, Sequence
from dataclasses import replace

from earful.engines import judgements
from earful.pipeline.settling import Settled
from earful.pipeline.windowing import LOUDNESS_STEP_SAMPLES, Piece
from earful.text import spaced
from earful.transcript import Segment, Transcript, text_of
from earful.window import SAMPLE_RATE, Window, WindowResult

_CONTEXT_SEGMENTS = 50  # more than any prompt has room for
_LOUDER_BY = 1.1


def is_convincing(window: Window, result: WindowResult) -> bool:
    """Whether the detected language can be trusted."""
    probability = result.language_probabilities.get(result.language or "", 1)
    return judgements.fixes_language(window.speech_s(), probability)


class Assembly:
    """Follows one recording, or one live turn."""

    def __init__(self, request: Settled) -> None:
        self._options = options = request.options
        self._warnings = request.warnings
        self._held: list[Segment] = []  # another channel may still have something earlier
        self._tokens_left = options.max_tokens or math.inf
        self._likeliest_language: str | None = None
        self.segments: list[Segment] = []
        self.fixed_language = options.language
        self.language_probabilities: Mapping[str, float] = {}
        self.truncated = False

    @property
    def language(self) -> str | None:
        return self.fixed_language or self._likeliest_language

    def informed(self, window: Window, likely_language: str | None = None) -> Window:
        """The window with what earlier ones have taught: the language, and the text before it.

        `likely_language` is used as long as this recording has fixed none of its own.
        """
        options = self._options
        fixed = options.language if options.multilingual else self.fixed_language
        context = self._context(window.channel) if options.max_context else ""
        return replace(window, options=options, language=fixed or likely_language, context=context)

    def transcript(self, duration_s: float, audio_warnings: Sequence[str] = ()) -> Transcript:
        warnings = [*self._warnings, *audio_warnings]
        if self.truncated:
            warnings.append(f"the text was cut at {self._options.max_tokens} tokens (max_tokens)")
        return Transcript(
            tuple(self.segments),
            duration_s,
            self.language,
            self.language_probabilities,
            tuple(warnings),
            self.truncated,
        )

    def _context(self, channel: int) -> str:
        recent = [*self.segments[-_CONTEXT_SEGMENTS:], *self._held]
        if self._options.split_channels:
            recent = [each for each in recent if each.speaker == string.ascii_uppercase[channel]]
        return text_of(recent)

    def add(self, piece: Piece, result: WindowResult) -> list[Segment]:
        """Returns the segments that are now final."""
        self._note_language(piece, result)
        self._held += [replace(s, speaker=self._speaker(s, piece)) for s in result.segments]
        return self.release(piece.horizon_s if self._options.split_channels else math.inf)

    def release(self, horizon_s: float = math.inf) -> list[Segment]:
        self._held.sort(key=lambda segment: segment.start)
        first = len(self.segments)
        while self._held and self._held[0].start <= horizon_s and not self.truncated:
            segment = self._within_limit(self._held.pop(0))
            if segment.text.strip():
                self.segments.append(_spaced(segment))
        return self.segments[first:]

    def _note_language(self, piece: Piece, result: WindowResult) -> None:
        heard = result.segments or self._options.detect_language
        if (
            not heard
            or result.language is None
            or (self.fixed_language and self.language_probabilities)
        ):
            return
        self._likeliest_language = result.language
        self.language_probabilities = result.language_probabilities
        if is_convincing(piece.window, result):
            self.fixed_language = self.fixed_language or result.language

    def _speaker(self, segment: Segment, piece: Piece) -> str | None:
        if self._options.split_channels:
            return string.ascii_uppercase[piece.window.channel]
        if piece.loudness is None:
            return None
        first, last = (
            int((time_s - piece.window.offset_s) * SAMPLE_RATE / LOUDNESS_STEP_SAMPLES)
            for time_s in (segment.start, segment.end)
        )
        totals = piece.loudness[:, first : last + 1].sum(axis=1)
        *_, second, loudest = totals.argsort()
        return (
            string.ascii_uppercase[loudest]
            if totals[loudest] > _LOUDER_BY * totals[second]
            else "?"
        )

    def _within_limit(self, segment: Segment) -> Segment:
        if len(segment.tokens) > self._tokens_left:
            self.truncated = True
            tokens = segment.tokens[: int(self._tokens_left)]
            text = b"".join(token.piece for token in tokens).decode(errors="ignore")
            words, rest = [], text
            for word in segment.words:
                if rest:
                    words.append(replace(word, text=rest[: len(word.text)]))
                    rest = rest[len(word.text) :]
            end = words[-1].end if words else segment.end
            segment = replace(segment, text=text, tokens=tokens, words=tuple(words), end=end)
        self._tokens_left -= len(segment.tokens)
        return segment


def _spaced(segment: Segment) -> Segment:
    """Segments are joined as they are, so each brings its own leading space."""
    words = list(segment.words)
    if words:
        words[0] = replace(words[0], text=spaced(words[0].text))
        words[-1] = replace(words[-1], text=words[-1].text.rstrip())
    return replace(segment, text=spaced(segment.text.rstrip()), words=tuple(words))
