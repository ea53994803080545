"""One window's way through the detector, Parakeet and Whisper."""

import asyncio
from dataclasses import dataclass, replace
from typing import NamedTuple

from earful.engines import judgements
from earful.pools.auto import choices
from earful.pools.auto.choices import Heard, Probabilities
from earful.pools.base import Account
from earful.pools.on_demand import OnDemandPool
from earful.window import Priority, Window, WindowResult


class Parts(NamedTuple):
    detector: OnDemandPool
    parakeet: OnDemandPool
    whisper: OnDemandPool


@dataclass(frozen=True)
class Route:
    parts: Parts
    window: Window
    account: Account

    @property
    def _known(self) -> tuple[str, ...]:
        return self.parts.parakeet.capabilities.languages

    @property
    def _is_guess(self) -> bool:
        return self.window.priority == Priority.PARTIAL

    async def result(self) -> WindowResult:
        window, given = self.window, self.window.options.language
        if choices.needs_whisper(window.options, self._known):
            return await self._by_whisper()
        if window.prefix and not self._is_guess and window.language in self._known:
            # A live turn, joined to the speech before it. That would only slow Parakeet down, so
            # this answer asks for the turn alone.
            return WindowResult(cut_short=True)
        if given:
            return await self._by_parakeet(Heard(given, is_sure=True))
        opening = choices.opening_of(window)
        probabilities = await self._listen(opening)
        if window.language_only:
            if not choices.is_likely(probabilities):
                return await self._by_whisper()
            return WindowResult((), choices.likeliest(probabilities), probabilities)
        if mixed := await self._mixed_result(opening, probabilities):
            return mixed
        heard = choices.heard_in(window, probabilities, self._known)
        return await (self._by_parakeet(heard) if heard else self._in_doubt())

    async def _listen(self, part: Window) -> Probabilities:
        # On an account of its own: a request counts against --max-queue until it has started, and
        # the quick detector would start them all.
        listening = Account(self.account.client)
        part = replace(part, language=None, language_only=True)
        result = await asyncio.wrap_future(self.parts.detector.submit(part, listening))
        self.account.compute_s += listening.compute_s
        return result.language_probabilities

    async def _mixed_result(self, opening: Window, at_first: Probabilities) -> WindowResult | None:
        """If the window ends in another language, a result that makes the pipeline split it."""
        ending = choices.ending_of(self.window, opening)
        if not ending or self._is_guess or self.window.prefix or not choices.is_likely(at_first):
            return None
        first = choices.likeliest(at_first)
        last = judgements.other_language(await self._listen(ending), first, ending.speech_s())
        if last is None or not (first in self._known or last in self._known):
            return None
        return WindowResult((), first, {first: 0.5, last: 0.5}, cut_short=True)

    async def _by_parakeet(self, heard: Heard) -> WindowResult:
        window, options = self.window, self.window.options
        given = options.language
        if given and given != "en":  # or every sentence would be labelled with the given language
            options = replace(options, language=None, languages=(given, "en"))
        expecting = replace(window, options=options, language=heard.language)
        result = await asyncio.wrap_future(self.parts.parakeet.submit(expecting, self.account))
        if choices.is_unsure(window, result, heard) or await self._has_drifted(result, heard):
            return await self._in_doubt()
        if given:
            segments = tuple(replace(segment, language=given) for segment in result.segments)
            chances = {given: result.language_probabilities.get(given, 0.0)}
            result = replace(
                result, segments=segments, language=given, language_probabilities=chances
            )
        if options.prompt.strip():
            unused = f"prompt has no effect on the text by {self.parts.parakeet.name}; keywords do"
            result = replace(result, warnings=(unused,))
        return self._signed(result, self.parts.parakeet)

    async def _has_drifted(self, result: WindowResult, heard: Heard) -> bool:
        for sentence in result.segments:
            if choices.is_suspect(sentence, heard):
                own_audio = choices.opening_of(self.window.part(sentence.start, sentence.end))
                if not choices.bears_out(await self._listen(own_audio), sentence, self._known):
                    return True
        return False

    async def _in_doubt(self) -> WindowResult:
        """The first moments of a live turn are often in doubt, and must not load Whisper."""
        is_early = self._is_guess and not choices.has_enough_speech(self.window)
        if is_early and self.window.language in (None, *self._known):
            return WindowResult()
        return await self._by_whisper()

    async def _by_whisper(self) -> WindowResult:
        result = await asyncio.wrap_future(self.parts.whisper.submit(self.window, self.account))
        return self._signed(result, self.parts.whisper)

    def _signed(self, result: WindowResult, part: OnDemandPool) -> WindowResult:
        if not self.window.language_only:
            self.account.models |= {part.name}
        segments = tuple(replace(segment, model=part.name) for segment in result.segments)
        return replace(result, segments=segments)
