"""Reads a recording into windows, a little at a time and off the event loop."""

import asyncio
import os
import time
from concurrent.futures import Future
from typing import BinaryIO

from earful.audio.tracks import Soundtrack
from earful.audio.vad import open_vad_model
from earful.pipeline.channel_budget import ORDINARY_CHANNELS, return_channels, take_channels
from earful.pipeline.readers import long_readers, short_readers
from earful.pipeline.settling import ChannelUse
from earful.pipeline.windowing import Piece, Windower
from earful.request.options import Options
from earful.request.settings import EngineSettings

# A file gives its thread back after this long even if it found no window, as in hours of silence.
TURN_S = 0.02
# A block's position is an estimate, for refusing early. The windower counts the exact samples.
POSITION_SLACK_S = 1.0
# Past any of these limits, a recording is read by the threads for long ones.
_SHORT_AUDIO_S = 60.0
_SHORT_BYTES = 32 << 20
_SHORT_CPU_S = 0.25


class FileSource:
    """It holds a thread only during `read`, so a recording that waits for the model holds none."""

    def __init__(
        self,
        file: BinaryIO,
        options: Options,
        settings: EngineSettings,
        client: str = "",
        channel_use: ChannelUse = "mixed",
        joins_seams: bool = False,
    ) -> None:
        self._client, self._settings = client, settings
        self._windower = Windower(options, settings, channel_use, joins_seams=joins_seams)
        model = open_vad_model(settings.vad_model)
        self._soundtrack = Soundtrack(file, options, model, settings.max_duration)
        self._blocks = self._soundtrack.blocks()
        self._turn: Future[list[Piece]] | None = None
        self._is_large = file.seek(0, os.SEEK_END) > _SHORT_BYTES
        self._cpu_s = 0.0
        self._taken_channels = 0
        self.has_ended = False

    @property
    def duration_s(self) -> float:
        """The best guess so far; exact once the recording has ended."""
        read_s = self._windower.duration_s
        return read_s if self.has_ended else max(read_s, self._soundtrack.stated_duration_s)

    @property
    def warnings(self) -> list[str]:
        return self._soundtrack.warnings

    async def read(self) -> list[Piece]:
        """The next pieces; possibly none, even though more will come."""
        while True:
            if self._needs_channels():
                await take_channels(self._client, self._windower.separate_channels)
                self._taken_channels = self._windower.separate_channels
            readers = long_readers if self._is_long() else short_readers
            self._turn = readers.submit(self._read, client=self._client)
            pieces = await asyncio.wrap_future(self._turn)
            if self._windower.duration_s or self.has_ended:
                return pieces

    def close(self) -> None:
        """Frees the decoder and the resampler, as soon as no thread is using them."""
        return_channels(self._client, self._taken_channels)
        self._taken_channels = 0
        if self._turn is not None:
            self._turn.add_done_callback(lambda _: self._blocks.close())
            self._turn = None

    def _needs_channels(self) -> bool:
        return self._windower.separate_channels > ORDINARY_CHANNELS and not self._taken_channels

    def _is_long(self) -> bool:
        return self._is_large or self.duration_s > _SHORT_AUDIO_S or self._cpu_s > _SHORT_CPU_S

    def _read(self) -> list[Piece]:
        began_cpu_s = time.thread_time()
        pieces = self._cut_for_one_turn()
        self._cpu_s += time.thread_time() - began_cpu_s
        return pieces

    def _cut_for_one_turn(self) -> list[Piece]:
        deadline_s, was_long = time.monotonic() + TURN_S, self._is_long()
        for block in self._blocks:
            self._settings.check_duration(block.position_s - POSITION_SLACK_S)
            pieces = self._windower.push(block.samples, block.centre)
            must_pause = self._is_long() != was_long or self._needs_channels()
            if pieces or must_pause or time.monotonic() > deadline_s:
                return pieces
        self.has_ended = True
        return self._windower.finish()
