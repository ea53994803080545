"""Lets a window be heard together with the speech just before it.

Live turns end at short pauses, often in mid-sentence, and a fragment alone is misheard more often.
"""

import itertools
from dataclasses import replace

import numpy as np

from earful.transcript import Token, text_of
from earful.window import Span, Window, WindowResult

_REACH_S = 10.0  # with the longest live window, that fills Whisper's 30 s
_CLOSING_MARKS = ".,;:?!。，、？！"


class LeadIn:
    def __init__(self) -> None:
        self._recent: list[tuple[Window, WindowResult]] = []

    def remember(self, window: Window, result: WindowResult) -> None:
        self._recent = [*self._before(window), (window, result)] if result.segments else []

    def forget(self) -> None:
        self._recent = []

    def joined_to(self, window: Window) -> Window | None:
        """With the earlier audio in front, and its text as a forced prefix."""
        before = self._before(window)
        if not before or any(result.language != window.language for _, result in before):
            return None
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

    def _before(self, window: Window) -> list[tuple[Window, WindowResult]]:
        return [pair for pair in self._recent if window.offset_s - pair[0].offset_s <= _REACH_S]


def own_part(result: WindowResult, prefix: str, window: Window) -> WindowResult | None:
    """`window`'s share of a joined result; None if it should rather be decoded alone."""
    if result.cut_short or len(result.segments) != 1:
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
