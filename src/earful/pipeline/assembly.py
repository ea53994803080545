"""Puts windows' results together: in time order, with speakers, within the token limit."""

import math
import string
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from earful.pipeline.settling import Settled
from earful.pipeline.windowing import LOUDNESS_STEP_SAMPLES, Piece
from earful.recognition.recognised import Recognised
from earful.recognition.tracker import LanguageTracker
from earful.speakers.words import Labeller
from earful.text.joining import Joiner
from earful.text.replacements import Replacer
from earful.text.seams import joined_at_seam
from earful.text.terms import terms_of
from earful.text.writing import Writer
from earful.transcript import Segment, Skipped, Transcript, clock, text_of
from earful.window import SAMPLE_RATE, Window

_CONTEXT_SEGMENTS = 50  # more than any prompt has room for
_LONGEST_OVERLAP_S = 5.0
_LOUDER_BY = 1.1
_TOUCHING_S = 0.3  # skipped spans this close together are listed as one
_SPANS_IN_WARNING = 5  # the warning also goes in a header, which must stay short


class _Held(NamedTuple):
    segment: Segment
    channel: int
    is_cut_in_speech: bool  # it opens a window, and the window before ended inside speech
    is_open: bool  # the next window overlaps it

    def is_due(self, horizon_s: float) -> bool:
        return self.segment.start <= horizon_s and not self.is_open


class Assembly:
    """Follows one recording, or one live turn."""

    def __init__(
        self,
        request: Settled,
        by_voice: bool = False,
        tracker: LanguageTracker | None = None,
        keeps_words: bool = False,
    ) -> None:
        """With `by_voice`, all text is held until `label_with` has been called."""
        self._request, self._by_voice, self._keeps_words = request, by_voice, keeps_words
        self._labeller: Labeller | None = None
        self._unplaced: list[tuple[Piece, Sequence[Segment]]] = []
        self._options = options = request.options
        self._channel_use = "mixed" if by_voice else request.channel_use
        self._held: list[_Held] = []  # another channel may still have something earlier
        self._tokens_left = options.max_tokens or math.inf
        tidies = request.can.verbatim and not options.verbatim
        # By channel, as are the next two.
        self._joiners: defaultdict[int, Joiner] = defaultdict(lambda: Joiner(uses_capitals=tidies))
        self._recent: defaultdict[int, list[Segment]] = defaultdict(list)
        self._continues: dict[int, bool] = {}
        self._skipped: list[Skipped] = []
        terms = terms_of(options.keywords, options.prompt if request.can.prompt else "")
        replacer = Replacer(options.replacements) if options.replacements else None
        self.writer = Writer(options.language, options.script, tidies, terms, replacer)
        self.tracker = tracker or LanguageTracker(options)
        self.segments: list[Segment] = []
        self.truncated = False

    def informed(self, window: Window) -> Window:
        """The window with what earlier ones have taught: the language, and the text before it."""
        context = text_of(self._recent[window.channel]) if self._options.max_context else ""
        needs_words = window.needs_words or (self._by_voice and self._request.can.word_timestamps)
        window = replace(window, options=self._options, context=context, needs_words=needs_words)
        return self.tracker.informed(window)

    def go_on_from(self, before: Segment, channel: int) -> None:
        """For a live turn, which may carry on the sentence of the turn before."""
        self._joiners[channel].joined(before, is_cut_in_speech=False)

    def transcript(self, duration_s: float, audio_warnings: Sequence[str] = ()) -> Transcript:
        skipped = _merged(self._skipped)
        warnings = [*self._request.warnings, *audio_warnings, *filter(None, [self.tracker.warning])]
        if skipped:
            warnings.append(_skipped_warning(skipped))
        if self.truncated:
            warnings.append(f"the text was cut at {self._options.max_tokens} tokens (max_tokens)")
        return Transcript(
            tuple(self.segments),
            duration_s,
            self.tracker.language,
            self.tracker.probabilities,
            tuple(warnings),
            self.truncated,
            skipped,
            self._labeller.turns() if self._labeller else (),
            self._options.translate,
        )

    def add(self, piece: Piece, heard: Recognised) -> list[Segment]:
        """Returns the segments that are now final."""
        channel = piece.window.channel
        self.tracker.note(piece.window, heard)
        self._skipped += heard.skipped
        self._recent[channel] = [*self._recent[channel], *heard.segments][-_CONTEXT_SEGMENTS:]
        if self._by_voice and not self._labeller:
            self._unplaced.append((piece.without_audio(), heard.segments))
            return []
        return self._place(piece, heard.segments)

    def label_with(self, labeller: Labeller) -> list[Segment]:
        """Returns the segments that are now final."""
        self._labeller, unplaced, self._unplaced = labeller, self._unplaced, []
        return [segment for each in unplaced for segment in self._place(*each)]

    def _place(self, piece: Piece, segments: Sequence[Segment]) -> list[Segment]:
        channel, said = piece.window.channel, self._with_speakers(segments, piece)
        is_cut_in_speech = self._continues.get(channel, False)
        if open_ends := [held for held in self._held if held.channel == channel and held.is_open]:
            self._held = [held for held in self._held if held not in open_ends]
            said = joined_at_seam([held.segment for held in open_ends], said)
            is_cut_in_speech = open_ends[0].is_cut_in_speech
        may_run_on = piece.continues and piece.window.needs_words
        end_s = piece.window.offset_s + piece.window.duration_s
        for index, segment in enumerate(said):
            is_open = may_run_on and segment.end > end_s - _LONGEST_OVERLAP_S
            self._held.append(_Held(segment, channel, is_cut_in_speech and not index, is_open))
        self._continues[channel] = piece.continues
        is_parallel = self._channel_use in ("tracks", "apart")
        return self._release(piece.horizon_s if is_parallel else math.inf)

    def finish(self) -> list[Segment]:
        """Returns the segments that were still held."""
        self._held = [held._replace(is_open=False) for held in self._held]
        return self._release(math.inf)

    def _release(self, horizon_s: float) -> list[Segment]:
        self._held.sort(key=lambda held: held.segment.start)
        spoken = []
        while self._held and self._held[0].is_due(horizon_s) and not self.truncated:
            segment, channel, is_cut_in_speech, _ = self._held.pop(0)
            if (segment := self._within_limit(segment)).text.strip():
                spoken.append(self._joiners[channel].joined(segment, is_cut_in_speech))
        written = self.writer.written(spoken)
        if not (self._options.word_timestamps or self._labeller or self._keeps_words):
            written = [replace(segment, words=()) for segment in written]
        self.segments += written
        return written

    def _with_speakers(self, segments: Sequence[Segment], piece: Piece) -> list[Segment]:
        if self._labeller:
            return self._labeller.labelled(segments)
        return [replace(each, speaker=self._channel_letter(each, piece)) for each in segments]

    def _channel_letter(self, segment: Segment, piece: Piece) -> str | None:
        if self._channel_use == "apart":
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
    places = ", ".join(f"{clock(s.start)} to {clock(s.end)} ({s.reason})" for s in shown)
    more = f", and {len(spans) - len(shown)} more" if len(spans) > len(shown) else ""
    return f"sound that may be speech was skipped: {places}{more}"
