"""One turn's text: decodes its speech while that grows, and reports the words."""

import asyncio
import contextlib
import math
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from earful.engines.base import Capabilities
from earful.errors import EarfulError
from earful.live import endings, events, wording
from earful.live.agreement import Agreement
from earful.live.draft import Draft, LeadIn, sentences_of
from earful.live.frames import Excerpt, Frame
from earful.live.speakers import LiveSpeakers
from earful.pipeline.assembly import Assembly
from earful.pipeline.settling import Settled, settle
from earful.pipeline.windowing import Piece
from earful.pools.base import Account
from earful.pools.lineup import Lineup
from earful.recognition.ladder import capabilities_for, recognise
from earful.recognition.second_opinion import suspects
from earful.recognition.tracker import LanguageTracker
from earful.transcript import Segment, Word
from earful.window import Priority

# Lends the model for one decode. A session that held it would keep a swapped-out model in memory
# for hours.
Lease = Callable[[], AbstractContextManager[Lineup]]

# How much speech that has words already is heard again: while speech goes on, and at a pause, where
# somebody waits. Whisper's decoder leans on the whole sentence, and gets more of it.
_OVERLAPS_S, _WHISPERS_OVERLAPS_S = (2.4, 1.8), (6.0, math.inf)
# How much new speech is worth a guess: for a turn's first words, and for later ones.
_FIRST_STEP_S, _STEP_S = 0.4, 1.2
_STREAMING_STEP_S = 0.16  # a model that streams hears only what is new, so small steps are cheap
LONG_PHRASE_S = 10.0  # is worth a decode of its own, even where no guesses are wanted
_LONGER_THAN_A_COUGH_S = 1.2


@dataclass(frozen=True)
class Setup:
    """What a client has asked for. A turn keeps the one with which it began."""

    request: Settled
    rules: endings.TurnRules | None  # None if the client ends its turns
    wants_interim: bool
    speakers: LiveSpeakers | None


@dataclass
class Shared:
    """What the turns of one channel have in common."""

    lease: Lease
    account: Account
    emit: Callable[[events.Event], None]
    turn_numbers: Iterator[int]
    channel: int
    tracker: LanguageTracker
    lead_in: LeadIn = field(default_factory=LeadIn)
    stream: str = field(default_factory=secrets.token_hex)  # by which an engine knows them again


