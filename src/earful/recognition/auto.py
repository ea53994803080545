"""`auto`: a window's way through the detector, Parakeet and Whisper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from earful.engines import judgements
from earful.engines.judgements import LIKELY_LANGUAGE, likeliest
from earful.pools.on_demand import OnDemandPool
from earful.recognition import accounting
from earful.recognition.route import Parts, Route
from earful.request.options import Options
from earful.transcript import Segment
from earful.window import Window, WindowResult

_LISTEN_S = 8.0
_LEAD_IN_S = 0.2
_ENOUGH_SPEECH_S = 3.0  # for the detector to tell a language reliably


@dataclass(frozen=True)
class AutoRoute(Route):
    pool: OnDemandPool  # Whisper
    parakeet: OnDemandPool
    detector: OnDemandPool

    @property
    def _known(self) -> tuple[str, ...]:
        return self.parakeet.capabilities.languages

    async def hear(self, window: Window, may_split: bool) -> WindowResult | Parts:
        if needs_whisper(window.options, self._known):
            return await self._by_whisper(window, may_split)
        expected, is_sure = window.options.language, True
        if window.is_tail and window.language in self._known:
            expected = window.language  # a few seconds would tell the detector less than is known
        if not expected:
            opening = _opening_of(window)
            chances = await self.attempts.listen(self.detector, opening)
            if may_split and await self._ends_in_another_language(window, opening, chances):
                parts = await self.parts_by_language(window, first := likeliest(chances))
                return parts or dict.fromkeys(accounting.halves(window), first)
            expected, is_sure = self._own_language(window, chances)
        if expected:
            result = await self.attempts.decode(self.parakeet, replace(window, language=expected))
            if _is_trusted(window, result, is_sure) and not await self._has_drifted(
                window, result, expected
            ):
                return self._signed(result, self.parakeet)
        is_early = window.is_guess and window.speech_s() < _ENOUGH_SPEECH_S
        if is_early and window.language in (None, *self._known):
            return {}  # a live turn's first moments are often in doubt, and must not load Whisper
        return await self._by_whisper(window, may_split)

    async def listen(self, window: Window) -> Mapping[str, float]:
        """Whisper is asked only if the detector is in doubt."""
        if not needs_whisper(window.options, self._known):
            chances = await self.attempts.listen(self.detector, _opening_of(window))
            if _is_likely(chances):
                return chances
        return await super().listen(window)

    def _own_language(
        self, window: Window, chances: Mapping[str, float]
    ) -> tuple[str | None, bool]:
        """Which of Parakeet's languages the audio is in, if any, and whether that is sure."""
        earlier, speech_s = window.language, window.speech_s()
        if earlier and not judgements.other_language(chances, earlier, speech_s):
            if earlier not in self._known:  # or Norwegian would turn into Swedish now and then
                return None, False
            if judgements.is_too_short_to_detect(speech_s):
                return earlier, True
        own = {code: p for code, p in chances.items() if code in self._known}
        if not own or (likeliest(chances) not in own and sum(own.values()) < LIKELY_LANGUAGE):
            return None, False
        return likeliest(own), _is_likely(own)

    async def _ends_in_another_language(
        self, window: Window, opening: Window, at_first: Mapping[str, float]
    ) -> bool:
        opening_end_s = opening.offset_s - window.offset_s + opening.duration_s
        ending = window.part(
            max(opening_end_s, window.speech_end_s - _LISTEN_S), window.speech_end_s
        )
        if ending.speech_s() < _ENOUGH_SPEECH_S or not _is_likely(at_first):
            return False
        first, chances = likeliest(at_first), await self.attempts.listen(self.detector, ending)
        last = judgements.other_language(chances, first, ending.speech_s())
        return last is not None and (first in self._known or last in self._known)

    async def _has_drifted(self, window: Window, result: WindowResult, expected: str) -> bool:
        """Whether a sentence is nonsense or in another language, and its audio does not agree."""
        for sentence in result.segments:
            if accounting.may_be_nonsense([sentence]) or not _agree(sentence, expected):
                own_audio = _opening_of(window.part(sentence.start, sentence.end))
                chances = await self.attempts.listen(self.detector, own_audio)
                spoken = likeliest(chances)
                if not (spoken in self._known and _is_likely(chances) and _agree(sentence, spoken)):
                    return True
        return False

    async def _by_whisper(self, window: Window, may_split: bool) -> WindowResult | Parts:
        heard = await super().hear(window, may_split)
        return self._signed(heard, self.pool) if isinstance(heard, WindowResult) else heard

    def _signed(self, result: WindowResult, pool: OnDemandPool) -> WindowResult:
        self.attempts.account.models |= {pool.name}
        return replace(result, segments=tuple(replace(s, model=pool.name) for s in result.segments))


def needs_whisper(options: Options, known: Sequence[str]) -> bool:
    """`known` are Parakeet's languages."""
    named = (options.language,) if options.language else options.languages
    decodes_otherwise = options.beam_size > 1 or options.temperature or options.max_context
    is_foreign = named and not any(code in known for code in named)
    return bool(options.translate or options.detect_language or decodes_otherwise or is_foreign)


def _opening_of(window: Window) -> Window:
    start_s = max(0.0, window.speech[0][0] - _LEAD_IN_S) if window.speech else 0.0
    return window.part(start_s, start_s + _LISTEN_S)


def _is_likely(chances: Mapping[str, float]) -> bool:
    return max(chances.values(), default=0.0) >= LIKELY_LANGUAGE


def _is_trusted(window: Window, result: WindowResult, is_language_sure: bool) -> bool:
    """Where the detector is in doubt, only a text that Parakeet is sure of settles the doubt."""
    if not result.segments:
        return not judgements.sounded_like_speech(window.speech_s(), window.speech_probability)
    least = accounting.NONSENSE_LOGPROB if is_language_sure else accounting.SURE_LOGPROB
    return accounting.mean_logprob(result.segments) >= least


def _agree(sentence: Segment, spoken: str) -> bool:
    """Parakeet drifts only into English, or out of it. The detector mixes up the others more."""
    return (sentence.language == "en") == (spoken == "en")
