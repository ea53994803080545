"""Silero's speech detector, run over a stream of frames."""

import functools
import logging
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from earful.audio.levels import gain_for
from earful.errors import ModelError, quoted
from earful.host.onnx import Session, open_session
from earful.window import SAMPLE_RATE, Floats

log = logging.getLogger(__name__)

Flags = NDArray[np.bool_]  # one for each frame

FRAME_SAMPLES = 512
FRAME_S = FRAME_SAMPLES / SAMPLE_RATE
_CONTEXT_SAMPLES = 64
_LEVEL_MEMORY_FRAMES = round(10 / FRAME_S)
# Whether Silero has got used to a voice is checked once a second, and only for loud bursts.
_STEP_FRAMES = round(1 / FRAME_S)
_LONGEST_RUN_FRAMES = 16 * _STEP_FRAMES
_LOUD_SHARE = 0.3  # of the last seconds' peak
_BURST_SWING = 10  # words peak this many times higher than the gaps between them; music does not
_LEAST_HEARD_FRAMES = _STEP_FRAMES // 4
# Silero's sequence model, as tests/audio/silero_graph.py rewrites it for speed.
BUILT_IN_MODEL = Path(__file__).parent / "data" / "silero_vad_16k_products.onnx"


@functools.cache
def open_vad_model(path: str | None) -> Session:
    if path and _is_for_whisper_cpp(Path(path)):
        log.warning("--vad-model names a whisper.cpp file; the built-in Silero model is used")
        return open_vad_model(None)
    try:
        session = open_session(Path(path or BUILT_IN_MODEL), threads=1)
        SpeechDetector(session).probabilities(np.zeros((2, FRAME_SAMPLES), np.float32))
    except Exception:
        raise ModelError(
            f"--vad-model {quoted(path, 200)} is not a Silero sequence model in ONNX format"
        ) from None
    return session


def _is_for_whisper_cpp(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(4) == b"lmgg"
    except OSError:
        return path.match("*ggml*.bin")


class _Silero:
    """The model, with its memory of what it has heard."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._state = {name: np.zeros((1, 1, 128), np.float32) for name in "hc"}
        self._context = np.zeros((1, _CONTEXT_SAMPLES), np.float32)

    def run(self, frames: Floats) -> Floats:
        contexts = np.concatenate([self._context, frames[:, -_CONTEXT_SAMPLES:]])
        self._context = contexts[-1:]
        inputs = {"input": np.concatenate([contexts[:-1], frames], axis=1)} | self._state
        probabilities, self._state["h"], self._state["c"] = self._session.run(None, inputs)
        return np.asarray(probabilities, np.float32)


class SpeechDetector:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._silero = _Silero(session)
        self._has_just_forgotten = False
        self._begun: tuple[Floats, Floats] | None = None  # a step's frames and probabilities
        self._frames_seen = 0
        self._recent_peaks = np.zeros(_LEVEL_MEMORY_FRAMES - 1, np.float32)

    def probabilities(self, frames: Floats) -> Floats:
        """One probability of speech for each row of `frames`."""
        if not len(frames):
            return np.zeros(0, np.float32)
        peaks = self._peaks_with_memory(frames)
        # After some seconds of digital silence, more of it need not be listened to.
        is_heard = (peaks > 0) | (self._frames_seen + np.arange(len(frames)) < _LEVEL_MEMORY_FRAMES)
        self._frames_seen += len(frames)
        probabilities = np.zeros(len(frames), np.float32)
        if is_heard.any():
            # Silero misses quiet speech, so each frame is levelled by the last seconds' peak.
            gains = gain_for(peaks)
            levelled = (frames * gains[:, None])[is_heard]
            probabilities[is_heard] = self._run(levelled, (peaks * gains)[is_heard])
        return probabilities

    def _run(self, frames: Floats, peaks: Floats) -> Floats:
        """The steps lie at fixed places, so the result does not depend on how frames arrive."""
        probabilities = np.zeros(len(frames), np.float32)
        start = known = 0
        while start < len(frames):
            begun, self._begun = self._begun, None
            stop = min(len(frames), start + _STEP_FRAMES - (len(begun[0]) if begun else 0))
            if known < stop:  # one long run is cheaper than many, unless it must be redone
                known = stop if self._has_just_forgotten else start + _LONGEST_RUN_FRAMES
                probabilities[start:known] = self._silero.run(frames[start:known])
            step, heard = frames[start:stop], probabilities[start:stop]
            if begun:
                step, heard = np.concatenate([begun[0], step]), np.concatenate([begun[1], heard])
            if len(step) < _STEP_FRAMES:
                self._begun = step.copy(), heard
            else:
                self._has_just_forgotten = self._should_forget(step, heard, peaks[stop - 1])
                if self._has_just_forgotten:
                    self._silero, known = _Silero(self._session), stop
            start = stop
        return probabilities

    def _should_forget(self, frames: Floats, probabilities: Floats, recent_peak: float) -> bool:
        """Silero takes a word that is said again and again for a noise, and stops hearing it.

        It then misses the sentence that follows, too. Without its memory, it hears both.
        """
        heard = int(np.count_nonzero(probabilities >= 0.5))
        if 2 * heard > _STEP_FRAMES and not self._has_just_forgotten:
            return False
        peaks = np.sort(np.abs(frames).max(axis=1))
        if peaks[-1] <= max(_LOUD_SHARE * recent_peak, _BURST_SWING * peaks[1]):
            return False
        if self._has_just_forgotten:
            return heard >= _LEAST_HEARD_FRAMES
        heard_afresh = (_Silero(self._session).run(frames) >= 0.5).sum()
        return bool(heard_afresh >= heard + _LEAST_HEARD_FRAMES)

    def _peaks_with_memory(self, frames: Floats) -> Floats:
        """For each frame, the highest peak in it or in the seconds before it."""
        peaks = np.concatenate([self._recent_peaks, np.abs(frames).max(axis=1)])
        self._recent_peaks = peaks[len(frames) :]
        edges = np.arange(len(frames))[:, None] + (0, _LEVEL_MEMORY_FRAMES)
        return np.maximum.reduceat(peaks, edges.ravel()[:-1])[::2]


def in_frames(samples: Floats) -> Floats:
    """Splits the last axis into frames. Zeros fill up the last frame."""
    if missing := -samples.shape[-1] % FRAME_SAMPLES:
        samples = np.pad(samples, [(0, 0)] * (samples.ndim - 1) + [(0, missing)])
    return samples.reshape(*samples.shape[:-1], samples.shape[-1] // FRAME_SAMPLES, FRAME_SAMPLES)


def runs_of(flags: Flags) -> list[list[int]]:
    """The start and the stop of each run of true frames."""
    framed = np.zeros(len(flags) + 2, np.bool_)
    framed[1:-1] = flags
    runs: list[list[int]] = (framed[1:] != framed[:-1]).nonzero()[0].reshape(-1, 2).tolist()
    return runs


def widened(flags: Flags, before: int, after: int) -> Flags:
    """Also true for that many frames before and after each true frame."""
    counts = np.convolve(flags, np.ones(before + 1 + after))
    return counts[before : before + len(flags)] > 0
