"""The two models: one hears who speaks when within 10 s, the other turns a voice into a vector."""

import numpy as np

from earful.host import onnx
from earful.speakers.features import BINS
from earful.window import SAMPLE_RATE, Floats

VIEW_SAMPLES = 10 * SAMPLE_RATE  # what the segmentation model sees at once
VIEW_FRAMES = 589
FRAME_SAMPLES = 270
FIRST_CENTRE_SAMPLE = 495
FRAME_S = FRAME_SAMPLES / SAMPLE_RATE
_POOLED_STEPS = 200  # CAM++ averages its features over windows of this length
# Each of the segmentation model's classes is a set of the three voices that it can tell apart.
VOICES_IN_CLASS = np.array(
    [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32
)


class Segmenter:
    def __init__(self, session: onnx.Session) -> None:
        self._session = session

    def classes(self, samples: Floats) -> Floats:
        """For each of VIEW_FRAMES frames, the probability of each row of VOICES_IN_CLASS."""
        (logits,) = self._session.run(["logits"], {"input_values": samples[None, None]})
        return np.asarray(np.exp(logits[0]))


class Embedder:
    """Raises if the model does not take (batch, steps, BINS) and give a vector."""

    def __init__(self, session: onnx.Session) -> None:
        self._session = session
        self._input = session.get_inputs()[0].name
        trial = np.random.default_rng(0).standard_normal((100, BINS), np.float32)
        if self.embedding(trial).ndim != 1:
            raise ValueError("it gives no single vector")

    def embedding(self, features: Floats) -> Floats:
        """A vector of length 1. Those of one voice have a high dot product."""
        centred = features - features.mean(axis=0)
        if not onnx.AVERAGES_PARTIAL_WINDOWS:  # so repeat the speech until it fills whole ones
            centred = np.pad(centred, ((0, -len(centred) % _POOLED_STEPS), (0, 0)), "wrap")
        return unit(self._session.run(None, {self._input: centred[None]})[0][0])


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))
