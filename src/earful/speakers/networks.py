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

    def classes(self, views: Floats) -> Floats:
        """For each view and each of its frames, the probability of each row of VOICES_IN_CLASS."""
        (logits,) = self._session.run(["logits"], {"input_values": views[:, None]})
        return np.asarray(np.exp(logits))


class Embedder:
    """Raises if the model does not take (batch, steps, BINS) and give vectors."""

    def __init__(self, session: onnx.Session) -> None:
        self._session = session
        (banks,) = session.get_inputs()
        self._input, self._takes_batches = banks.name, banks.shape[0] != 1
        trial = np.random.default_rng(0).standard_normal((2, 48, BINS), np.float32)
        if self.embeddings(trial).shape[:-1] != (2,):
            raise ValueError("it gives no single vector")

    def embeddings(self, banks: Floats) -> Floats:
        """A vector of length 1 for each filter bank. Those of one voice have a high dot product."""
        centred = banks - banks.mean(axis=1, keepdims=True)
        if not onnx.AVERAGES_PARTIAL_WINDOWS:  # so repeat the speech until it fills whole ones
            missing = -banks.shape[1] % _POOLED_STEPS
            centred = np.pad(centred, ((0, 0), (0, missing), (0, 0)), "wrap")
        batches = [centred] if self._takes_batches else centred[:, None]
        found = [self._session.run(None, {self._input: batch})[0] for batch in batches]
        return unit(np.concatenate(found))


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))
