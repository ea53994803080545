"""Decodes headerless audio that arrives in pieces of any size."""

import av
from av.audio.codeccontext import AudioCodecContext

from earful.audio.resample import Resampler
from earful.window import Floats

_SAMPLE_BYTES = {"s16le": 2, "s16be": 2, "s24le": 3, "s32le": 4, "f32le": 4}


class RawStream:
    def __init__(self, encoding: str, sample_rate: int, channels: int) -> None:
        self.format = (encoding, sample_rate, channels)
        self._frame_bytes = _SAMPLE_BYTES.get(encoding, 1) * channels
        self.bytes_per_s = self._frame_bytes * sample_rate
        codec = av.CodecContext.create(f"pcm_{encoding}", "r")
        assert isinstance(codec, AudioCodecContext)
        codec.sample_rate, codec.layout = sample_rate, av.AudioLayout(f"{channels}c")
        self._codec = codec
        self._resampler = Resampler()
        self._rest = b""  # a piece may end inside a sample

    def push(self, data: bytes) -> list[Floats]:
        data = self._rest + data
        whole = len(data) - len(data) % self._frame_bytes
        self._rest = data[whole:]
        frames = self._codec.decode(av.Packet(data[:whole])) if whole else []
        return [block for frame in frames for block in self._resampler.push(frame)]

    def drop_partial_sample(self) -> None:
        self._rest = b""

    def flush(self) -> list[Floats]:
        return list(self._resampler.flush())
