"""Follows one channel: where its turns start and end, and when their speech is decoded.

Turns are judged frame by frame, in the audio's own time, however fast it arrives.
"""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from earful.audio.vad import FRAME_S
from earful.live import events
from earful.live.endings import end_confidence
from earful.live.frames import Excerpt, Frame
from earful.live.turn import LONG_PHRASE_S, Setup, Shared, Turn
from earful.transcript import Segment

Task = asyncio.Task[None]

_EARLY_START_S = 0.09  # into a pause, the final text is begun
# Without interim words there is more to decode, so that waits until the turn is likely to end: for
# this share of the pause that would end it, or for so many seconds if that is less.
_THRIFTY_START_SHARE, _THRIFTY_START_S = 0.6, 0.8
FOLLOWS_ON_S = 2.5  # after a shorter pause, a turn may go on with the sentence before it
_PAUSE_BETWEEN_PARTS_S = 2.0  # while the client decides where turns end
_MAX_OWED = 3  # parts and turns whose text is not out yet; beyond it, the audio waits


class Track:
    def __init__(
        self, setup: Setup, shared: Shared, spawn: Callable[[Coroutine[Any, Any, None]], Task]
    ) -> None:
        self.setup = setup  # for the next turn
        self.turn: Turn | None = None
        self._shared, self._spawn = shared, spawn
        self._frames: list[Frame] = []  # of the open part: its speech, with padding
        self._padding: deque[Frame] = deque()  # the latest frames, if they hold no speech
        self._now_s = self._spoken_until_s = self._committed_at_s = 0.0
        self._lead_in_until_s = 0.0  # a turn that starts by then hears the one before
        self._decode: Task | None = None  # the latest decode of the open part
        self._heard_until_s = self._heard_before_s = 0.0  # by that decode, and by the one before
        self._is_heard_out = False  # that decode is fit to be final, and has all the speech
        self._has_probably_ended = False
        self._owed: deque[Task] = deque()

    async def take(self, frames: Sequence[Frame]) -> None:
        for frame in frames:
            self._now_s = frame.end_s
            if frame.is_speech or not self._setup.request.options.vad:
                self._take_speech(frame)
            else:
                await self._take_pause(frame)
            if len(self._frames) * FRAME_S > self._setup.request.options.vad_max_speech_duration_s:
                await self._cut()
        if self.turn and self._frames:
            if self._pause_s >= self._early_start_s:
                self._hear_out(self.turn)
            elif self._now_s - self._heard_until_s >= self.turn.step_s and not self._is_busy:
                self._hear(self.turn, self._frames, is_guess=True)

    async def end_turn(self, cause: events.Cause, answers_silence: bool = False) -> None:
        """With `answers_silence`, there is a final text even if there was no speech."""
        if answers_silence:
            self.turn = self.turn or self._new_turn(self._committed_at_s)
            self.turn.announce(is_detected=bool(self._frames))
        turn, pause_s = self.turn, self._pause_s
        if not turn:
            self._frames = []
            return
        end_s = self._frames[-1].end_s if self._frames and turn.setup.rules else self._now_s
        if not turn.number and self._frames:  # only its words can tell whether it is a turn
            await asyncio.wait([self._hear_out(turn)])
        turn.emit(events.Ended, end_s, cause, turn.has_started)
        if turn.number:
            self._lead_in_until_s = self._spoken_until_s + FOLLOWS_ON_S
        self.turn, self._committed_at_s, self._has_probably_ended = None, end_s, False
        if cause != "pause":
            self._padding.clear()  # a client's turns do not overlap
        await self._close_part(turn, lambda part: turn.report(part, end_s, cause, pause_s))

    def clear(self) -> None:
        """Forgets the open turn."""
        self._drop_decode()
        if self.turn:
            self.turn.is_cleared = True
        self.turn, self._frames, self._committed_at_s = None, [], self._now_s
        self._has_probably_ended = False
        self._padding.clear()
        self.forget_lead_in()

    def forget_lead_in(self) -> None:
        self._lead_in_until_s = 0.0

    @property
    def patience_s(self) -> float:
        """For how long the open turn may go without audio."""
        if not (self.turn and self.turn.setup.rules):
            return math.inf
        return self._setup.request.options.vad_min_silence_duration_ms / 1000

    @property
    def slack_s(self) -> float:
        """This much more audio cannot announce a turn, begin its final text, or end it."""
        if not self.turn and not self.setup.rules:
            return self._early_start_s
        if not self.turn:
            least_speech_s = self._setup.request.options.vad_min_speech_duration_ms / 1000
            return 0.0 if self._frames else min(_EARLY_START_S, least_speech_s)
        if self._pause_s < self._early_start_s:
            return min(self._early_start_s, self.patience_s) - self._pause_s
        if (rules := self.turn.setup.rules) and rules.eager_confidence <= 1:
            return 0.0
        return min(_EARLY_START_S, self.patience_s - self._pause_s - FRAME_S)

    async def wait_for_text(self, leaving: int = 0) -> None:
        while len(self._owed) > leaving:
            await asyncio.wait([self._owed.popleft()])

    @property
    def _setup(self) -> Setup:
        return self.turn.setup if self.turn else self.setup

    @property
    def _early_start_s(self) -> float:
        is_long = self._spoken_until_s - self._heard_until_s >= LONG_PHRASE_S
        if self._setup.wants_interim or is_long or self._is_heard_out:
            return _EARLY_START_S
        return max(_EARLY_START_S, min(_THRIFTY_START_SHARE * self.patience_s, _THRIFTY_START_S))

    @property
    def _pause_s(self) -> float:
        return self._now_s - self._spoken_until_s

    @property
    def _is_busy(self) -> bool:
        """Guesses wait for all other work, so under load they just get rarer."""
        return any(task and not task.done() for task in (self._decode, *self._owed))

    def _take_speech(self, frame: Frame) -> None:
        if self.turn and self._is_heard_out:
            if self._heard_until_s - self._heard_before_s < self.turn.worth_finishing_s:
                self._drop_decode()  # too little of it is new to be worth finishing
            self._is_heard_out = False
        if self.turn and self._has_probably_ended:
            self._has_probably_ended = False
            self.turn.emit(events.Resumed, frame.start_s)
        kept_until_s = self._frames[-1].start_s if self._frames else -1.0
        self._frames += [*(each for each in self._padding if each.start_s > kept_until_s), frame]
        self._padding.clear()
        self._spoken_until_s = frame.end_s
        options, rules = self.setup.request.options, self.setup.rules
        if self.turn is None:
            speech_ms = 1000 * FRAME_S * sum(each.is_speech for each in self._frames)
            if speech_ms >= options.vad_min_speech_duration_ms or not options.vad:
                self.turn = self._new_turn(self._frames[0].start_s)
                if not (rules and rules.end_confidence):
                    self.turn.announce()

    async def _take_pause(self, frame: Frame) -> None:
        turn, rules, options = self.turn, self._setup.rules, self._setup.request.options
        pad_s = min(options.vad_speech_pad_ms / 1000, options.vad_max_speech_duration_s / 4)
        if self._frames and self._pause_s < max(pad_s, _EARLY_START_S) + FRAME_S:
            self._frames.append(frame)
        self._padding.append(frame)
        while self._padding and self._padding[0].end_s <= frame.end_s - pad_s:
            self._padding.popleft()
        is_long = self._pause_s >= options.vad_min_silence_duration_ms / 1000
        if turn is None:
            self._frames = [] if is_long else self._frames  # a lone blip
        elif rules is None:
            if self._frames and self._pause_s >= _PAUSE_BETWEEN_PARTS_S:
                await self._close_part(turn, self._reporting_part(turn, self._frames))
        else:
            if is_long and rules.end_confidence and self._frames:
                await asyncio.wait([self._hear_out(turn)])
            is_judged = self._is_heard_out and self._decode and self._decode.done()
            confidence = end_confidence(turn.chance_of_end if is_judged else 0.0, self._pause_s)
            if (
                confidence >= rules.eager_confidence
                and turn.number
                and not self._has_probably_ended
            ):
                self._has_probably_ended = turn.emit_draft(
                    events.ProbablyEnded, self._now_s, confidence
                )
            if is_long and confidence >= rules.end_confidence:
                await self.end_turn("pause")
            elif self._pause_s >= rules.longest_pause_s or (is_long and not turn.number):
                await self.end_turn("timeout")

    def _new_turn(self, speech_from_s: float) -> Turn:
        start_s = speech_from_s if self.setup.rules else self._committed_at_s
        self._heard_until_s = self._now_s
        return Turn(start_s, self.setup, self._shared, speech_from_s < self._lead_in_until_s)

    async def _cut(self) -> None:
        """Closes the older part of speech that has grown too long, at its longest late pause.

        A stream is cut at its last pause instead, since it must hear again all that follows.
        """
        frames = self._frames
        window = Excerpt(frames, self._setup.request.options).window
        late = window.duration_s / 2, window.duration_s
        pauses = [each for each in window.pauses if each[0] > late[0]] or [late]
        pause = max(pauses) if self.turn and self.turn.streams else pauses[0]
        at = min(len(frames) - 1, round(window.quietest_s(*pause) / FRAME_S))
        self._drop_decode()
        if self.turn:
            self._frames = frames[:at]
            await self._close_part(self.turn, self._reporting_part(self.turn, frames[:at]), True)
        self._frames = frames[at:]

    @staticmethod
    def _reporting_part(turn: Turn, frames: list[Frame]) -> Callable[[tuple[Segment, ...]], None]:
        return lambda part: turn.emit(events.Part, part, frames[-1].end_s)

    async def _close_part(
        self, turn: Turn, report: Callable[[tuple[Segment, ...]], None], continues: bool = False
    ) -> None:
        frames = self._frames
        heard = self._hear_out(turn) if frames else None
        self._frames, self._decode, self._is_heard_out = [], None, False

        async def close() -> None:
            report(await turn.close_part(frames, heard, continues) if heard else ())

        self._owed.append(self._after_what_is_owed(close))
        await self.wait_for_text(leaving=_MAX_OWED)

    def _hear_out(self, turn: Turn) -> Task:
        if not (self._is_heard_out and self._decode):
            self._drop_decode()
            self._hear(turn, self._frames, is_guess=False)
        assert self._decode
        return self._decode

    def _hear(self, turn: Turn, frames: Sequence[Frame], is_guess: bool) -> None:
        frames = tuple(frames)
        self._decode = self._after_what_is_owed(lambda: turn.hear(frames, is_guess))
        self._heard_before_s, self._heard_until_s = self._heard_until_s, self._now_s
        self._is_heard_out = not is_guess

    def _drop_decode(self) -> None:
        if self._decode and self._decode.cancel():
            self._heard_until_s = self._heard_before_s
        self._decode, self._is_heard_out = None, False

    def _after_what_is_owed(self, work: Callable[[], Awaitable[None]]) -> Task:
        before = list(self._owed)

        async def in_turn() -> None:
            if before:
                await asyncio.wait(before)
            await work()

        return self._spawn(in_turn())
