import functools
from typing import NamedTuple

import numpy as np
import pytest

from earful.speakers.loading import open_voice_models
from harness import corpus
from harness.audio import RATE, read_samples, silence, wav
from harness.models.voice_model import embedding_model


@functools.cache
def clip(name):
    return read_samples(corpus.corpus_folder() / "clips" / f"{name}.flac")


class Interview(NamedTuple):
    """A man and a woman take two turns each, with no pause long enough to end a window."""

    turns: list  # of samples
    man: bytes  # another sentence of his, as is the next of hers
    woman: bytes
    stranger: bytes
    landmarks = ("average", "credit", "awful", "begin")  # a word of each turn

    @property
    def samples(self):
        return np.concatenate(self.turns)

    @property
    def audio(self):
        return wav(self.samples)

    @property
    def ends_s(self):
        return np.cumsum([len(turn) / RATE for turn in self.turns])

    def panned(self, his, hers):
        """Each of them has these gains in the channels."""
        return np.concatenate(list(map(np.outer, self.turns, [his, hers] * 2)))

    def speakers_in(self, lines):
        """Who says each landmark, given pairs of speaker and text."""
        lines = list(lines)
        return [who for word in self.landmarks for who, text in lines if word in text.lower()]


@pytest.fixture(scope="session")
def interview(real_speech):
    said = ["3005-163389-0004", "3331-159605-0001", "3005-163389-0002", "3331-159605-0006"]
    references = ["3005-163389-0007", "3331-159605-0004", "2414-128291-0009"]
    turns = [np.append(clip(name), silence(0.1)) for name in said]
    return Interview(turns, *(wav(clip(name)) for name in references))


@pytest.fixture(scope="session")
def speaker_model():
    """The other model for voices is downloaded too."""
    open_voice_models(path := str(embedding_model()), may_download=True)
    return path
