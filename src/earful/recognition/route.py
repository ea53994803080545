"""A window's way through one model, in the language that fits it best."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from earful.engines import judgements
from earful.pools.base import Pool
from earful.recognition import language
from earful.recognition.attempts import Attempts
from earful.window import Span, Window, WindowResult

Parts = dict[Span, str | None]  # to be recognised one by one, each with the language to expect
_RIVAL_DECODES = 2  # sampling until the text looks likely would let any language win


@dataclass(frozen=True)
class Route:
    attempts: Attempts
    pool: Pool

    async def hear(self, window: Window, may_split: bool) -> WindowResult | Parts:
        """A model decodes a window in one language, and translates or leaves out the rest.

        So a window in which the language changes gives its parts in place of a result.
        """
        result = await self._in_best_language(window)
        options, heard = window.options, result.language
        logprobs = [token.logprob for segment in result.segments for token in segment.tokens]
        is_doubtful = language.has_doubtful_phrase(logprobs)
        is_mixed = language.may_mix_languages(
            result.language_probabilities, options.multilingual, is_doubtful
        )
        if may_split and is_mixed and heard and not options.language:
            return await self.parts_by_language(window, heard) or result
        return result

    async def listen(self, window: Window) -> Mapping[str, float]:
        return await self.attempts.listen(self.pool, window)

    async def parts_by_language(self, window: Window, expected: str) -> Parts:
        """Nothing, unless the language changes at one of the window's pauses."""
        spans = language.between_pauses(window)
        parts: Parts = {}
        for start_s, end_s in spans if len(spans) > 1 else ():
            part = window.part(start_s, end_s)
            chances = await self.listen(part)
            own = judgements.other_language(chances, expected, part.speech_s()) or expected
            if [own] == list(parts.values())[-1:]:
                (start_s, _), _ = parts.popitem()
            parts[start_s, end_s] = own
        return parts if len(parts) > 1 else {}

    async def _in_best_language(self, window: Window) -> WindowResult:
        if window.language not in self.pool.capabilities.languages:
            window = replace(window, language=None)
        result = await self.attempts.decode(self.pool, window)
        rival = language.rival_of(window, result)
        if window.is_guess or self.attempts.is_spent or not rival:
            return result
        code, to_beat = rival
        forced = replace(
            window, language=code, may_change_language=False, max_decodes=_RIVAL_DECODES
        )
        other = await self.attempts.decode(self.pool, forced)
        loops = any(span.reason == judgements.LOOPED for span in other.dropped)
        wins = other.segments and other.segments[0].avg_logprob > to_beat and not loops
        return other if wins else result
