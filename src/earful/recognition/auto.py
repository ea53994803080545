"""`auto`: a window's way through the detector, Parakeet and Whisper."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from earful.engines import judgements
from earful.engines.judgements import LIKELY_LANGUAGE, likeliest
from earful.pools.on_demand import OnDemandPool
from earful.recognition import accounting, phrases
from earful.recognition.language import read_from_text
from earful.recognition.route import Parts, Route
from earful.recognition.second_opinion import suspects, with_terms
from earful.request.options import Options
from earful.text.fillers import language_clues
from earful.text.identifying import identify
from earful.text.terms import terms_of
from earful.transcript import Segment
from earful.window import Window, WindowResult, spans_within

_LISTEN_S = 8.0
_LEAD_IN_S = 0.2
_ENOUGH_SPEECH_S = 3.0  # for the detector to tell a language reliably
_WORDS_IN_PHRASE = 6
# Clear speech is above this mean. A language that Parakeet lacks gives about -0.7.
_CLEAR_LOGPROB, _CLEAR_LANGUAGE = -0.1, 0.95
_OPINION_DECODES = 3  # enough to leave out misleading hints; sampling would only guess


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
        if window.is_tail and window.language in self._known:
            return await self._tail(window)
        expected, is_sure, is_foreign = window.options.language, True, False
        may_be_known, own = window.language in (None, *self._known), None
        if not expected and may_be_known:
            own = await self.attempts.decode(self.parakeet, window)
            if _tells_its_language(window, own):
                return self._signed(await self._with_terms(window, own), self.parakeet)
        if not expected:
            opening = _opening_of(window)
            chances = await self._chances(opening)
            if may_split and await self._ends_in_another_language(window, opening, chances):
                parts = await self.parts_by_language(window, first := likeliest(chances))
                return parts or dict.fromkeys(accounting.halves(window), first)
            expected, is_sure = self._own_language(window, chances)
            is_foreign = not expected and _is_likely(chances)
        is_phrase = window.speech_s() < _ENOUGH_SPEECH_S and may_be_known
        if not (expected or is_phrase):
            return await self._by_whisper(window, may_split)
        hinted = replace(window, language=expected if is_sure else window.language)
        if own:
            own = read_from_text(hinted, own, self._known)
        else:
            own = await self.attempts.decode(self.parakeet, hinted)
        if is_phrase and sum(len(each.words) for each in own.segments) <= _WORDS_IN_PHRASE:
            if is_foreign or not phrases.stands(window, own, window.language and expected):
                return await self._phrase_in_doubt(window, own)
        elif believed := await self._believed(window, own, expected, is_sure):
            own = believed
        else:
            can_wait = window.is_guess and (is_phrase or is_sure)  # the next guess may do better
            return {} if can_wait else await self._by_whisper(window, may_split)
        return self._signed(await self._with_terms(window, own), self.parakeet)

    async def listen(self, window: Window) -> Mapping[str, float]:
        """Whisper is asked only if the detector is in doubt."""
        if not needs_whisper(window.options, self._known):
            chances = await self.attempts.listen(self.detector, _opening_of(window))
            if _is_likely(chances):
                return chances
        return await super().listen(window)

    async def _chances(self, opening: Window) -> Mapping[str, float]:
        """A guess at a word or two keeps the language before it. The next guess hears more."""
        is_brief = judgements.is_too_short_to_detect(opening.speech_s())
        if opening.is_guess and opening.language and is_brief:
            return {opening.language: 1.0}
        return await self.attempts.listen(self.detector, opening)

    async def _tail(self, window: Window) -> WindowResult | Parts:
        """In doubt there is no result: all of the speech can tell more than Whisper on its end."""
        own = await self.attempts.decode(self.parakeet, window)
        believed = await self._believed(window, own, window.language, is_language_sure=True)
        if believed is None or believed.gaps:
            return {}
        return self._signed(await self._with_terms(window, believed), self.parakeet)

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

    async def _phrase_in_doubt(self, window: Window, own: WindowResult) -> WindowResult | Parts:
        if window.is_guess:
            return {}  # a live turn's first moments are often in doubt, and must not load Whisper
        other = await self.attempts.decode(self.pool, replace(window, max_decodes=_OPINION_DECODES))
        if phrases.better(window, own, other, self._known) is other:
            return self._signed(other, self.pool)
        return self._signed(await self._with_terms(window, own), self.parakeet)

    async def _believed(
        self, window: Window, own: WindowResult, expected: str | None, is_language_sure: bool
    ) -> WindowResult | None:
        """Parakeet's result, with a gap for each sentence that went astray. None if all did."""
        if not own.segments:
            sounded = judgements.sounded_like_speech(window.speech_s(), window.speech_probability)
            return None if sounded else own
        # Where the detector is in doubt, only a text that Parakeet is sure of settles the doubt.
        least = accounting.NONSENSE_LOGPROB if is_language_sure else accounting.SURE_LOGPROB
        if accounting.mean_logprob(own.segments) < least:
            return None
        checked = [await self._checked(window, sentence, expected) for sentence in own.segments]
        kept = tuple(filter(None, checked))
        if len(kept) == len(checked):
            return replace(own, segments=kept)
        spans = [(sentence.start, sentence.end) for sentence in kept]
        astray = [s for s, verdict in zip(own.segments, checked, strict=True) if verdict is None]
        gaps = tuple(
            gap
            for gap in judgements.uncovered(window.speech, spans, window.duration_s, 0)
            if any(gap[0] <= sentence.start < gap[1] for sentence in astray)
        )
        others = tuple(gap for gap in own.gaps if not spans_within(gaps, *gap))
        if not kept:
            return None
        # The gaps are expected in the window's language, so stray sentences get no say in it.
        own = read_from_text(window, replace(own, segments=kept), self._known)
        return replace(own, segments=kept, gaps=gaps + others)

    async def _checked(
        self, window: Window, sentence: Segment, expected: str | None
    ) -> Segment | None:
        """A sentence that is nonsense, or not in the expected language, must fit its own audio.

        Parakeet may translate into English or out of it, and guesses at languages that it lacks.
        """
        is_nonsense, given = accounting.may_be_nonsense([sentence]), window.options.language
        is_expected = sentence.language == given if given else _agree(sentence.language, expected)
        if is_expected and not is_nonsense:
            return sentence
        own_audio = _opening_of(window.part(sentence.start, sentence.end))
        chances = await self.attempts.listen(self.detector, own_audio)
        if not _is_likely(chances):
            return (
                sentence if accounting.mean_logprob([sentence]) >= accounting.SURE_LOGPROB else None
            )
        if (spoken := likeliest(chances)) not in self._known:
            return None
        written, _ = identify(language_clues(sentence.text), self._known, spoken)
        fits = written == spoken if given else _agree(written, spoken)
        return replace(sentence, language=written) if fits else None

    async def _with_terms(self, window: Window, own: WindowResult) -> WindowResult:
        terms = terms_of(window.options.keywords, window.options.prompt)
        if not terms or window.is_guess or self.attempts.is_spent:
            return own
        # A long list takes a while to compare with each run of words.
        found = await asyncio.to_thread(lambda: [suspects(each, terms) for each in own.segments])
        unsure = [s for s, alike in zip(own.segments, found, strict=True) if alike is not None]
        if not unsure:
            return own
        start_s = 0.0 if unsure[0] is own.segments[0] else unsure[0].start - _LEAD_IN_S
        end_s = window.duration_s if unsure[-1] is own.segments[-1] else unsure[-1].end + _LEAD_IN_S
        asked = replace(
            window.part(max(0.0, start_s), end_s),
            language=own.language,
            may_change_language=False,
            needs_words=True,
            favoured=tuple(dict.fromkeys(term for alike in found for term in alike or ())),
            max_decodes=1,
        )
        other = await self.attempts.decode(self.pool, asked)
        heard = [segment.shifted(asked.offset_s - window.offset_s) for segment in other.segments]
        return replace(own, segments=tuple(with_terms(own.segments, heard, terms)))

    async def _by_whisper(self, window: Window, may_split: bool) -> WindowResult | Parts:
        heard = await super().hear(window, may_split)
        return self._signed(heard, self.pool) if isinstance(heard, WindowResult) else heard

    def _signed(self, result: WindowResult, pool: OnDemandPool) -> WindowResult:
        self.attempts.account.models |= {pool.name} if result.segments else set()
        return replace(result, segments=tuple(replace(s, model=pool.name) for s in result.segments))


