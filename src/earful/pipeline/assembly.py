"""Puts windows' results together: in time order, with speakers, within the token limit."""

import math
import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from earful.engines import judgements
from earful.pipeline.settling import Settled
from earful.pipeline.spelling import Joiner, segment_in_script, with_replacements
from earful.pipeline.windowing import LOUDNESS_STEP_SAMPLES, Piece
from earful.speakers.words import Labeller
from earful.text.languages import LANGUAGE_NAMES
from earful.text.replacements import Replacer
from earful.transcript import Segment, Skipped, Transcript, text_of
from earful.window import SAMPLE_RATE, Window, WindowResult

_CONTEXT_SEGMENTS = 50  # more than any prompt has room for
_LOUDER_BY = 1.1
_TOUCHING_S = 0.3  # skipped spans this close together are listed as one
_SPANS_IN_WARNING = 5  # the warning also goes in a header, which must stay short


def is_convincing(window: Window, result: WindowResult) -> bool:
    """Whether the detected language can be trusted."""
    probability = result.language_probabilities.get(result.language or "", 1)
    return judgements.fixes_language(window.speech_s(), probability)


class _Held(NamedTuple):
    segment: Segment
    channel: int
    is_cut_in_speech: bool  # it opens a window, and the window before ended inside speech


class Assembly:
    """Follows one recording, or one live turn."""

    def __init__(self, request: Settled, labeller: Labeller | None = None) -> None:
        self._labeller = labeller
        self._options = options = request.options
        self._warnings = request.warnings
        self._replacer = Replacer(options.replacements) if options.replacements else None
        self._held: list[_Held] = []  # another channel may still have something earlier
        self._tokens_left = options.max_tokens or math.inf
        self._joiners: defaultdict[int, Joiner] = defaultdict(Joiner)  # by channel, as are the next
        self._recent: defaultdict[int, list[Segment]] = defaultdict(list)
        self._continues: dict[int, bool] = {}
        self._skipped: list[Skipped] = []
        self._likeliest_language: str | None = None
        self._characters: Counter[str] = Counter()  # by language, as is the next
        self._probabilities: dict[str, Mapping[str, float]] = {}
        self._language_warning: str | None = None
        self.segments: list[Segment] = []
        self.fixed_language = options.language  # that later windows are expected to be in
        self.truncated = False

    @property
    def language(self) -> str | None:
        """The given one, or else the one that most of the text is in."""
        most = max(self._characters, key=self._characters.__getitem__, default=None)
        return self._options.language or most or self.fixed_language or self._likeliest_language

    @property
    def language_probabilities(self) -> Mapping[str, float]:
        """Of the first clear speech in that language."""
        first = next(iter(self._probabilities.values()), {})
        return self._probabilities.get(self.language or "", first)

    def informed(self, window: Window, likely_language: str | None = None) -> Window:
        """The window with what earlier ones have taught: the language, and the text before it.

        `likely_language` is used as long as this recording has fixed none of its own.
        """
        options = self._options
        fixed = options.language if options.multilingual else self.fixed_language
        context = text_of(self._recent[window.channel]) if options.max_context else ""
        return replace(window, options=options, language=fixed or likely_language, context=context)

    def transcript(self, duration_s: float, audio_warnings: Sequence[str] = ()) -> Transcript:
        skipped = _merged(self._skipped)
        warnings = [*self._warnings, *audio_warnings]
        if self._language_warning:
            warnings.append(self._language_warning)
        if skipped:
            warnings.append(_skipped_warning(skipped))
        if self.truncated:
            warnings.append(f"the text was cut at {self._options.max_tokens} tokens (max_tokens)")
        return Transcript(
            tuple(self.segments),
            duration_s,
            self.language,
            self.language_probabilities,
            tuple(warnings),
            self.truncated,
            skipped,
            self._labeller.turns() if self._labeller else (),
            self._options.translate,
        )

    def add(self, piece: Piece, result: WindowResult) -> list[Segment]:
        """Returns the segments that are now final."""
        channel = piece.window.channel
        self._note_language(piece.window, result)
        self._skipped += result.skipped
        self._warnings = tuple(dict.fromkeys([*self._warnings, *result.warnings]))
        self._recent[channel] = [*self._recent[channel], *result.segments][-_CONTEXT_SEGMENTS:]
        for index, spoken in enumerate(self._with_speakers(result.segments, piece)):
            is_cut_in_speech = index == 0 and self._continues.get(channel, False)
            self._held.append(_Held(spoken, channel, is_cut_in_speech))
        self._continues[channel] = piece.continues
        return self.release(piece.horizon_s if self._options.has_parallel_windows else math.inf)

    def release(self, horizon_s: float = math.inf) -> list[Segment]:
        self._held.sort(key=lambda held: held.segment.start)
        first = len(self.segments)
        while self._held and self._held[0].segment.start <= horizon_s and not self.truncated:
            segment, channel, is_cut_in_speech = self._held.pop(0)
            segment = segment_in_script(self._within_limit(segment), self._options)
            if segment.text.strip():
                self.segments.append(self._joiners[channel].joined(segment, is_cut_in_speech))
        if self._replacer:
            self.segments[first:] = with_replacements(self.segments[first:], self._replacer)
        return self.segments[first:]

    def _note_language(self, window: Window, result: WindowResult) -> None:
        language, probabilities = result.language, result.language_probabilities
        if language is None or not result.segments:
            return
        for segment in result.segments:
            self._characters[segment.language or language] += len(segment.text.encode())
        if not self.fixed_language or language not in self._probabilities:
            self._likeliest_language = language
            self._probabilities[language] = probabilities
        if is_convincing(window, result):
            self.fixed_language = self.fixed_language or language
        if result.is_doubtful and not self._language_warning:
            self._language_warning = (
                f"the text at {_clock(window.offset_s)} may be nonsense: the speech is unclear, "
                "or in a language that this model does not know"
            )
        given = self._options.language
        heard = given and judgements.contradicts(probabilities, given, window.speech_s())
        if heard and not self._language_warning:
            self._language_warning = (
                f"language is '{given}', but the speech at {_clock(window.offset_s)} sounds like "
                f"{LANGUAGE_NAMES[heard].title()}; leave language out to have it detected"
            )

    def _with_speakers(self, segments: Sequence[Segment], piece: Piece) -> list[Segment]:
        if self._labeller:
            return self._labeller.labelled(segments)
        return [replace(each, speaker=self._channel_letter(each, piece)) for each in segments]

    def _channel_letter(self, segment: Segment, piece: Piece) -> str | None:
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


def _merged(spans: Iterable[Skipped]) -> tuple[Skipped, ...]:
    merged: list[Skipped] = []
    for span in sorted(spans, key=lambda span: span.start):
        touches = merged and span.start - merged[-1].end < _TOUCHING_S
        if touches and merged[-1].reason == span.reason:
            merged[-1] = replace(merged[-1], end=max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return tuple(merged)


def _skipped_warning(spans: Sequence[Skipped]) -> str:
    shown = spans[:_SPANS_IN_WARNING]
    places = ", ".join(f"{_clock(s.start)} to {_clock(s.end)} ({s.reason})" for s in shown)
    more = f", and {len(spans) - len(shown)} more" if len(spans) > len(shown) else ""
    return f"sound that may be speech was skipped: {places}{more}"


def _clock(time_s: float) -> str:
    """As in 0:07.5 and 1:02:07.5."""
    minutes, tenths = divmod(round(time_s * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else str(minutes)) + f":{tenths / 10:04.1f}"
