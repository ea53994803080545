"""A live stream: audio in; speech starts and stops, stable words and final text out."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from earful.live import events
from earful.live.listener import Listener
from earful.live.turn import Lease, Shared, Turn
from earful.pipeline.readers import short_readers
from earful.pipeline.settling import Settled
from earful.pipeline.windowing import Piece
from earful.pools.base import Account
from earful.recognition.tracker import LanguageTracker
from earful.request.settings import EngineSettings
from earful.window import Window

T = TypeVar("T")

_GUESS_EVERY_S = 0.4
_MAX_WAITING = 4  # windows and turn ends; beyond it, `push` waits


class LiveSession:
    """Make one call at a time, with `run` going in a task beside them."""

    def __init__(
        self,
        lease: Lease,
        request: Settled,
        settings: EngineSettings,
        account: Account,
        emit: Callable[[events.Event], Awaitable[None]],
        guesses: bool = True,
    ) -> None:
        self._emit, self._guesses = emit, guesses
        self._shared = Shared(lease, account, LanguageTracker(request.options))
        self.configure(request, detects_turns=False)
        self._listener = Listener(self._options, settings)
        self._turn: Turn | None = None
        self._turn_count = 0
        self._waiting: asyncio.Queue[tuple[Turn, Piece | None]] = asyncio.Queue(_MAX_WAITING)
        self._unsettled = 0
        self._guessing: asyncio.Task[None] | None = None
        self._guessed_at_s = 0.0
        self._committed_at_s = 0.0

    @property
    def audio_s(self) -> float:
        return self._listener.position_s

    @property
    def has_uncommitted_audio(self) -> bool:
        return self.audio_s > self._committed_at_s

    def configure(self, request: Settled, detects_turns: bool) -> None:
        """The audio's format changes at once, and all else with the next turn."""
        self._request, self._options = request, request.options
        self._detects_turns = detects_turns

    async def push(self, data: bytes) -> None:
        """Waits while too much is undecoded, which slows down a client that is too fast."""
        self._listener.follow_format(self._options)
        step = self._listener.stream.bytes_per_s
        for start in range(0, len(data), step):
            if self._turn is None and self._listener.options != self._options:
                await self._take(await self._computed(self._listener.restart, self._options))
            pieces, opened = await self._computed(self._listener.push, data[start : start + step])
            await self._take(pieces)
            if opened:
                self._guess(await self._current_turn(opened.window), opened.window)

    async def commit(self) -> None:
        """Ends the turn here."""
        pieces = await self._computed(self._listener.restart, self._options)
        await self._take(pieces)
        if self._turn is None and not pieces:
            self._open_turn(self._committed_at_s)  # silence gets an answer too
        await self._end_turn(self.audio_s)

    async def clear(self) -> None:
        """Forgets the audio since the last turn."""
        self._stop_guessing()
        await self._computed(self._listener.restart, self._options)
        self._listener.drop_partial_sample()
        self._shared.lead_in.forget()
        turn, self._turn, self._committed_at_s = self._turn, None, self.audio_s
        if turn:
            turn.is_cleared = True
            await self._queue(turn, None)

    async def flush(self) -> None:
        """Ends any open speech, and waits until all final text is out."""
        await self._take(await self._computed(self._listener.restart, self._options))
        await self._end_turn(self.audio_s)
        await self._waiting.join()

    async def run(self) -> None:
        """Decodes finished windows in order, until it is cancelled."""
        try:
            while True:
                turn, piece = await self._waiting.get()
                if not turn.is_cleared:
                    await self._settle(turn, piece)
                self._unsettled -= 1
                self._waiting.task_done()
        finally:
            self._stop_guessing()

    async def _settle(self, turn: Turn, piece: Piece | None) -> None:
        """No piece means the turn's end."""
        if piece:
            await self._say(turn, await turn.settle(piece))
            return
        if not self._detects_turns:  # the client's next turn may come much later
            self._shared.lead_in.forget()
        await self._emit(turn.outcome())

    async def _take(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            self._stop_guessing()
            await self._queue(await self._current_turn(piece.window), piece)
            if self._detects_turns and not piece.continues:
                await self._end_turn(piece.window.offset_s + piece.window.duration_s)

    async def _current_turn(self, window: Window) -> Turn:
        if self._turn:
            return self._turn
        turn = self._open_turn(window.offset_s if self._detects_turns else self._committed_at_s)
        if self._detects_turns:
            await self._emit(events.SpeechStarted(turn.number, turn.start_s))
        return turn

    def _open_turn(self, start_s: float) -> Turn:
        self._turn_count += 1
        self._turn = Turn(self._turn_count, start_s, self._request, self._shared)
        self._guessed_at_s = self.audio_s
        return self._turn

    async def _end_turn(self, end_s: float) -> None:
        turn, self._turn = self._turn, None
        if turn:
            self._stop_guessing()
            turn.end_s = self._committed_at_s = end_s
            if self._detects_turns and turn.has_speech:
                await self._emit(events.SpeechStopped(turn.number, end_s))
            await self._emit(events.Committed(turn.number))
            await self._queue(turn, None)

    async def _queue(self, turn: Turn, piece: Piece | None) -> None:
        self._unsettled += 1
        turn.has_speech |= piece is not None
        await self._waiting.put((turn, piece))

    def _guess(self, turn: Turn, window: Window) -> None:
        """One at a time, and none while final text is owed: under load, guesses just get rarer."""
        is_busy = self._unsettled or (self._guessing and not self._guessing.done())
        if self._guesses and not is_busy and self.audio_s >= self._guessed_at_s + _GUESS_EVERY_S:

            async def guess() -> None:
                # Words that were agreed on must go out, even if the window ends meanwhile.
                await asyncio.shield(self._say(turn, await turn.guess(window)))

            self._guessed_at_s = self.audio_s
            self._guessing = asyncio.create_task(guess())

    def _stop_guessing(self) -> None:
        if self._guessing:
            self._guessing.cancel()

    async def _say(self, turn: Turn, text: str) -> None:
        if text:
            await self._emit(events.Words(turn.number, text))

    async def _computed(self, work: Callable[..., T], *arguments: object) -> T:
        client = self._shared.account.client
        return await asyncio.wrap_future(short_readers.submit(work, *arguments, client=client))
