"""Converts frames of any rate and format to 16 kHz floats with no spikes, keeping the channels."""

import gc
from collections.abc import Callable, Iterator
from fractions import Fraction

import av
import numpy as np
from av.filter import Graph

from earful.audio.files.container import check_format
from earful.audio.levels import SpikeFilter
from earful.window import SAMPLE_RATE, Floats

_ANY_TIME_BASE = Fraction(1, SAMPLE_RATE)
_MOST_BATCH_VALUES = 1 << 19  # of all channels together, so that many take no more memory


class Resampler:
    """Follows a stream whose rate, format or layout changes on the way."""

    def __init__(self, note_damage: Callable[[float], None] = lambda ago_s: None) -> None:
        self._spikes = SpikeFilter(note_damage)
        self._most_samples = 0
        self._shape: tuple[str, av.AudioLayout, int] | None = None
        self._waiting = av.AudioFifo()
        self._resampler = av.AudioResampler()

    @property
    def layout(self) -> av.AudioLayout | None:
        """The layout of the block that was yielded last."""
        return self._shape[1] if self._shape else None

    def push(self, frame: av.AudioFrame, batch_s: int = 0) -> Iterator[Floats]:
        """A call to FFmpeg for each `batch_s` of audio is cheaper, and gives the same samples."""
        shape = (frame.format.name, frame.layout, frame.sample_rate)
        if shape != self._shape:
            yield from self.flush()
            check_format(frame.sample_rate, frame.layout.nb_channels)
            self._shape = shape
            self._most_samples = _MOST_BATCH_VALUES // max(1, frame.layout.nb_channels)
            # By default, FFmpeg would start a thread for each core that it never uses.
            self._resampler = av.AudioResampler("flt", rate=SAMPLE_RATE, threads=1)
        frame.pts, frame.time_base = None, _ANY_TIME_BASE  # the queue refuses times that change
        self._waiting.write(frame)
        count = min(max(1, batch_s) * shape[2], self._most_samples)
        while batch := self._waiting.read(count, partial=not batch_s):
            yield from self._resampled(batch)

    def flush(self) -> Iterator[Floats]:
        if rest := self._waiting.read():
            yield from self._resampled(rest)
        yield from self._resampled(None)
        if self._spikes.held.size:
            yield self._spikes.filtered(self._spikes.held[:, :0], is_last=True)
        self.close()

    def close(self) -> None:
        """Drops what is held. A later frame starts a new stream."""
        # PyAV's graph and its filters refer to each other, so FFmpeg's buffers would stay until
        # the next full garbage collection. Emptying the graph's tables frees them now. PyAV has no
        # call for this, so its versions are bounded and a test checks that the graph is freed.
        graphs = (each for each in gc.get_referents(self._resampler) if isinstance(each, Graph))
        for table in gc.get_referents(*graphs):
            if isinstance(table, dict | list):
                table.clear()
        self._shape, self._waiting, self._resampler = None, av.AudioFifo(), av.AudioResampler()
        self._spikes.held = self._spikes.held[:, :0]

    def _resampled(self, frame: av.AudioFrame | None) -> Iterator[Floats]:
        try:
            resampled = self._resampler.resample(frame)
        except av.FFmpegError:
            self.close()  # flushing it would fail too
            raise
        for each in resampled:
            interleaved = each.to_ndarray().reshape(-1, each.layout.nb_channels)
            block = self._spikes.filtered(np.ascontiguousarray(interleaved.T, np.float32))
            if block.size:
                yield block
