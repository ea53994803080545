"""The Python API: the server's pipeline, without the server."""

import asyncio
import os
import queue
import threading
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, aclosing, asynccontextmanager, closing
from dataclasses import replace
from typing import Any, Self

import numpy as np

from earful.audio.files.opening import open_audio
from earful.errors import EarfulError, OptionError, UnavailableError
from earful.host.text_files import read_script
from earful.host.threads import lock_free_in_children
from earful.pipeline.settling import settle
from earful.pipeline.transcription import Transcription, Update
from earful.pools.opening import open_model
from earful.python.arguments import (
    Audio,
    CallForMany,
    CallForOne,
    Opening,
    Progress,
    as_raw_audio,
    takes,
    with_plain_numbers,
)
from earful.python.transcript import Transcript
from earful.request.options import Options
from earful.request.settings import DEFAULT_MODEL, EngineSettings
from earful.speakers import references
from earful.transcript import Segment

_reopening = lock_free_in_children()


class Transcriber:
    """A loaded model. Calls from several threads share it, and are batched together.

    Keyword arguments are the command's engine flags: `threads`, `workers`, `precision`, `fold`.
    """

    @takes(Opening)
    def __init__(self, model: str | os.PathLike[str] = DEFAULT_MODEL, **settings: Any) -> None:
        self._settings = EngineSettings(**with_plain_numbers(settings))
        self._model = os.fspath(model)
        self._open()

    def _open(self) -> None:
        self._lineup, self._pid = open_model(self._model, self._settings), os.getpid()
        self._close = weakref.finalize(self, _close_if_own, self._lineup.close, self._pid)

    @takes(CallForOne)
    def transcribe(self, audio: Audio, options: Options | None = None, **named: Any) -> Transcript:
        """`audio` is a path, a file's bytes, an open file, or an array (at 16 kHz by default).

        The keyword argument `progress` is called with the share that is done, from 0 to 1, in the
        caller's thread. The others are fields of `Options`.
        """
        segments = self.stream(audio, options, **named)
        while True:
            try:
                next(segments)
            except StopIteration as finished:
                transcript: Transcript = finished.value
                return transcript

    @takes(CallForMany)
    def transcribe_many(
        self, audio: Iterable[Audio], options: Options | None = None, **named: Any
    ) -> list[Transcript | EarfulError]:
        """Each recording's transcript or error, in order. `progress` gets the share of files."""
        if isinstance(audio, str | bytes | os.PathLike) or hasattr(audio, "read"):
            raise OptionError("transcribe_many takes a list of recordings, not one")
        progress, is_over = named.pop("progress", None), threading.Event()
        asked = _asked(options, named)
        settle(asked, self._lineup.capabilities)  # a mistake in the options is no file's error

        def stop_if_over(_: float) -> None:
            if is_over.is_set():
                raise CancelledError

        def outcome(one: Audio) -> Transcript | EarfulError:
            try:
                return self.transcribe(one, asked, progress=stop_if_over)
            except EarfulError as error:
                return error.with_traceback(None)  # which would keep the audio in memory

        threads = ThreadPoolExecutor(self._lineup.read_ahead)
        try:
            futures = [threads.submit(outcome, one) for one in audio]
            for count, _ in enumerate(as_completed(futures), 1):
                if progress:
                    progress(count / len(futures))
            return [future.result() for future in futures]
        finally:
            is_over.set()
            threads.shutdown(cancel_futures=True)

    @takes(CallForOne)
    def stream(
        self, audio: Audio, options: Options | None = None, **named: Any
    ) -> Generator[Segment, None, Transcript]:
        """Yields each segment as soon as it is final. Closing the generator drops the work."""
        report = _reporter(named.pop("progress", None))
        with ExitStack() as stack:
            transcription = self._begin(audio, options, named, stack)
            for update in stack.enter_context(closing(_in_own_thread(transcription))):
                report(update)
                yield from update.segments
            return Transcript.of(transcription.transcript())

    @takes(CallForOne)
    async def transcribe_async(
        self, audio: Audio, options: Options | None = None, **named: Any
    ) -> Transcript:
        """Like `transcribe`, without blocking the event loop. Cancelling it drops the work."""
        report = _reporter(named.pop("progress", None))
        async with self._begun_async(audio, options, named) as (transcription, updates):
            async for update in updates:
                report(update)
            return Transcript.of(transcription.transcript())

    @takes(CallForOne)
    async def stream_async(
        self, audio: Audio, options: Options | None = None, **named: Any
    ) -> AsyncGenerator[Segment, None]:
        """Like `stream`, for `async for`."""
        report = _reporter(named.pop("progress", None))
        async with self._begun_async(audio, options, named) as (_, updates):
            async for update in updates:
                report(update)
                for segment in update.segments:
                    yield segment

    def _begin(
        self, audio: Audio, options: Options | None, named: dict[str, Any], stack: ExitStack
    ) -> Transcription:
        """The audio stays open until `stack` is closed."""
        if not self._close.alive:
            raise UnavailableError("this Transcriber is closed")
        with _reopening:
            if self._pid != os.getpid():  # a forked child has none of the pool's threads
                self._open()
        asked = _asked(options, named)
        if isinstance(audio, np.ndarray):
            audio, asked = as_raw_audio(audio, asked)
        file = stack.enter_context(open_audio(audio))
        request = settle(asked, self._lineup.capabilities)
        return Transcription(self._lineup, file, request, self._settings, may_download=True)

    @asynccontextmanager
    async def _begun_async(
        self, audio: Audio, options: Options | None, named: dict[str, Any]
    ) -> AsyncIterator[tuple[Transcription, AsyncIterator[Update]]]:
        with ExitStack() as stack:
            # Spooling a pipe, or copying a large array, would block the loop.
            transcription = await asyncio.to_thread(self._begin, audio, options, named, stack)
            async with aclosing(transcription.updates()) as updates:
                yield transcription, updates

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _asked(options: Options | None, named: dict[str, Any]) -> Options:
    options, changes = options or Options(), with_plain_numbers(named)
    voices = changes.get(references.FIELD, options.known_speaker_references)
    changes[references.FIELD] = references.as_data_urls(voices)
    if isinstance(script := changes.get("align"), os.PathLike):
        changes["align"] = read_script(script)
    return replace(options, **changes)


def _close_if_own(close: Callable[[], None], owner_pid: int) -> None:
    if os.getpid() == owner_pid:
        close()


def _reporter(progress: Progress | None) -> Callable[[Update], None]:
    """A recording's length is a guess until its end, but the share reported never falls."""
    share_done = 0.0

    def report(update: Update) -> None:
        nonlocal share_done
        share_done = max(share_done, update.share_done)
        if progress:
            progress(share_done)

    return report


def _in_own_thread(transcription: Transcription) -> Generator[Update, None, None]:
    """Runs on a loop in its own thread, since the caller's thread may already have one."""
    finished: queue.SimpleQueue[Update | None] = queue.SimpleQueue()

    async def forward() -> None:
        async with aclosing(transcription.updates()) as updates:
            async for update in updates:
                finished.put(update)

    loop = asyncio.new_event_loop()
    task = loop.create_task(forward())
    task.add_done_callback(lambda _: finished.put(None))
    thread = threading.Thread(
        target=loop.run_until_complete, args=(asyncio.wait([task]),), daemon=True
    )
    thread.start()
    try:
        yield from iter(finished.get, None)
        task.result()
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()
