"""Reads a recording into windows, a little at a time and off the event loop."""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO

from earful.audio.decode import Recording
from earful.options import Options
from earful.pipeline.windowing import Piece, Windower
from earful.settings import EngineSettings
from earful.window import Floats

# Hours of silence hold no window, and must not hold a thread either.
_TURN_S = 0.05
audio_threads = ThreadPoolExecutor(thread_name_prefix="audio")


class FileSource:
    def __init__(self, file: BinaryIO, options: Options, settings: EngineSettings) -> None:
        self._file = file
        self._options = options
        self._windower = Windower(options, settings)
        self._recording: Recording | None = None
        self._max_duration_s = settings.max_duration
        self._blocks: Iterator[Floats | None] = self._decoded()
        self._turn: Future[list[Piece]] | None = None
        self._stated_duration_s = 0.0
        self.has_ended = False

    @property
    def duration_s(self) -> float:
        """The best guess so far; exact once the recording has ended."""
        read_s = self._windower.duration_s
        return read_s if self.has_ended else max(read_s, self._stated_duration_s)

    @property
    def warnings(self) -> list[str]:
        return self._recording.warnings if self._recording else []

    async def read(self) -> list[Piece]:
        """The next pieces; possibly none, even though more will come."""
        while True:
            self._turn = audio_threads.submit(self._read)
            pieces = await asyncio.wrap_future(self._turn)
            if self._windower.duration_s or self.has_ended:
                return pieces

    def close(self) -> None:
        """The decoder is freed once no thread is inside it."""
        if self._turn is not None:
            self._turn.add_done_callback(lambda _: self._release())
            self._turn = None

    def _release(self) -> None:
        self._blocks = iter(())
        if self._recording is not None:
            self._recording.close()

    def _read(self) -> list[Piece]:
        deadline_s = time.monotonic() + _TURN_S
        for block in self._blocks:
            pieces = [] if block is None else self._windower.push(block)
            if pieces or time.monotonic() > deadline_s:
                return pieces
        self.has_ended = True
        return self._windower.finish()

    def _decoded(self) -> Iterator[Floats | None]:
        """None is a chance to pause."""
        self._recording = Recording(self._file, self._options)
        self._stated_duration_s = self._recording.stated_duration_s or 0.0
        if self._stated_duration_s > self._max_duration_s:
            # Refusing now saves hours of work, but headers lie, so the packets are counted.
            for length_s in self._recording.running_length_s():
                self._windower.check_duration(length_s)
                self._stated_duration_s = length_s
                yield None
            self._recording.close()
            self._recording = Recording(self._file, self._options)
        yield from self._recording
