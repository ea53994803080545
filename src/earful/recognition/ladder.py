"""Gets all of one window's words. Files, jobs and live turns all come here.

The ladder's steps are the model and the language (a route), then the parts in which the language
changes or that have no text yet, and last the list of what is still without text.
"""

from dataclasses import replace

from earful.engines.base import Capabilities
from earful.pools.base import Account
from earful.pools.lineup import Lineup
from earful.recognition import accounting
from earful.recognition.attempts import Attempts
from earful.recognition.auto import AutoRoute, needs_whisper
from earful.recognition.recognised import Recognised
from earful.recognition.route import Parts, Route
from earful.request.options import Options
from earful.window import Window, WindowResult


async def recognise(lineup: Lineup, window: Window, account: Account) -> Recognised:
    # Without speech detection, a gap of hours would be decoded window by window. The first window
    # always is, so that `detect_language` gets an answer.
    if window.offset_s > window.options.offset_ms / 1000 and not window.samples.any():
        return Recognised(language=window.language)
    attempts = Attempts(account)
    route = Route(attempts, lineup.main)
    if lineup.fallback and lineup.detector:
        route = AutoRoute(attempts, lineup.fallback, lineup.main, lineup.detector)
    if window.options.detect_language:
        result = await attempts.decode(route.pool, replace(window, language_only=True))
        return Recognised((), result.language, result.language_probabilities)
    return await _climb(route, window)


def capabilities_for(lineup: Lineup, options: Options, language: str | None) -> Capabilities:
    """Of the model that speech in this language is expected to go to."""
    is_foreign = language and language not in lineup.main.capabilities.languages
    falls_back = is_foreign or needs_whisper(options, lineup.main.capabilities.languages)
    return (lineup.fallback if lineup.fallback and falls_back else lineup.main).capabilities


async def _climb(route: Route, window: Window) -> Recognised:
    """A guess gets no more than its first result."""
    if route.attempts.is_spent:
        return Recognised(skipped=(accounting.without_text(window).shifted(window.offset_s),))
    is_final = not window.is_guess
    result = await route.hear(window, may_split=is_final)
    if not isinstance(result, WindowResult):
        return await _with_parts(route, window, Recognised(), result)
    if is_final:
        result = accounting.next_steps(window, result)
    said, given = result.segments, window.options.language
    is_doubtful = any(map(accounting.may_be_nonsense, (said, *([each] for each in said))))
    heard = Recognised(
        tuple(
            replace(s, language=s.language and (given or s.language)).shifted(window.offset_s)
            for s in said
        ),
        result.language,
        result.language_probabilities,
        tuple(span.shifted(window.offset_s) for span in result.dropped),
        is_doubtful and not result.is_reviewed,
    )
    gaps: Parts = dict.fromkeys(result.gaps if is_final else (), result.language)
    return await _with_parts(route, window, heard, gaps)


async def _with_parts(route: Route, window: Window, heard: Recognised, parts: Parts) -> Recognised:
    for span, language in parts.items():
        part = await _climb(route, replace(window.part(*span), language=language))
        named = heard if heard.language_probabilities else part
        heard = Recognised(
            tuple(sorted(heard.segments + part.segments, key=lambda segment: segment.start)),
            named.language or heard.language,
            named.language_probabilities,
            heard.skipped + part.skipped,
            heard.is_doubtful or part.is_doubtful,
        )
    return heard
