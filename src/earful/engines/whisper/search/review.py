"""Holds one decode against the audio: which text to believe, and which speech it leaves out."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from earful.engines import judgements
from earful.engines.whisper.search import guards, loops
from earful.engines.whisper.search.attention import Look, advancing, attended_s
from earful.engines.whisper.search.hypotheses import Hypothesis
from earful.engines.whisper.search.segments import read_segments
from earful.models.whisper.vocabulary import Vocabulary
from earful.text.words import compression_ratio, is_unspaced
from earful.transcript import Segment, text_of
from earful.window import Span, Window, spans_within

# Attention peaks just after a word begins. The word's edges are sought this far from the peak.
_WORD_START_S = (-0.25, 0.0)
_WORD_END_S = (0.2, 1.0)


class Believed(NamedTuple):
    segment: Segment
    looks: list[Look]  # for each of its words


@dataclass(frozen=True)
class Review:
    found: Hypothesis  # without what it said in a loop
    believed: list[Believed]
    dropped: list[Span]  # where the other segments were
    end_s: float  # of the audio that `found` accounts for; early if its repeats were cut off
    loops: bool  # it ran on in a loop, and the audio after `end_s` cannot be decoded on its own

    @property
    def segments(self) -> list[Segment]:
        return [each.segment for each in self.believed]

    @property
    def attended_s(self) -> list[float]:
        return [
            time_s
            for segment, looks in self.believed
            for time_s in attended_s(looks, segment.start, segment.end)
        ]

    @property
    def is_invented(self) -> bool:
        return bool(self.dropped) and not self.believed


@dataclass(frozen=True)
class Reviewer:
    window: Window
    vocabulary: Vocabulary
    evidence: guards.WindowEvidence

    def review(self, found: Hypothesis, looks: Sequence[Look], temperature: float) -> Review:
        """`looks` has an entry for each token of `found`."""
        found, end_s, is_loop = self._without_loop(found, looks)
        read = read_segments(found, self.vocabulary, self.window, end_s)
        believed: list[Believed] = []
        dropped = []
        for segment, places in read:
            own = [looks[place] for place in self._word_places(found, places) or places]
            text = self._text_evidence(segment, own, is_loop)
            if len(read) == 1:  # then the end token's doubt is about this segment too
                text = replace(text, avg_logprob=found.avg_logprob)
            if guards.is_invented(self.evidence, text, self.window.options):
                dropped.append((segment.start, segment.end))
            elif believed and self._is_echo(segment, own[-1].time_s, believed[-1]):
                before, looks_before = believed[-1]
                believed[-1] = Believed(replace(before, end=segment.end), looks_before)
            else:
                believed.append(Believed(segment, own))
        if is_loop and not read and not judgements.is_clear(self.evidence.speech_probability):
            dropped.append((0.0, self.window.duration_s))
        return Review(found, self._scored(believed, found, temperature), dropped, end_s, is_loop)

    def unattended(self, review: Review) -> list[Span]:
        return guards.unattended(self.window.speech, review.attended_s, review.end_s)

    def settled(self, review: Review) -> tuple[list[Segment], list[Span]]:
        """The segments to keep, and the spans to decode again on their own."""
        window, gaps = self.window, self.unattended(review)
        kept, missed, covered = [], [], []
        for segment, looks in review.believed:
            times_s = [look.time_s for look in looks]
            # Timestamps can be seconds off, so a segment also covers the words that it attends to.
            heard_s = [times_s[at] for at in advancing(times_s)]
            middle_s = heard_s[1:-1]  # either end may be a stray look at a pause
            span = (min([segment.start, *middle_s]), max([segment.end, *middle_s]))
            covered.append(span)
            inside = spans_within(gaps, *span)
            holes = [gap for gap in inside if guards.is_too_long_to_jump(window.speech_s(*gap))]
            parts = self._parts_around(span, holes)
            if len(parts) > 1 and guards.is_attention_reliable(len(heard_s), len(looks)):
                missed += parts
            else:
                kept.append(segment)
        if not review.is_invented:
            missed += judgements.uncovered(window.speech, covered, review.end_s)
        is_speech = review.believed or guards.sounded_like_speech(self.evidence, window.speech_s())
        if review.end_s < window.duration_s and not review.loops and is_speech:
            missed.append((review.end_s, window.duration_s))
        return kept, missed

    def _parts_around(self, span: Span, holes: Sequence[Span]) -> list[Span]:
        """A segment whose text leaves out some of its speech is decoded again, piece by piece."""
        cuts_s = []
        for start_s, end_s in holes:
            if start_s > span[0]:
                cuts_s.append(self._edge_s(start_s, _WORD_END_S))
            if end_s < span[1]:
                cuts_s.append(self._edge_s(end_s, _WORD_START_S))
        parts = itertools.pairwise([span[0], *cuts_s, span[1]])
        return [part for part in parts if self.window.speech_s(*part)]

    def _text_evidence(
        self, segment: Segment, looks: Sequence[Look], is_loop: bool
    ) -> guards.TextEvidence:
        window = self.window
        # A window that never met the detector has no spans, and counts as speech throughout.
        is_unchecked = not window.speech and window.speech_probability == 1
        speech_s = window.speech_s(segment.start, segment.end)
        return guards.TextEvidence(
            avg_logprob=statistics.fmean(token.logprob for token in segment.tokens),
            first_logprob=segment.tokens[0].logprob,
            token_count=len(segment.tokens),
            speech_s=window.duration_s if is_unchecked else speech_s,
            focus=statistics.median(look.focus for look in looks),
            steps=len(advancing([look.time_s for look in looks])),
            loops=is_loop,
        )

    def _is_echo(self, segment: Segment, last_word_s: float, before: Believed) -> bool:
        advance_s = last_word_s - before.looks[-1].time_s
        return guards.is_echo(segment.text, before.segment.text, advance_s)

    def _scored(
        self, believed: list[Believed], found: Hypothesis, temperature: float
    ) -> list[Believed]:
        """As in OpenAI's replies, each segment has the scores of its whole window."""
        ratio = compression_ratio(text_of(each.segment for each in believed))

        def scored(segment: Segment) -> Segment:
            return replace(
                segment,
                temperature=temperature,
                avg_logprob=found.avg_logprob,
                compression_ratio=ratio,
                no_speech_prob=self.evidence.no_speech_prob,
            )

        return [Believed(scored(segment), looks) for segment, looks in believed]

    def _without_loop(
        self, found: Hypothesis, looks: Sequence[Look]
    ) -> tuple[Hypothesis, float, bool]:
        """What was really heard, the time at which that ends, and `Review.loops`."""
        window, text = self.window, self.vocabulary.decode(found.tokens)
        if found.ending != "loop" and not loops.is_repetitive(text, found.tokens, window.options):
            return found, window.duration_s, False
        places = self._word_places(found, range(len(found.tokens)))
        words = [
            loops.WordToken(found.tokens[at], looks[at].time_s, self._starts_word(found.tokens[at]))
            for at in places
        ]
        cut = loops.where_to_cut(words, found.ending == "end", window.speech_end_s)
        if cut is None:
            return found, window.duration_s, False
        if cut.rest == "decode":
            return found.first(places[cut.kept]), self._edge_s(cut.time_s, _WORD_START_S), False
        heard = found.first(places[cut.kept - 1] + 1 if cut.kept else 0)
        is_complete = cut.rest == "none" and judgements.is_clear(self.evidence.speech_probability)
        return heard, window.duration_s if is_complete else cut.time_s, not is_complete

    def _word_places(self, found: Hypothesis, places: range) -> list[int]:
        """Punctuation and timestamps are not spoken, so their attention tells little."""
        return [at for at in places if self.vocabulary.is_spoken(found.tokens[at])]

    def _starts_word(self, token: int) -> bool:
        first = self.vocabulary.pieces[token].decode(errors="replace")[0]
        return first.isspace() or first.isdigit() or is_unspaced(first)

    def _edge_s(self, peak_s: float, reach_s: Span) -> float:
        return self.window.quietest_s(peak_s + reach_s[0], peak_s + reach_s[1])