def needs_whisper(options: Options, known: Sequence[str]) -> bool:
    """`known` are Parakeet's languages."""
    named = (options.language,) if options.language else options.languages
    decodes_otherwise = options.beam_size > 1 or options.temperature or options.max_context
    is_foreign = named and not any(code in known for code in named)
    return bool(options.translate or options.detect_language or decodes_otherwise or is_foreign)


def _tells_its_language(window: Window, own: WindowResult) -> bool:
    """Whether Parakeet's result leaves no doubt, so that the detector need not listen."""
    return (
        not (own.gaps or window.options.multilingual)
        and sum(len(sentence.words) for sentence in own.segments) > _WORDS_IN_PHRASE
        and window.language in (None, own.language)
        and max(own.language_probabilities.values()) >= _CLEAR_LANGUAGE
        and all(sentence.language == own.language for sentence in own.segments)
        and all(accounting.mean_logprob([each]) >= _CLEAR_LOGPROB for each in own.segments)
    )


def _opening_of(window: Window) -> Window:
    start_s = max(0.0, window.speech[0][0] - _LEAD_IN_S) if window.speech else 0.0
    return window.part(start_s, start_s + _LISTEN_S)


def _is_likely(chances: Mapping[str, float]) -> bool:
    return max(chances.values(), default=0.0) >= LIKELY_LANGUAGE


def _agree(written: str | None, spoken: str | None) -> bool:
    """Only about English, since the detector mixes up the others more than Parakeet does."""
    return (written == "en") == (spoken == "en")
