"""A live stream: audio in; turns, interim words and final text out. It knows no protocol."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from earful.live import events
from earful.live.endings import TurnRules
from earful.live.frames import Frame
from earful.live.listener import Listener
from earful.live.speakers import LiveSpeakers
from earful.live.track import FOLLOWS_ON_S, Task, Track
from earful.live.turn import Lease, Setup, Shared
from earful.pipeline.readers import short_readers
from earful.pipeline.settling import Settled
from earful.pools.base import Account
from earful.recognition.tracker import LanguageTracker
from earful.request.settings import EngineSettings

T = TypeVar("T")

# A detected turn ends when the next audio is this late, which is more than a network's jitter.
_STALL_S = 1.5
_LONGEST_MESSAGE_S = 5.0  # a client that sends more at once is not sending as it records


class LiveSession:
    """Call `configure` first, and the rest within `running`.

    The events that a call gives rise to at once have been emitted when it returns. Only `push`
    may leave a moment of audio unread, for the next call or the clock.
    """

    def __init__(
        self,
        lease: Lease,
        settings: EngineSettings,
        account: Account,
        emit: Callable[[events.Event], Awaitable[None]],
    ) -> None:
        self._lease, self._settings, self._account, self._emit = lease, settings, account, emit
        self._listener = Listener(settings)
        self._tracks: list[Track] = []
        self._speakers: LiveSpeakers | None = None
        self._turn_numbers = itertools.count(1)
        self._outbox = asyncio.Queue[events.Event]()
        self._tasks: set[Task] = set()
        self._group = asyncio.TaskGroup()
        self._lock = asyncio.Lock()  # between the caller and the clock
        self._audio_due_s = 0.0  # by the monotonic clock
        self._committed_at_s = 0.0

    @property
    def audio_s(self) -> float:
        return self._listener.position_s

    @property
    def channel_count(self) -> int:
        return len(self._tracks)

    @property
    def has_uncommitted_audio(self) -> bool:
        return self.received_s > self._committed_at_s

    @property
    def received_s(self) -> float:
        return self.audio_s + self._listener.unread_s

    @property
    def slack_s(self) -> float:
        """This much more audio can wait unread without delaying any event."""
        return min((track.slack_s for track in self._tracks), default=0.0) - self._listener.unread_s

    async def configure(
        self, request: Settled, rules: TurnRules | None, wants_interim: bool = True
    ) -> None:
        """The audio's format changes at once, and all else with the next turn.

        Without `rules`, only the client ends turns. The request's options tell the rest: audio
        without an `encoding` is a container, `split_channels` gives each channel turns of its own,
        and the other fields about speakers label the final words by voice.
        """
        async with self._lock:
            await self._catch_up()
        plan, speakers = request.speakers, None
        if plan and plan.by_voice:
            speakers = self._speakers or LiveSpeakers(self._settings, self._account)
            await speakers.follow(plan)
            self._speakers = speakers
        self._setup = Setup(request, rules, wants_interim, speakers)
        for track in self._tracks:
            track.setup = self._setup

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Leaving it drops all work. Call `finish` first for the last words."""
        with contextlib.closing(self._listener):
            async with self._group:
                self._spawn(self._send_events())
                self._spawn(self._watch_the_clock())
                yield
                for task in self._tasks:
                    task.cancel()

    async def push(self, data: bytes) -> None:
        """Waits while too much is undecoded, which slows down a client that is too fast.

        Raises AudioError for a container that cannot be read.
        """
        async with self._one_call():
            if time.monotonic() > self._audio_due_s + FOLLOWS_ON_S:  # as with push-to-talk
                for track in self._tracks:
                    track.forget_lead_in()
            before_s = self.received_s
            self._feed(data)
            # Reading costs about the same for one small packet as for several.
            if not (self._listener.unread_s and self.slack_s > 0):
                await self._read()
            length_s = min(self.received_s - before_s, _LONGEST_MESSAGE_S)
            self._audio_due_s = max(self._audio_due_s, time.monotonic() + length_s)

    async def commit(self, channel: int | None = None) -> None:
        """Ends the turn here, in one channel or all. Each gets a `Final`, even for silence."""
        async with self._one_call():
            await self._catch_up()
            await self._take(await self._computed(self._listener.flush) or [[]])
            for number, track in enumerate(self._tracks):
                if channel in (None, number):
                    await track.end_turn("commit", answers_silence=True)
            self._committed_at_s = self.audio_s

    async def clear(self) -> None:
        """Forgets the audio since the last turn."""
        async with self._one_call():
            await self._catch_up()
            await self._take(await self._computed(self._listener.flush))
            self._listener.forget()
            for track in self._tracks:
                track.clear()
            self._committed_at_s = self.audio_s

    async def wait_for_text(self) -> None:
        """Until each turn that has ended has its `Final` or `Failed` out."""
        async with self._one_call():
            await self._catch_up()
            for track in self._tracks:
                await track.wait_for_text()

    async def finish(self, cause: events.Cause = "commit") -> None:
        """Ends the stream and any open speech, and waits until all final text is out."""
        async with self._one_call():
            self._feed(None)
            await self._read()
            await self._end_turns(cause, self._tracks)
        await self.wait_for_text()

    @contextlib.asynccontextmanager
    async def _one_call(self) -> AsyncIterator[None]:
        async with self._lock:
            yield
            await self._outbox.join()

    def _feed(self, data: bytes | None) -> None:
        self._listener.follow(self._setup.request.options)
        self._listener.feed(data)

    async def _catch_up(self) -> None:
        if self._listener.unread_s:
            await self._read()

    async def _read(self) -> None:
        has_more = True
        while has_more:
            channels, has_more = await self._computed(self._listener.read)
            await self._take(channels)
            await self._outbox.join()

    async def _take(self, channels: list[list[Frame]]) -> None:
        for channel in range(len(self._tracks), len(channels)):
            tracker = LanguageTracker(self._setup.request.options)
            emit, numbers = self._outbox.put_nowait, self._turn_numbers
            shared = Shared(self._lease, self._account, emit, numbers, channel, tracker)
            self._tracks.append(Track(self._setup, shared, self._spawn))
        for track, frames in zip(self._tracks, channels, strict=False):
            await track.take(frames)

    async def _end_turns(self, cause: events.Cause, tracks: list[Track]) -> None:
        await self._take(await self._computed(self._listener.flush))
        for track in tracks:
            await track.end_turn(cause)

    async def _watch_the_clock(self) -> None:
        """A client that is muted may send nothing, and its turn must still end."""
        while True:
            await asyncio.sleep(max(_STALL_S / 10, self._audio_due_s + _STALL_S - time.monotonic()))
            async with self._lock:
                late_s = time.monotonic() - self._audio_due_s
                if late_s > _STALL_S:
                    await self._catch_up()
                if stalled := [t for t in self._tracks if late_s > max(_STALL_S, t.patience_s)]:
                    await self._end_turns("timeout", stalled)

    async def _send_events(self) -> None:
        while True:
            event = await self._outbox.get()
            if isinstance(event, events.Ended):
                self._committed_at_s = max(self._committed_at_s, event.at_s)
            await self._emit(event)
            self._outbox.task_done()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> Task:
        task = self._group.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _computed(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(short_readers.submit(work, client=self._account.client))
