"""The Python API: the server's pipeline, without the server."""

import asyncio
import contextlib
import io
import os
import queue
import shutil
import tempfile
import threading
import weakref
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from earful.audio.vad import open_vad_model
from earful.errors import AudioError, UnavailableError, quoted
from earful.options import Options
from earful.pipeline.settling import settle
from earful.pipeline.transcription import Transcription
from earful.pools.base import Pool
from earful.pools.opening import open_model
from earful.pools.residency import Residency, Resident
from earful.pools.worker import StepObserver
from earful.settings import DEFAULT_MODEL, ClusterSettings, EngineSettings
from earful.speakers import references
from earful.speakers.loading import open_voice_models
from earful.transcript import Segment, Transcript
from earful.window import SAMPLE_RATE

Audio = str | os.PathLike[str] | bytes | BinaryIO | NDArray[np.floating]


def open_pool(
    model: str,
    settings: EngineSettings,
    observe_step: StepObserver = lambda size: None,
    cluster: ClusterSettings | None = None,
    resident: Resident | None = None,
) -> Pool:
    open_vad_model(settings.vad_model)  # a bad one should stop the start, not each request
    if settings.speaker_model:
        open_voice_models(settings.speaker_model, may_download=True)
    return open_model(model, settings, observe_step, cluster, resident or Resident(Residency()))


class Transcriber:
    """A loaded model. Calls from several threads share it, and are batched together.

    Keyword arguments are the command's engine flags: `threads`, `workers`, `precision`, `fold`.
    """

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_MODEL, **settings: Any) -> None:
        self._settings = EngineSettings(**settings)
        self._pool = open_pool(os.fspath(model), self._settings)
        self._close = weakref.finalize(self, self._pool.close)

    def transcribe(
        self, audio: Audio, options: Options | None = None, **changes: Any
    ) -> Transcript:
        """`audio` is a path, a file's bytes, an open file, or float samples (16 kHz by default).

        Keyword arguments are fields of `Options`.
        """
        segments = self.stream(audio, options, **changes)
        while True:
            try:
                next(segments)
            except StopIteration as finished:
                transcript: Transcript = finished.value
                return transcript

    def stream(
        self, audio: Audio, options: Options | None = None, **changes: Any
    ) -> Generator[Segment, None, Transcript]:
        """Yields each segment as soon as it is final. Closing the generator drops the work."""
        if not self._close.alive:
            raise UnavailableError("this Transcriber is closed")
        options = options or Options()
        named = changes.get(references.FIELD, options.known_speaker_references)
        changes[references.FIELD] = references.as_data_urls(named)
        asked = replace(options, **changes)
        if isinstance(audio, np.ndarray):
            audio, asked = _as_raw(audio, asked)
        with open_audio(audio) as file:
            request = settle(asked, self._pool.capabilities)
            transcription = Transcription(
                self._pool, file, request, self._settings, may_download=True
            )
            yield from _segments_of(transcription)
            return transcription.transcript()

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _segments_of(transcription: Transcription) -> Iterator[Segment]:
    """Runs on a loop in its own thread, since the caller's thread may already have one."""
    segments: queue.SimpleQueue[Segment | None] = queue.SimpleQueue()

    async def forward() -> None:
        async with contextlib.aclosing(transcription.updates()) as updates:
            async for update in updates:
                for segment in update.segments:
                    segments.put(segment)

    loop = asyncio.new_event_loop()
    task = loop.create_task(forward())
    task.add_done_callback(lambda _: segments.put(None))
    thread = threading.Thread(
        target=loop.run_until_complete, args=(asyncio.wait([task]),), daemon=True
    )
    thread.start()
    try:
        yield from iter(segments.get, None)
        task.result()
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()


def _as_raw(samples: NDArray[np.floating], options: Options) -> tuple[bytes, Options]:
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise AudioError(f"samples must be one row of floats, not {samples.dtype} {samples.shape}")
    rate = options.sample_rate or SAMPLE_RATE
    raw = replace(options, encoding="f32le", sample_rate=rate, channels=1)
    return samples.astype("<f4").tobytes(), raw


@contextlib.contextmanager
def open_audio(audio: str | os.PathLike[str] | bytes | BinaryIO) -> Iterator[BinaryIO]:
    """A seekable file. A pipe is spooled first."""
    with contextlib.ExitStack() as stack:
        if isinstance(audio, bytes):
            file: BinaryIO = io.BytesIO(audio)
        elif isinstance(audio, str | os.PathLike):
            try:
                file = stack.enter_context(open(audio, "rb"))
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", error)
                raise AudioError(f"cannot open {quoted(audio, 200)}: {cause}", "file") from None
        else:
            file = audio
        if not file.seekable():
            spool = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, spool)
            file = spool
        yield file