class Turn:
    """Its decodes must run one at a time, and after those of the turn before."""

    def __init__(self, start_s: float, setup: Setup, shared: Shared, follows_on: bool) -> None:
        self.setup, self.start_s = setup, start_s
        self.number = 0  # until it is announced
        self.has_started = self.is_cleared = False
        self.chance_of_end = 0.0  # by its words at the latest pause
        self._request, self._shared, self._follows_on = setup.request, shared, follows_on
        self._assembly = Assembly(self._request, tracker=shared.tracker, keeps_words=True)
        self._agreement = Agreement()
        self._open: Draft | None = None
        self._segments: list[Segment] = []
        self._failed_guesses = 0  # in a row
        self._has_begun = self._has_given = False
        self._error: EarfulError | None = None  # of the open part's latest decode
        self._lasting_error: EarfulError | None = None

    @property
    def streams(self) -> bool:
        """Whether each decode gets all the open speech, and goes on from the one before."""
        return bool((can := self._capabilities()) and can.streaming)

    @property
    def step_s(self) -> float:
        """Without interim words, a guess only serves to tell whether a sound starts a turn.

        In a stream it also does the work of the final text ahead of time.
        """
        if self.streams:
            return _STREAMING_STEP_S
        if (self.number and not self.setup.wants_interim) or not self._overlaps_s():
            return math.inf
        has_tried = self._has_begun or self._failed_guesses
        return _STEP_S if self.number and has_tried else _FIRST_STEP_S

    @property
    def worth_finishing_s(self) -> float:
        """With this much new speech, a decode that began at a pause goes on when speech does."""
        if self.streams:  # the next decode takes over what it has done
            return math.inf
        return min(self.step_s, LONG_PHRASE_S if self._overlaps_s() == _OVERLAPS_S else math.inf)

    def announce(self, is_detected: bool = True) -> None:
        if not self.number:
            self.number = next(self._shared.turn_numbers)
            if self.setup.rules and is_detected:
                self.has_started = True
                self.emit(events.Started, self.start_s)

    def emit(self, kind: Callable[..., events.Event], *fields: object) -> None:
        if self.number and not self.is_cleared:
            self._shared.emit(kind(self.number, self._shared.channel, *fields))

    def emit_draft(self, kind: type[events.Interim], until_s: float, confidence: float) -> bool:
        """False if it has no words to report."""
        if words := _words_in(self._written()):
            self.emit(kind, words, self._draft.heard.language, until_s, confidence)
        return bool(words)

    async def hear(self, frames: Sequence[Frame], is_guess: bool) -> None:
        """`frames` are the whole open part. Unless `is_guess`, its words are fit to be final."""
        own = Excerpt(frames, self._request.options)
        try:
            with self._shared.lease() as lineup:
                if lineup.capabilities != self._request.can:  # /load has swapped the model
                    self._request = settle(self._request.wanted, lineup.capabilities)
                wanted = await self._frames_to_hear(frames, own, is_guess)
                from_s = frames[0].start_s
                is_joined = await self._decode(lineup, wanted, from_s, is_guess)
                self._failed_guesses = 0 if is_joined else self._failed_guesses + 1
                if not (is_joined or is_guess):
                    await self._decode(lineup, frames, from_s, is_guess)
            self._error = None
        except EarfulError as error:
            self._error = error.with_traceback(None)
        said = self._draft.words
        if not is_guess:
            self.chance_of_end = endings.chance_of_end([*self._draft.lead_in.words, *said])
        is_lost = not is_guess and own.window.speech_s() > _LONGER_THAN_A_COUGH_S and not said
        if is_lost or (self._error and not is_guess) or not endings.is_backchannel(said):
            self.announce()
        if self.number and self.setup.wants_interim:
            self._show(frames[-1].end_s, is_guess)

    async def close_part(
        self, frames: Sequence[Frame], heard: asyncio.Task[None], continues: bool
    ) -> tuple[Segment, ...]:
        """Makes the words final, once `heard` has them. If it `continues`, speech was cut."""
        own = Excerpt(frames, self._request.options, self._shared.channel)
        labeller = None
        if speakers := self.setup.speakers:
            labeller = await speakers.labeller_for(own)
        await asyncio.wait([heard])
        self._lasting_error = self._lasting_error or self._error
        draft, said = self._draft, self._said()
        result = replace(draft.heard, segments=tuple(sentences_of(said)))
        written = self._assembly.add(Piece(own.window, math.inf, None, continues), result)
        written = labeller.labelled(written) if labeller else written
        self._give(self._agreement.take_final(_words_in(written), continues))
        self._segments += written
        if said and self.number:
            self._shared.lead_in = draft.lead_in.followed_by(frames, said)
        self._open = Draft(self._shared.lead_in)
        return tuple(written)

    def report(
        self, last_part: tuple[Segment, ...], end_s: float, cause: events.Cause, pause_s: float
    ) -> None:
        if self._lasting_error:
            self.emit(events.Failed, self._lasting_error)
            return
        _ = self._draft  # a turn without speech starts the tracker anew too
        whole = self._assembly.transcript(end_s - self.start_s)
        confidence = endings.end_confidence(self.chance_of_end, pause_s)
        whole = replace(whole, segments=tuple(self._segments))
        self.emit(events.Final, whole, last_part, end_s, cause, confidence)

    @property
    def _draft(self) -> Draft:
        """Made on first use, since the turn before needs what they share until its own end."""
        if self._open is None:
            self._shared.tracker.begin_turn(self._request.options)
            if not self._follows_on:
                self._shared.lead_in = LeadIn()
            for sentence in sentences_of(self._shared.lead_in.words):
                self._assembly.go_on_from(sentence, self._shared.channel)
            self._open = Draft(self._shared.lead_in)
        return self._open

    def _capabilities(self) -> Capabilities | None:
        with contextlib.suppress(EarfulError), self._shared.lease() as lineup:
            return capabilities_for(lineup, self._request.options, self._shared.tracker.settled)
        return None

    def _overlaps_s(self) -> tuple[float, float] | None:
        """None for a model whose decodes cannot be joined, or need not be."""
        can = self._capabilities()
        if can and can.live_words and can.word_timestamps and not can.streaming:
            return _WHISPERS_OVERLAPS_S if can.prompt else _OVERLAPS_S
        return None

    async def _frames_to_hear(
        self, frames: Sequence[Frame], own: Excerpt, is_guess: bool
    ) -> Sequence[Frame]:
        overlaps_s, terms = self._overlaps_s(), self._assembly.writer.terms
        if overlaps_s is None:
            return frames
        # A start that gave no words would give none again.
        overlap_s = overlaps_s[0] + self._failed_guesses if is_guess else overlaps_s[1]
        if terms and not is_guess and (said := sentences_of(self._draft.words)):
            # A guess gets no second opinion on the user's terms, so its doubts are heard again.
            found = await asyncio.to_thread(lambda: [suspects(each, terms) for each in said])
            overlap_s = overlap_s if found == [None] * len(said) else math.inf
        return self._draft.frames_to_hear(frames, own, overlap_s, is_guess)

    async def _decode(
        self, lineup: Lineup, frames: Sequence[Frame], own_from_s: float, is_guess: bool
    ) -> bool:
        draft, from_s = self._draft, frames[0].start_s
        excerpt = Excerpt(frames, self._request.options, self._shared.channel, self.streams)
        window = replace(
            self._assembly.informed(excerpt.window), options=self._request.options,
            priority=Priority.PARTIAL if is_guess else Priority.INTERACTIVE,
            needs_words=self._request.can.word_timestamps, is_tail=from_s > own_from_s,
            stream=self._shared.stream,
        )  # fmt: skip
        heard = await recognise(lineup, window, self._shared.account)
        if from_s >= own_from_s:
            self._shared.tracker.note_draft(window, heard)
        self._has_begun |= bool(heard.segments)
        return draft.take(
            excerpt.in_stream(heard), (from_s, frames[-1].end_s), own_from_s, is_guess
        )

    def _show(self, until_s: float, is_guess: bool) -> None:
        words = _words_in(self._written())
        open_from_s = wording.open_from_s(self._draft.words, self._assembly.writer.tidies)
        open_count = sum(word.end > open_from_s for word in words)
        is_sure = not is_guess or self.streams
        self._give(self._agreement.take_partial(words, max(1, open_count), is_sure))
        self.emit_draft(events.Interim, until_s, 0.0 if is_guess else self.chance_of_end)

    def _give(self, stable: Sequence[Word]) -> None:
        if stable:
            self.emit(events.Words, tuple(stable), not self._has_given)
            self._has_given = True

    def _written(self) -> list[Segment]:
        return self._assembly.writer.written(sentences_of(self._said()))

    def _said(self) -> list[Segment]:
        draft = self._draft
        return wording.fitted(draft.words, draft.lead_in.words, self._assembly.writer.tidies)


def _words_in(segments: Sequence[Segment]) -> tuple[Word, ...]:
    return tuple(word for segment in segments for word in segment.words)
