"""Realtime's encoder. It takes a window a few positions at a time, and can go on where it was."""

from collections.abc import Sequence

import numpy as np

from earful.engines.networks.llama import Llama
from earful.engines.voxtral import timing
from earful.engines.voxtral.rows import Row, Shelf
from earful.engines.voxtral.variant import Encoding, projected
from earful.kernels.interface import NO_ROW, Indices, Operations, Tensor, Weights
from earful.models.mel import FFT_SAMPLES, hann_window, mel_energies
from earful.models.voxtral.layout import FRAMES_PER_TOKEN, Layout
from earful.window import Floats

SLOTS = timing.MAX_POSITIONS * FRAMES_PER_TOKEN
_POSITIONS_A_STEP = 36  # for each window that the device likes to encode at once
_FLOOR_BELS = 1.5 - 8  # fixed, since the loudest sound may be yet to come


class CausalEncoder:
    """Its rows are not the decoder's. They are ten times as large, so a window that is all there
    is encoded in one go, and leaves its row to the next."""

    def __init__(self, layout: Layout, operations: Operations, weights: Weights, rows: int) -> None:
        self._layout, self._operations, self._weights = layout, operations, weights
        self._layers = Llama("encoder.layers", layout.encoder, operations, weights, rows, SLOTS)
        self._shelf = Shelf[Floats](rows)
        self._rows: dict[Encoding, Row[Floats]] = {}

    def step(self, encodings: Sequence[Encoding]) -> None:
        room = _POSITIONS_A_STEP * self._operations.window_batch
        spans: dict[Encoding, range] = {}
        for encoding in encodings:
            if room:
                start = len(self._row_of(encoding).done)
                spans[encoding] = range(start, min(encoding.plan.positions, start + room))
                room -= len(spans[encoding])
        audio = iter(self._encode({encoding: span for encoding, span in spans.items() if span}))
        for encoding, span in spans.items():
            done = self._rows[encoding].done
            done += [next(audio) for _ in span]
            if len(done) >= encoding.plan.positions:
                encoding.audio = done.copy()
                self.drop(encoding)

    def drop(self, encoding: Encoding) -> None:
        if row := self._rows.pop(encoding, None):
            self._shelf.put_back(row)

    def _row_of(self, encoding: Encoding) -> Row[Floats]:
        if encoding not in self._rows:
            self._rows[encoding], shared = self._shelf.take(encoding.window)
            del self._rows[encoding].done[timing.settled_positions(shared) :]
        return self._rows[encoding]

    def _encode(self, spans: dict[Encoding, range]) -> list[Floats]:
        if not spans:
            return []
        operations, weights = self._operations, self._weights
        rows, frames = list[int](), list[int]()
        for encoding, span in spans.items():
            own = range(span.start * FRAMES_PER_TOKEN, span.stop * FRAMES_PER_TOKEN)
            rows += [self._rows[encoding].index] * len(own)
            frames += own
        x = self._layers.extend(self._convolved(spans), rows, frames)
        x = operations.rms_norm(x, self._layout.encoder.norm_epsilon, weights["encoder.norm"])
        return list(projected(operations, weights, x, len(frames) // FRAMES_PER_TOKEN))

    def _convolved(self, spans: dict[Encoding, range]) -> Tensor:
        """Both convolutions look only back, and less far than one position. So they keep no state,
        and get the position before each span again."""
        mels: list[Floats] = []
        first_taps, second_taps = [], []
        for encoding, span in spans.items():
            start, before = len(mels) * timing.MELS_PER_POSITION, min(1, span.start)
            positions = range(span.start - before, span.stop)
            mels += [
                _log_mel(encoding.window.samples, at, self._layout.mel_bins) for at in positions
            ]
            every = np.arange(len(positions) * timing.MELS_PER_POSITION)
            first_taps.append(_up_to(every, start))
            second_taps.append(_up_to(every[before * timing.MELS_PER_POSITION + 1 :: 2], start))
        operations = self._operations
        x = operations.take_rows(operations.send(np.concatenate(mels)), np.concatenate(first_taps))
        x = operations.linear(x, self._weights["encoder.conv1"], "gelu")
        x = operations.take_rows(x, np.concatenate(second_taps))
        return operations.linear(x, self._weights["encoder.conv2"], "gelu")


def _up_to(lasts: Indices, start: int) -> Indices:
    """The three frames that end with each of `lasts`, where frame 0 is in the row `start`."""
    frames = lasts[:, None] + np.array([-2, -1, 0])
    return np.where(frames >= 0, start + frames, NO_ROW)


def _log_mel(samples: Floats, position: int, mel_bins: int) -> Floats:
    """One position at a time, so that its bits do not depend on how the audio was divided."""
    first = (position - timing.LEADING_POSITIONS) * timing.SAMPLES_PER_POSITION - FFT_SAMPLES // 2
    padded = np.zeros(timing.SAMPLES_PER_POSITION + FFT_SAMPLES, np.float32)
    own = samples[max(0, first) : max(0, first + len(padded))]
    padded[max(0, -first) :][: len(own)] = own
    bels = np.log10(np.maximum(mel_energies(padded, hann_window(), mel_bins), 1e-10))
    features: Floats = (np.maximum(bels, _FLOOR_BELS) + 4) / 4
    return features
