"""Converts frames of any rate and sample format to 16 kHz floats, keeping their channels."""

from collections.abc import Iterator

import av
import numpy as np

from earful.window import SAMPLE_RATE, Floats


class Resampler:
    """Follows a stream whose rate, format or layout changes on the way."""

    def __init__(self) -> None:
        self._shape: tuple[str, str, int] | None = None
        self._resampler: av.AudioResampler | None = None

    def push(self, frame: av.AudioFrame) -> Iterator[Floats]:
        shape = (frame.format.name, frame.layout.name, frame.sample_rate)
        if self._resampler is None or shape != self._shape:
            yield from self.flush()
            self._shape = shape
            self._resampler = av.AudioResampler("flt", rate=SAMPLE_RATE)
        frame.pts = None
        try:
            resampled = self._resampler.resample(frame)
        except av.FFmpegError:
            self._resampler = None  # flushing it would fail too
            raise
        yield from map(_by_channel, resampled)

    def flush(self) -> Iterator[Floats]:
        resampler, self._resampler = self._resampler, None
        if resampler is not None:
            yield from map(_by_channel, resampler.resample(None))


def _by_channel(frame: av.AudioFrame) -> Floats:
    channels = frame.layout.nb_channels
    return np.asarray(frame.to_ndarray(), np.float32).reshape(-1, channels).T
