"""Gets all of one window's text from a pool, and accounts for the speech that gives none."""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import replace

from earful.engines import judgements
from earful.pools.base import Account, Pool
from earful.transcript import Skipped
from earful.window import Span, Window, WindowResult

_MAX_LANGUAGE_PARTS = 5
_SHORTEST_LANGUAGE_PART_S = 1.2  # of speech


async def recognise(pool: Pool, window: Window, account: Account) -> WindowResult:
    """The result's times are times in the recording."""
    # Without speech detection, a gap of hours would be decoded window by window. The first window
    # always is, so that `detect_language` gets an answer.
    if window.offset_s > window.options.offset_ms / 1000 and not window.samples.any():
        return WindowResult(language=window.language)
    result = await asyncio.wrap_future(pool.submit(window, account))
    if window.options.detect_language:
        return result
    if spans := await _one_span_per_language(pool, window, account, result):
        result = replace(result, segments=(), skipped=(), missed=spans, cut_short=False)
    return await _completed(pool, window, account, result)


async def _completed(
    pool: Pool, window: Window, account: Account, result: WindowResult
) -> WindowResult:
    """Decodes what the decoder passed over, and lists what is still without text after that."""
    result = _with_next_steps(window, result)
    segments = [segment.shifted(window.offset_s) for segment in result.segments]
    skipped = [span.shifted(window.offset_s) for span in result.skipped]
    for span in result.missed:
        part = replace(window.part(*span), language=result.language)
        first = await asyncio.wrap_future(pool.submit(part, account))
        whole = await _completed(pool, part, account, first)
        result = _informed_by(result, whole)
        segments += whole.segments
        skipped += whole.skipped
        result = replace(result, warnings=result.warnings + whole.warnings)
    segments.sort(key=lambda segment: segment.start)
    return replace(result, segments=tuple(segments), skipped=tuple(skipped), missed=())


def _informed_by(result: WindowResult, part: WindowResult) -> WindowResult:
    """A model that tells the language from its text names none for a window that gave no text."""
    named = result if result.language else part
    return replace(
        result,
        language=named.language,
        language_probabilities=named.language_probabilities,
        is_doubtful=result.is_doubtful or part.is_doubtful,
    )


def _with_next_steps(window: Window, result: WindowResult) -> WindowResult:
    """Each span of the new `missed` is worth a decode. Other speech without text is `skipped`."""
    duration_s = window.duration_s
    missed = [s for s in result.missed if judgements.is_worth_another_try(_length_s(s), duration_s)]
    is_stuck = result.cut_short or len(missed) < len(result.missed)
    if is_stuck and judgements.can_be_halved(duration_s):
        middle_s = _middle_pause_s(window)
        halves = ((0.0, middle_s), (middle_s, duration_s))
        return replace(result, segments=(), skipped=(), missed=halves, cut_short=False)
    skipped = result.skipped
    if is_stuck or not (result.segments or missed or skipped):
        sounded = judgements.sounded_like_speech(window.speech_s(), window.speech_probability)
        if sounded and not skipped:
            skipped = (Skipped(*window.tightened(0.0, duration_s), judgements.NO_TEXT),)
    return replace(result, skipped=skipped, missed=tuple(missed), cut_short=False)


async def _one_span_per_language(
    pool: Pool, window: Window, account: Account, result: WindowResult
) -> tuple[Span, ...]:
    """Nothing, unless the language changes within the window.

    A model decodes a window in one language, and translates or leaves out the rest. So the window
    is split at its pauses, and each part's language is detected.
    """
    options, language = window.options, result.language
    logprobs = [token.logprob for segment in result.segments for token in segment.tokens]
    is_mixed = judgements.may_mix_languages(
        result.language_probabilities,
        options.multilingual,
        judgements.has_doubtful_phrase(logprobs),
    )
    if options.language or language is None or not is_mixed:
        return ()
    parts = _between_pauses(window)
    if len(parts) < 2:
        return ()
    spans: list[Span] = []
    previous = None
    for start_s, end_s in parts:
        part = replace(window.part(start_s, end_s), language=None, language_only=True)
        heard = (await asyncio.wrap_future(pool.submit(part, account))).language_probabilities
        own = judgements.other_language(heard, language, part.speech_s()) or language
        spans.append((spans.pop()[0] if own == previous else start_s, end_s))
        previous = own
    return tuple(spans) if len(spans) > 1 else ()


def _between_pauses(window: Window) -> list[Span]:
    """The window cut at its longest pauses, into parts that are long enough to detect."""

    def parts(cuts_s: Sequence[float]) -> list[Span]:
        return list(itertools.pairwise([0.0, *sorted(cuts_s), window.duration_s]))

    cuts_s: list[float] = []
    for pause in sorted(_pauses(window), key=_length_s, reverse=True):
        tried = parts([*cuts_s, sum(pause) / 2])
        is_too_short = (window.speech_s(*part) < _SHORTEST_LANGUAGE_PART_S for part in tried)
        if len(tried) <= _MAX_LANGUAGE_PARTS and not any(is_too_short):
            cuts_s.append(sum(pause) / 2)
    return parts(cuts_s)


def _middle_pause_s(window: Window) -> float:
    quarter_s = window.duration_s / 4
    middles = (pause for pause in _pauses(window) if quarter_s < sum(pause) / 2 < 3 * quarter_s)
    return sum(max(middles, key=_length_s, default=(0.0, window.duration_s))) / 2


def _pauses(window: Window) -> list[Span]:
    return [(before[1], after[0]) for before, after in itertools.pairwise(window.speech)]


def _length_s(span: Span) -> float:
    return span[1] - span[0]
