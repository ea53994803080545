"""Gets all of one window's text from a pool, including what the decoder first passes over."""

import asyncio
from dataclasses import replace

from earful.engines import judgements
from earful.pools.base import Account, Pool
from earful.window import Span, Window, WindowResult


async def recognise(pool: Pool, window: Window, account: Account) -> WindowResult:
    """The result's times are times in the recording."""
    result = await asyncio.wrap_future(pool.submit(window, account))
    segments, missed = result.segments, result.missed
    if result.cut_short and judgements.can_be_halved(window.duration_s):
        middle_s = _middle_pause_s(window)
        segments, missed = (), ((0.0, middle_s), (middle_s, window.duration_s))
    found = [segment.shifted(window.offset_s) for segment in segments]
    for span in missed:
        if judgements.is_worth_another_try(_length_s(span), window.duration_s):
            rest = replace(window.part(*span), language=result.language)
            found += (await recognise(pool, rest, account)).segments
    found.sort(key=lambda segment: segment.start)
    return replace(result, segments=tuple(found), missed=(), cut_short=False)


def _middle_pause_s(window: Window) -> float:
    pauses = zip(window.speech, window.speech[1:], strict=False)
    candidates = [(before[1], after[0]) for before, after in pauses]
    quarter_s = window.duration_s / 4
    central = [span for span in candidates if quarter_s < span[0] < 3 * quarter_s]
    start_s, end_s = max(central, key=_length_s, default=(2 * quarter_s, 2 * quarter_s))
    return (start_s + end_s) / 2


def _length_s(span: Span) -> float:
    return span[1] - span[0]
