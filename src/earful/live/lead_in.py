"""Lets a window be heard together with the speech just before it.

Live turns end at short pauses, often in mid-sentence, and a fragment alone is misheard more often.
"""

import itertools
from dataclasses import replace

import numpy as np

from earful.engines import judgements
from earful.recognition.recognised import Recognised
from earful.transcript import Token, text_of
from earful.window import SAMPLE_RATE, Span, Window

_REACH_S = 10.0  # this and the longest live window together fill Whisper's 30 s
_TOUCHING_S = 0.001
_CLOSING_MARKS = ".,;:?!。，、？！"


class LeadIn:
    def __init__(self) -> None:
        self._recent: list[tuple[Window, Recognised]] = []
        self._wordless: Window | None = None  # the last window, if it gave no text

    def remember(self, window: Window, result: Recognised) -> None:
        self._recent = [*self._before(window), (window, result)] if result.segments else []
        self._wordless = None if result.segments else window

    def forget(self) -> None:
        self._recent, self._wordless = [], None

    def padded(self, window: Window) -> Window:
        """The window with its full padding, if a false turn just before it used that up.

        A breath can open a turn, which then ends on the first sound of the real speech.
        """
        before = self._wordless
        if not before or abs(before.offset_s + before.duration_s - window.offset_s) > _TOUCHING_S:
            return window
        first_speech_s = window.speech[0][0] if window.speech else 0.0
        lacking_s = min(window.options.vad_speech_pad_ms / 1000, _REACH_S) - first_speech_s
        count = min(len(before.samples), round(lacking_s * SAMPLE_RATE))
        if count <= 0:
            return window
        added_s, added = count / SAMPLE_RATE, before.samples[-count:] * (window.gain / before.gain)
        return replace(
            window,
            samples=np.concatenate([added, window.samples]),
            offset_s=window.offset_s - added_s,
            speech=tuple((start + added_s, end + added_s) for start, end in window.speech),
        )

    def joined_to(self, window: Window) -> Window | None:
        """With the earlier audio in front, and its text as a forced prefix."""
        before = self._before(window)
        if not before or any(result.language != window.language for _, result in before):
            return None
        if not judgements.is_clear(window.speech_probability):
            return None  # the earlier speech would hide from the guards that this may be none
        parts = [*(earlier for earlier, _ in before), window]
        starts_s = itertools.accumulate((part.duration_s for part in parts), initial=0.0)
        speech: list[Span] = [
            (start_s + first, start_s + last)
            for part, start_s in zip(parts, starts_s, strict=False)
            for first, last in part.speech
        ]
        text = "".join(text_of(result.segments) for _, result in before)
        return replace(
            window,
            samples=np.concatenate([part.samples for part in parts]),
            speech=tuple(speech),
            prefix=text.rstrip(".。"),  # Whisper ends every fragment with a full stop
        )

    def _before(self, window: Window) -> list[tuple[Window, Recognised]]:
        return [pair for pair in self._recent if window.offset_s - pair[0].offset_s <= _REACH_S]


def own_part(result: Recognised, prefix: str, window: Window) -> Recognised | None:
    """`window`'s share of a joined result; None if it should rather be decoded alone."""
    if len(result.segments) != 1:
        return None
    (segment,) = result.segments
    tokens, unmatched = list(segment.tokens), prefix.encode()
    while tokens and unmatched and unmatched.startswith(tokens[0].piece):
        unmatched = unmatched.removeprefix(tokens.pop(0).piece)
    own = tuple(itertools.dropwhile(_closes_a_phrase, tokens))
    text = b"".join(token.piece for token in own).decode(errors="ignore")
    if unmatched or not text.strip():
        return None
    start_s, end_s = window.tightened(0.0, window.duration_s)
    segment = replace(segment, text=text, tokens=own, start=start_s, end=end_s)
    return replace(result, segments=(segment.shifted(window.offset_s),))


def _closes_a_phrase(token: Token) -> bool:
    return not token.piece.decode(errors="replace").strip(_CLOSING_MARKS)
