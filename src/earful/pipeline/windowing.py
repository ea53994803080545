"""Pushed blocks of audio in, windows out. A file is one source of blocks, and a socket another."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from earful.audio.cutter import Cut, Cutter
from earful.audio.levels import levelled, mix_down
from earful.audio.vad import SpeechDetector, open_vad_model
from earful.errors import OptionError, TooLargeError
from earful.options import Options
from earful.settings import EngineSettings
from earful.window import SAMPLE_RATE, Floats, Window

_MAX_SPEAKER_CHANNELS = 26
LOUDNESS_STEP_SAMPLES = SAMPLE_RATE // 10


@dataclass(frozen=True)
class Piece:
    window: Window
    horizon_s: float  # no later piece starts before this
    loudness: Floats | None  # for diarize: (channels, steps) from the window's start
    continues: bool  # its speech goes on in the next piece


class Windower:
    def __init__(self, options: Options, settings: EngineSettings, is_live: bool = False) -> None:
        self._is_live = is_live
        self._options = options
        self._settings = settings
        self._first_sample = options.offset_ms * SAMPLE_RATE // 1000
        self._wanted_samples = options.duration_ms * SAMPLE_RATE // 1000
        self._channels = 0
        self._cutters: list[Cutter] = []
        self._recent_blocks: deque[tuple[int, Floats]] = deque()  # with their first sample
        self._pushed_samples = 0

    @property
    def duration_s(self) -> float:
        return self._pushed_samples / SAMPLE_RATE

    def check_duration(self, duration_s: float) -> None:
        if duration_s > self._settings.max_duration:
            raise TooLargeError(
                f"the audio is longer than {self._settings.max_duration:g} s (--max-duration)",
                "file",
            )

    def push(self, block: Floats) -> list[Piece]:
        """`block` has shape (channels, samples)."""
        start = self._pushed_samples - self._first_sample
        self._pushed_samples += block.shape[1]
        self.check_duration(self.duration_s)
        if not self._cutters:
            self._begin(len(block))
        stop = max(0, self._wanted_samples - start) if self._wanted_samples else None
        block = block[:, max(0, -start) : stop]
        if not block.size:
            return []
        if self._options.wants_speakers and len(block) != self._channels:  # the layout changed
            block = np.pad(block, ((0, self._channels), (0, 0)))[: self._channels]
        if self._options.diarize:
            self._recent_blocks.append((max(0, start), block))
        signals = block if self._options.split_channels else [mix_down(block)]
        pairs = zip(self._cutters, signals, strict=True)
        return self._pieces([cutter.push(signal) for cutter, signal in pairs])

    def preview(self) -> Piece | None:
        """The first channel's unfinished window, if it holds speech."""
        cut = self._cutters[0].preview() if self._cutters else None
        if cut is None:
            return None
        return Piece(self._window(cut, 0), self._seconds(cut.start_sample), None, True)

    def finish(self) -> list[Piece]:
        return self._pieces([cutter.finish() for cutter in self._cutters])

    def _begin(self, channels: int) -> None:
        options = self._options
        if options.wants_speakers and not 2 <= channels <= _MAX_SPEAKER_CHANNELS:
            raise OptionError(
                f"speakers are told apart by channel, which takes 2 to {_MAX_SPEAKER_CHANNELS} "
                f"channels, but this audio {'is mono' if channels == 1 else f'has {channels}'}",
                "split_channels" if options.split_channels else "diarize",
            )
        self._channels = channels
        model = open_vad_model(self._settings.vad_model)
        count = channels if options.split_channels else 1
        self._cutters = [
            Cutter(options, SpeechDetector(model).probabilities, self._is_live)
            for _ in range(count)
        ]

    def _pieces(self, cuts_by_channel: list[list[Cut]]) -> list[Piece]:
        cuts = [(channel, cut) for channel, own in enumerate(cuts_by_channel) for cut in own]
        cuts.sort(key=lambda pair: pair[1].start_sample)
        held_from = min((cutter.held_from_sample for cutter in self._cutters), default=0)
        later_starts = [*(cut.start_sample for _, cut in cuts[1:]), held_from]
        pieces = [
            Piece(
                self._window(cut, channel),
                self._seconds(min(later, held_from)),
                self._loudness(cut),
                cut.continues,
            )
            for (channel, cut), later in zip(cuts, later_starts, strict=False)
        ]
        while len(self._recent_blocks) > 1 and self._recent_blocks[1][0] <= held_from:
            self._recent_blocks.popleft()
        return pieces

    def _window(self, cut: Cut, channel: int) -> Window:
        return Window(
            levelled(cut.samples),
            self._options,
            offset_s=self._seconds(cut.start_sample),
            channel=channel,
            speech=cut.speech,
            speech_probability=cut.speech_probability,
        )

    def _seconds(self, cutter_sample: int) -> float:
        return (self._first_sample + cutter_sample) / SAMPLE_RATE

    def _loudness(self, cut: Cut) -> Floats | None:
        if not self._recent_blocks:
            return None
        start = cut.start_sample - self._recent_blocks[0][0]
        recent = np.concatenate([block for _, block in self._recent_blocks], axis=1)
        magnitudes = np.abs(recent[:, start : start + len(cut.samples)])
        steps = np.arange(0, magnitudes.shape[1], LOUDNESS_STEP_SAMPLES)
        loudness: Floats = np.add.reduceat(magnitudes, steps, axis=1)
        return loudness
