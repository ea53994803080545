"""Turns a live stream's bytes into each channel's frames, and tells which of them are speech."""

import itertools

import numpy as np

from earful.audio.container_stream import ContainerStream
from earful.audio.cutter import RELEASE_SHARE
from earful.audio.levels import OffsetFilter
from earful.audio.mixing import mix_down
from earful.audio.raw_stream import RawStream
from earful.audio.vad import FRAME_S, FRAME_SAMPLES, SpeechDetector, in_frames, open_vad_model
from earful.errors import AudioError
from earful.host.onnx import Session
from earful.live.frames import Frame
from earful.request.options import MAX_RAW_CHANNELS, Options
from earful.request.settings import EngineSettings
from earful.window import SAMPLE_RATE, Floats

# A quiet stretch lies between these shares of the recent peak, which halves in about 20 s.
_FAINTEST_LEVEL, _QUIET_LEVEL = 10 ** (-60 / 20), 10 ** (-16 / 20)
_PEAK_DECAY = 0.5 ** (FRAME_S / 20)
_DYING_AWAY_FRAMES = 8  # after a loud word
_SURE_PROBABILITY = 0.8


class Listener:
    """`read` and `flush` run the speech detector, so call them off the event loop."""

    def __init__(self, settings: EngineSettings) -> None:
        self._model = open_vad_model(settings.vad_model)
        self._options = Options()
        self._stream: RawStream | ContainerStream = ContainerStream()
        self._offset_filter = OffsetFilter()
        self._ears: list[_Ear] = []
        self.position_s = 0.0

    @property
    def unread_s(self) -> float:
        """Of raw audio. A container's length is known only once it has been read."""
        return self._stream.unread_s if isinstance(self._stream, RawStream) else 0.0

    def follow(self, options: Options) -> None:
        """Audio without an encoding is a container. Another format starts a new stream."""
        if _format_of(options) != _format_of(self._options):
            self.close()
            stated = _format_of(options)
            self._stream = RawStream(*stated) if stated else ContainerStream()
        self._options = options

    def feed(self, data: bytes | None) -> None:
        """None is the end of the stream."""
        self._stream.feed(data)

    def read(self) -> tuple[list[list[Frame]], bool]:
        """Each channel's frames of about a second at most, and whether there is more to read."""
        blocks, has_more = self._stream.read()
        return self._frames(blocks, is_last=False), has_more

    def flush(self) -> list[list[Frame]]:
        """The samples that were held back for want of a whole frame."""
        return self._frames(self._stream.flush(), is_last=True)

    def forget(self) -> None:
        """Half a sample of the old audio would shift every later one, and make it noise."""
        if isinstance(self._stream, RawStream):
            self._stream.drop_partial_sample()
        self._ears = [_Ear(self._model, self.position_s) for _ in self._ears]

    def close(self) -> None:
        self._stream.close()

    def _frames(self, blocks: list[Floats], is_last: bool) -> list[list[Frame]]:
        for block in map(self._offset_filter.filtered, blocks):
            signals = block if self._options.split_channels else mix_down(block)[None]
            if len(signals) > MAX_RAW_CHANNELS:
                raise AudioError(f"at most {MAX_RAW_CHANNELS} live channels can be kept apart")
            self._ears += [_Ear(self._model, self.position_s) for _ in signals[len(self._ears) :]]
            for ear, signal in itertools.zip_longest(self._ears, signals):
                ear.hold(np.zeros_like(signals[0]) if signal is None else signal)
            self.position_s += block.shape[1] / SAMPLE_RATE
        return [ear.frames(self._options.vad_threshold, is_last) for ear in self._ears]


def _format_of(options: Options) -> tuple[str, int, int] | None:
    rate = options.sample_rate or SAMPLE_RATE
    return (options.encoding, rate, options.channels) if options.encoding else None


class _Ear:
    """Follows one channel.

    After a loud voice, the detector takes a quiet one for silence. So a second detector hears each
    quiet stretch on its own, at full level.
    """

    def __init__(self, model: Session, start_s: float) -> None:
        self._model, self._start_s = model, start_s
        self._detector = SpeechDetector(model)
        self._close_detector: SpeechDetector | None = None
        self._held = np.zeros(0, np.float32)
        self._loudest, self._quiet_frames = 0.0, 0
        self._in_speech = False

    def hold(self, samples: Floats) -> None:
        self._held = np.concatenate([self._held, samples])

    def frames(self, threshold: float, is_last: bool) -> list[Frame]:
        count = len(self._held) if is_last else len(self._held) // FRAME_SAMPLES * FRAME_SAMPLES
        samples, self._held = self._held[:count], self._held[count:]
        rows, frames = in_frames(samples), []
        heard = np.maximum(self._detector.probabilities(rows), self._heard_closely(rows))
        for at, probability in zip(range(0, count, FRAME_SAMPLES), heard.tolist(), strict=True):
            self._in_speech = probability >= threshold * (RELEASE_SHARE if self._in_speech else 1)
            own = samples[at : at + FRAME_SAMPLES].copy()
            frames.append(Frame(self._start_s, own, probability, self._in_speech))
            self._start_s = frames[-1].end_s
        if is_last and self._in_speech:  # or the detector would hear it linger in the next audio
            self._detector, self._in_speech = SpeechDetector(self._model), False
        return frames

    def _heard_closely(self, rows: Floats) -> Floats:
        heard, start = np.zeros(len(rows), np.float32), 0
        peaks = np.abs(rows).max(axis=1).tolist()
        for is_quiet, run in itertools.groupby(map(self._is_quiet, peaks)):
            stop = start + len(list(run))
            if not is_quiet:
                self._close_detector = None
            elif max(peaks[start:stop]) > self._loudest * _FAINTEST_LEVEL:
                self._close_detector = self._close_detector or SpeechDetector(self._model)
                heard[start:stop] = self._close_detector.probabilities(rows[start:stop])
            start = stop
        return np.where(heard >= _SURE_PROBABILITY, heard, 0)

    def _is_quiet(self, peak: float) -> bool:
        self._loudest = max(peak, self._loudest * _PEAK_DECAY)
        self._quiet_frames = self._quiet_frames + 1 if peak < self._loudest * _QUIET_LEVEL else 0
        return self._quiet_frames > _DYING_AWAY_FRAMES
