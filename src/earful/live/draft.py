"""The words of the speech that is still open. Each decode hears only its tail, and is joined on.

A draft keeps one segment for each word, so that a word keeps its tokens, language and model.
"""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from earful.audio.vad import FRAME_S
from earful.engines import judgements
from earful.live.frames import Excerpt, Frame, speech_spans
from earful.recognition.recognised import Recognised
from earful.text.seams import meeting_point
from earful.text.sentences import ends_sentence
from earful.text.words import bare, split_words
from earful.transcript import Segment, Word, divided, text_of
from earful.window import Span

_QUIET_FRAMES = 6
_LONG_GAP_S, _PAUSE_WEIGHT = 0.25, 2.0  # a tail's start moves half a second for such a gap
_ASTRIDE_S = 0.4
_LEAD_IN_S, _LEAST_LEAD_IN_S = 3.0, 0.8  # the less, the more of its own words a draft has
_GUESSES_LEAD_IN_S = 1.2  # their words are heard again before they are final
_SHORT_SPEECH_S = 3.0  # less than this is heard together with the speech before it
_WORTH_SKIPPING_S = 0.8  # a tail that would save less is heard from the start
# A tail mishears more than a sentence does. So at a pause, doubtful words get a long run-up.
_SURE_PROBABILITY, _RUN_UP_S = 0.85, 8.0
_LAST_WORDS_S = 1.0  # of a decode. Only the speech after them can settle their doubts.
_CUT_OFF_S = 0.15  # a word that ends this near the end of a decode's audio may be only half there
_EARLIER_LEAD = 0.1  # in probability: an earlier decode heard more of what came before a word


@dataclass(frozen=True)
class LeadIn:
    """The speech just before a draft's. A fragment alone is misheard more often."""

    frames: Sequence[Frame] = ()
    words: Sequence[Segment] = ()

    @property
    def ends_a_sentence(self) -> bool:
        return any(ends_sentence(last.text, "", last.language) for last in self.words[-1:])

    def followed_by(self, frames: Sequence[Frame], words: Sequence[Segment]) -> "LeadIn":
        both, said = [*self.before(frames), *frames], [*self.words, *words]
        kept = _from_word_near(both, said, both[-round(_LEAD_IN_S / FRAME_S) :][0].start_s)
        return LeadIn(kept, [word for word in said if word.end > kept[0].start_s])

    def before(self, frames: Sequence[Frame]) -> list[Frame]:
        """Two turns may share the padding between them."""
        return [frame for frame in self.frames if frame.start_s < frames[0].start_s]


class Draft:
    def __init__(self, lead_in: LeadIn) -> None:
        self.lead_in = lead_in
        self.words: list[Segment] = []
        self.heard = Recognised()  # by the latest decode, but with all that was skipped
        self._heard_until_s = 0.0  # by that decode
        self._checked_until_s = 0.0  # earlier doubts have been heard at a pause

    def frames_to_hear(
        self, frames: Sequence[Frame], own: Excerpt, overlap_s: float, is_guess: bool
    ) -> list[Frame]:
        """From `overlap_s` before the first speech that has no words yet."""
        spans = [(word.start, word.end) for word in self.words if word.end <= frames[-1].end_s]
        holes = judgements.uncovered(speech_spans(frames), spans, frames[-1].end_s)
        known_s = holes[0][0] if holes else spans[-1][1] if spans else 0.0
        doubts_s = (
            word.start
            for word in self.words[:-1]
            if word.start > self._checked_until_s and _sureness([word]) < _SURE_PROBABILITY
        )
        if not is_guess:
            overlap_s = max(overlap_s, known_s - next(doubts_s, math.inf) + _RUN_UP_S)
        known_length_s = sum(frame.start_s < known_s for frame in frames) * FRAME_S
        # Earlier speech would hide from the guards that an unclear sound may be none.
        is_clear = judgements.is_clear(own.window.speech_probability)
        is_short = own.window.speech_s() < _SHORT_SPEECH_S
        is_of_use = not (is_guess and self.lead_in.ends_a_sentence)
        lead_in = self.lead_in.before(frames) if is_clear and is_short and is_of_use else []
        skipped_s = known_length_s - overlap_s
        if skipped_s >= (2 * _LONG_GAP_S if lead_in else _WORTH_SKIPPING_S):
            tail = _from_word_near(frames, self.words, frames[round(skipped_s / FRAME_S)].start_s)
            if tail[0].start_s > frames[0].start_s + _LONG_GAP_S:
                return _after_quiet(tail, frames)
        if not lead_in:
            return list(frames)
        most_s = _GUESSES_LEAD_IN_S if is_guess else _LEAD_IN_S
        count = round(min(most_s, _LEAST_LEAD_IN_S + max(0, -skipped_s)) / FRAME_S)
        lead_in = _from_word_near(lead_in, self.lead_in.words, lead_in[-count:][0].start_s)
        return [*_after_quiet(lead_in, frames), *frames]

    def take(self, heard: Recognised, span: Span, own_from_s: float, is_guess: bool) -> bool:
        """Joins a decode on. False if it has a fault that the draft's own audio may not have."""
        from_s, until_s = span
        new = [word for segment in heard.segments for word in _word_by_word(segment)]
        if from_s < own_from_s:  # the lead-in's words are out already
            if any(min(own_from_s - w.start, w.end - own_from_s) > _ASTRIDE_S for w in new):
                return False  # one word, such as "415-555", stands for speech of both
            new = [word for word in new if (word.start + word.end) / 2 > own_from_s]
        if from_s != own_from_s and (heard.skipped or not new):
            return False
        self.words = _joined(self.words, new, self._heard_until_s) if from_s > own_from_s else new
        self._heard_until_s = until_s
        if not is_guess:
            self._checked_until_s = until_s - _LAST_WORDS_S
        earlier = (span for span in self.heard.skipped if own_from_s < from_s >= span.end)
        self.heard = replace(heard, skipped=(*earlier, *heard.skipped))
        return True


