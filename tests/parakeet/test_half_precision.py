"""The real Parakeet in float16, as a GPU runs it."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from earful.engines.families import find_model, read_model
from earful.engines.parakeet.engine import ParakeetEngine
from earful.engines.parakeet.parameters import parameters_of
from earful.kernels.torch.operations import TorchOperations
from earful.transcript import text_of
from earful.window import Window
from harness import spoken
from tests.parakeet.test_engine import alone


@pytest.mark.slow
def test_speech_keeps_its_words_and_a_click_does_not_overflow(monkeypatch):
    linear, peaks = functional.linear, []

    def summed_in_float32(*tensors):
        """So it is on a GPU. A CPU's own float16 products would take minutes."""
        result = linear(*(None if each is None else each.float() for each in tensors))
        peaks.append(result.abs().max())
        return result.half()

    def engine_in(dtype):
        operations = TorchOperations(torch.device("cpu"), dtype)
        weights = {name: operations.prepare(own) for name, own in parameters_of(checkpoint)}
        return ParakeetEngine(checkpoint, operations, weights, 1)

    checkpoint, garden = read_model(find_model("parakeet")), Window(spoken.samples("garden"))
    exact = text_of(alone(engine_in(torch.float32), garden).segments)
    assert spoken.TEXTS["garden"].rstrip(".") in exact
    monkeypatch.setattr(functional, "linear", summed_in_float32)
    engine = engine_in(torch.float16)
    assert text_of(alone(engine, garden).segments) == exact
    click = np.zeros(30 * 16000, np.float32)
    click[240_480] = 1  # here the checkpoint's own subsampling gives 82,000
    assert alone(engine, Window(click)).segments == ()
    assert max(peaks) < torch.finfo(torch.float16).max / 4
