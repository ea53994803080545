"""Decodes headerless audio that arrives in pieces of any size."""

import av
from av.audio.codeccontext import AudioCodecContext

from earful.audio.resample import Resampler
from earful.window import Floats

_SAMPLE_BYTES = {"s16le": 2, "s16be": 2, "s24le": 3, "s32le": 4, "f32le": 4}


class RawStream:
    def __init__(self, encoding: str, sample_rate: int, channels: int) -> None:
        self._frame_bytes = _SAMPLE_BYTES.get(encoding, 1) * channels
        self._bytes_per_s = self._frame_bytes * sample_rate
        codec = av.CodecContext.create(f"pcm_{encoding}", "r")
        assert isinstance(codec, AudioCodecContext)
        codec.sample_rate, codec.layout = sample_rate, av.AudioLayout(f"{channels}c")
        self._codec = codec
        self._resampler = Resampler()
        self._unread = bytearray()  # a piece may end inside a sample

    @property
    def unread_s(self) -> float:
        return self._whole_bytes / self._bytes_per_s

    @property
    def _whole_bytes(self) -> int:
        return len(self._unread) // self._frame_bytes * self._frame_bytes

    def feed(self, data: bytes | None) -> None:
        self._unread += data or b""

    def read(self) -> tuple[list[Floats], bool]:
        """A second at most, and whether there is more."""
        count = min(self._bytes_per_s, self._whole_bytes)
        frames = self._codec.decode(av.Packet(bytes(self._unread[:count]))) if count else []
        del self._unread[:count]
        blocks = [block for frame in frames for block in self._resampler.push(frame)]
        return blocks, self._whole_bytes > 0

    def drop_partial_sample(self) -> None:
        self._unread.clear()

    def close(self) -> None:
        self._resampler.close()

    def flush(self) -> list[Floats]:
        return list(self._resampler.flush())
