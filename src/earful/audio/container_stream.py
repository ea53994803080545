"""Decodes a container that arrives in pieces, such as a browser's WebM or Ogg Opus.

FFmpeg pulls its input and cannot be told to come back later, so it runs in a thread of its own,
which waits wherever the bytes run out.
"""

import queue
from collections.abc import Iterator

import av

from earful.audio.files.container import DECODER_LIMITS, SELF_CONTAINED_ONLY
from earful.audio.files.frames import TrackReader
from earful.audio.resample import Resampler
from earful.errors import AudioError
from earful.host.threads import in_background
from earful.window import SAMPLE_RATE, Floats

# FFmpeg would otherwise take in seconds of audio before it gives any, or refuses it.
_WITHOUT_LOOK_AHEAD = {"formatprobesize": "16384", "probesize": "32", "analyzeduration": "1"}
_UNREADABLE = (
    "the audio is in no known container that can be streamed "
    "(headerless audio needs its encoding and sample rate)"
)


class ContainerStream:
    """The thread works only while `read` waits for it, so a small input cannot fill the memory."""

    def __init__(self) -> None:
        self._resampler = Resampler()
        self._input = _Input()
        self._has_begun = self._has_ended = False
        self._error: AudioError | None = None

    def feed(self, data: bytes | None) -> None:
        self._input.is_complete |= data is None
        if data and not self._has_ended:
            self._input.unread += data
        elif data:
            raise self._error or AudioError("more audio came after the end of its container")

    def read(self) -> tuple[list[Floats], bool]:
        """About a second at most, and whether there is more."""
        blocks: list[Floats] = []
        if not self._has_begun and self._input.unread:
            self._has_begun = True
            in_background(self._decode, "demuxer").add_done_callback(
                lambda ended: self._input.answers.put(ended.exception() or EOFError())
            )
        while self._has_begun and not self._has_ended:
            if sum(block.shape[1] for block in blocks) >= SAMPLE_RATE:
                return blocks, True
            self._input.go_on.put(None)
            answer = self._input.answers.get()
            if answer is None:
                break
            if isinstance(answer, av.AudioFrame):
                blocks += self._resampler.push(answer)
                continue
            self._has_ended = True
            if not isinstance(answer, EOFError) or isinstance(answer, av.FFmpegError):
                self._error = answer if isinstance(answer, AudioError) else AudioError(_UNREADABLE)
                raise self._error
        return blocks, False

    def flush(self) -> list[Floats]:
        return list(self._resampler.flush())

    def close(self) -> None:
        self._input.is_closed = True
        self._input.go_on.put(None)

    def _decode(self) -> None:
        self._input.go_on.get()
        for frame in self._frames():
            self._input.answer(frame)
            if self._input.is_closed:
                return

    def _frames(self) -> Iterator[av.AudioFrame]:
        settings = SELF_CONTAINED_ONLY | _WITHOUT_LOOK_AHEAD
        with av.open(
            self._input, "r", None, DECODER_LIMITS, settings, metadata_errors="replace"
        ) as container:
            if not container.streams.audio:
                raise AudioError("the container has no audio track")
            reader = TrackReader(container, container.streams.audio[0], lambda: None)
            yield from (frame for frame, _ in reader.frames())


class _Input:
    """What FFmpeg reads. Each `go_on` gets one answer: a frame, None for no bytes, or the end."""

    def __init__(self) -> None:
        self.unread = bytearray()
        self.is_complete = self.is_closed = False
        self.go_on = queue.SimpleQueue[None]()
        self.answers = queue.SimpleQueue[av.AudioFrame | BaseException | None]()

    def answer(self, frame: av.AudioFrame | None) -> None:
        if not self.is_closed:
            self.answers.put(frame)
            self.go_on.get()

    def read(self, size: int) -> bytes:
        while not (self.unread or self.is_complete or self.is_closed):
            self.answer(None)
        data = b"" if self.is_closed else bytes(self.unread[:size])
        del self.unread[:size]
        return data
