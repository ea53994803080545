"""Turns blocks of a recording's audio into windows."""

import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from earful.audio.crosstalk import CrosstalkGate
from earful.audio.cutter import Cut, Cutter
from earful.audio.levels import OffsetFilter, gain_for
from earful.audio.mixing import Mixer
from earful.audio.quiet_speech import QuietSpeechRaiser
from earful.audio.vad import SpeechDetector, open_vad_model
from earful.errors import OptionError
from earful.pipeline.settling import ChannelUse
from earful.request.options import MAX_SPEAKER_CHANNELS, Options
from earful.request.settings import EngineSettings
from earful.window import SAMPLE_RATE, Floats, Window

LOUDNESS_STEP_SAMPLES = SAMPLE_RATE // 10
_LABELLING = ("apart", "louder")


@dataclass(frozen=True)
class Piece:
    window: Window
    horizon_s: float  # no later piece starts before this
    loudness: Floats | None  # with diarize, each channel's loudness in each step of the window
    continues: bool  # its speech goes on in the next piece

    def without_audio(self) -> "Piece":
        """It is as long, but takes no memory."""
        silence = np.broadcast_to(np.float32(0), self.window.samples.shape)
        return replace(self, window=replace(self.window, samples=silence))

    def divided(self, cuts_s: Sequence[float]) -> list["Piece"]:
        """`cuts_s` are times in the recording, at which the speaker changes."""
        window = self.window
        inner_s = [cut_s - window.offset_s for cut_s in cuts_s]
        *spans, last = itertools.pairwise([0.0, *inner_s, window.duration_s])
        parts = [
            Piece(window.part(*span), window.offset_s + span[1], None, False) for span in spans
        ]
        return [*parts, Piece(window.part(*last), self.horizon_s, None, self.continues)]


class Windower:
    """Audio passes through, in order: offset filter, mixer or crosstalk gate, raiser, cutter."""

    def __init__(
        self,
        options: Options,
        settings: EngineSettings,
        channel_use: ChannelUse = "mixed",
        joins_seams: bool = False,
    ) -> None:
        self._use = channel_use
        self._joins_seams = joins_seams
        self._options = options
        self._settings = settings
        self._first_sample = options.offset_ms * SAMPLE_RATE // 1000
        self._wanted_samples = options.duration_ms * SAMPLE_RATE // 1000
        self._channels = 0
        self._model = open_vad_model(settings.vad_model)
        self._offset_filter = OffsetFilter()
        self._mixer = Mixer(self._model)
        self._gate: CrosstalkGate | None = None
        self._raisers: list[QuietSpeechRaiser] = []
        self._cutters: list[Cutter] = []
        self._recent_blocks: deque[tuple[int, Floats]] = deque()  # with their first sample
        self._pushed_samples = 0

    @property
    def duration_s(self) -> float:
        return self._pushed_samples / SAMPLE_RATE

    @property
    def separate_channels(self) -> int:
        """How many channels' samples are held; 0 before the first block."""
        return self._channels if self._use == "louder" else len(self._cutters)

    def push(self, block: Floats, centre: int | None = None) -> list[Piece]:
        """`block` has shape (channels, samples). In surround sound, `centre` is one of them."""
        if not block.size:
            return []
        start = self._pushed_samples - self._first_sample
        self._pushed_samples += block.shape[1]
        self._settings.check_duration(self.duration_s)
        if not self._cutters:
            self._begin(len(block))
        stop = max(0, self._wanted_samples - start) if self._wanted_samples else None
        block = block[:, max(0, -start) : stop]
        if not block.size:
            return []
        if self._use in _LABELLING and len(block) != self._channels:  # the layout changed
            block = np.pad(block, ((0, self._channels), (0, 0)))[: self._channels]
        block = self._offset_filter.filtered(block)
        if self._use == "louder":
            self._recent_blocks.append((max(0, start), block))
        signals = self._gate.push(block) if self._gate else self._mixer.mixed(block, centre)[None]
        return self._pieces([self._cut(channel, signal) for channel, signal in enumerate(signals)])

    def finish(self) -> list[Piece]:
        cuts: list[list[Cut]] = [[] for _ in self._cutters]
        for channel, signal in enumerate(self._gate.finish() if self._gate else ()):
            cuts[channel] += self._cut(channel, signal)
        for channel, raiser in enumerate(self._raisers):
            cuts[channel] += self._cutters[channel].push(raiser.finish())
        for channel, cutter in enumerate(self._cutters):
            cuts[channel] += cutter.finish()
        return self._pieces(cuts)

    def _cut(self, channel: int, signal: Floats) -> list[Cut]:
        signal = self._raisers[channel].push(signal)
        return self._cutters[channel].push(signal) if len(signal) else []

    def _begin(self, channels: int) -> None:
        options = self._options
        if self._use in _LABELLING and not 2 <= channels <= MAX_SPEAKER_CHANNELS:
            raise OptionError(
                f"speakers are told apart by channel, which takes 2 to {MAX_SPEAKER_CHANNELS} "
                f"channels, but this audio {'is mono' if channels == 1 else f'has {channels}'}; "
                "speakers=voices works on any audio",
                "speakers" if options.speakers else "split_channels",
            )
        self._channels = channels
        count = channels if self._use in ("tracks", "apart") else 1
        self._gate = CrosstalkGate(count) if count > 1 else None
        self._raisers = [QuietSpeechRaiser(self._model) for _ in range(count)]
        self._cutters = [
            Cutter(options, SpeechDetector(self._model).probabilities, self._joins_seams)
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
        gain = gain_for(np.abs(cut.samples).max(initial=0))
        return Window(
            cut.samples * gain,
            self._options,
            offset_s=self._seconds(cut.start_sample),
            channel=channel,
            speech=cut.speech,
            speech_probability=cut.speech_probability,
            gain=float(gain),
            needs_words=cut.overlaps and self._joins_seams,
        )

    def _seconds(self, cutter_sample: int) -> float:
        return (self._first_sample + cutter_sample) / SAMPLE_RATE

    def _loudness(self, cut: Cut) -> Floats | None:
        if not self._recent_blocks:
            return None
        start = cut.start_sample - self._recent_blocks[0][0]
        steps = np.arange(0, len(cut.samples), LOUDNESS_STEP_SAMPLES)
        loudness = np.empty((self._channels, len(steps)), np.float32)
        for channel in range(self._channels):  # one at a time, since all at once take much memory
            recent = np.concatenate([block[channel] for _, block in self._recent_blocks])
            magnitudes = np.abs(recent[start : start + len(cut.samples)])
            loudness[channel] = np.add.reduceat(magnitudes, steps)
        return loudness