def sentences_of(words: Sequence[Segment]) -> list[Segment]:
    groups: list[list[Segment]] = []
    for before, word in zip([None, *words], words, strict=False):
        if before is None or ends_sentence(before.text, word.text, before.language):
            groups.append([])
        groups[-1].append(word)
    return [
        replace(
            group[0], text=text_of(group), end=group[-1].end,
            tokens=tuple(token for word in group for token in word.tokens),
            words=tuple(word.words[0] for word in group),
            language=statistics.mode(word.language for word in group),
        )
        for group in groups
    ]  # fmt: skip


def _joined(old: list[Segment], new: list[Segment], old_until_s: float) -> list[Segment]:
    """Each word is heard several times. Where two decodes differ, the surer one wins."""
    kept, first = meeting_point(*([word.words[0] for word in side] for side in (old, new)))
    joined, old, new = old[:kept], old[kept:], new[first:]
    old_texts, new_texts = ([bare(word.text) for word in side] for side in (old, new))
    changes = SequenceMatcher(None, old_texts, new_texts).get_opcodes()
    for kind, old_from, old_to, new_from, new_to in changes:
        was, now = old[old_from:old_to], new[new_from:new_to]
        is_rival = kind == "replace" and was[-1].end <= old_until_s - _CUT_OFF_S
        if is_rival and old_to == len(old):  # the new words may go on into new speech
            is_rival = now[-1].end <= was[-1].end + 2 * _CUT_OFF_S
        joined += was if is_rival and _sureness(was) + _EARLIER_LEAD > _sureness(now) else now
    return joined


def _sureness(words: Sequence[Segment]) -> float:
    return min(word.words[0].probability for word in words)


def _word_by_word(segment: Segment) -> list[Segment]:
    words = segment.words or tuple(_estimated_words(segment))
    return divided(replace(segment, words=words), ([word] for word in words))


def _estimated_words(segment: Segment) -> Iterator[Word]:
    """For a model that times no words."""
    texts = split_words(segment.text)
    per_character_s = (segment.end - segment.start) / max(1, len(segment.text))
    edges = itertools.accumulate(map(len, texts), initial=0)
    spans = itertools.pairwise(round(segment.start + edge * per_character_s, 3) for edge in edges)
    return (Word(text, *span, 1.0) for text, span in zip(texts, spans, strict=True))


def _from_word_near(frames: Sequence[Frame], words: Sequence[Segment], at_s: float) -> list[Frame]:
    """The frames from a nearby gap between two words, and best from a long one."""
    first_s, last_s = frames[0].start_s, frames[-1].start_s
    gaps = [(before.end, word.start) for before, word in itertools.pairwise(words)]
    inside = (gap for gap in gaps if first_s < gap[1] < last_s)

    def cost(gap: Span) -> float:
        return abs(gap[1] - at_s) - _PAUSE_WEIGHT * min(gap[1] - gap[0], _LONG_GAP_S)

    end_s, start_s = min([(first_s, first_s), *inside], key=cost)
    from_s = max(start_s - _LONG_GAP_S, (end_s + start_s) / 2)
    return [frame for frame in frames if frame.end_s > from_s]


def _after_quiet(tail: Sequence[Frame], frames: Sequence[Frame]) -> list[Frame]:
    """With a moment of the room's own quiet in front.

    Parakeet often hears nothing at all in a window that opens in mid-speech.
    """
    quiet = [frame for frame in frames if not frame.is_speech][:_QUIET_FRAMES]
    from_s = tail[0].start_s - FRAME_S * len(quiet)
    return [*(each._replace(start_s=from_s + FRAME_S * at) for at, each in enumerate(quiet)), *tail]
