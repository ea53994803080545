from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

from earful.engines.families import read_model
from earful.engines.voxtral.engine import VoxtralEngine
from earful.engines.voxtral.parameters import parameters_of
from earful.kernels.native.paths import runnable_paths
from earful.kernels.reference import NumpyOperations
from earful.kernels.torch.operations import TorchOperations
from earful.models.voxtral.dialect import checkpoint_of
from tests.kernels.conftest import in_process
from tests.voxtral import random_models

SUPPLIERS = {
    "numpy": NumpyOperations,
    "torch": lambda: TorchOperations(torch.device("cpu"), torch.float32),
    "half": lambda: TorchOperations(torch.device("cpu"), torch.float16),
    "int8": lambda: in_process(runnable_paths()[0]),
}


@dataclass
class Sample:
    """A random model, as a folder and as transformers runs it."""

    folder: Path
    oracle: torch.nn.Module

    @classmethod
    def written(cls, folder, kind, **sizes):
        return cls(folder, random_models.write_checkpoint(folder, kind, **sizes))

    def engine(self, supplier, rows=4):
        checkpoint, operations = checkpoint_of(read_model(self.folder)), SUPPLIERS[supplier]()
        weights = {name: operations.prepare(own) for name, own in parameters_of(checkpoint)}
        return VoxtralEngine(checkpoint, operations, weights, rows)


@pytest.fixture(scope="session")
def realtime(tmp_path_factory):
    """Its sliding windows are so short that a sentence outgrows them."""
    sizes = {"audio_sizes": {"sliding_window": 70}, "text_sizes": {"sliding_window": 45}}
    return Sample.written(tmp_path_factory.mktemp("realtime"), "voxtral_realtime", **sizes)


@pytest.fixture(scope="session")
def pausing(tmp_path_factory):
    """Like the real Realtime, it writes padding between its words."""
    return Sample.written(tmp_path_factory.mktemp("pausing"), "voxtral_realtime", words=6)


@pytest.fixture(scope="session")
def offline(tmp_path_factory):
    return Sample.written(tmp_path_factory.mktemp("offline"), "voxtral")


def run(engine, *windows):
    outcomes = {}
    for key, window in enumerate(windows):
        engine.admit(key, window)
    while waiting := [key for key in range(len(windows)) if key not in outcomes]:
        outcomes |= engine.step(waiting)
    for outcome in outcomes.values():
        if isinstance(outcome, Exception):
            raise outcome
    return [outcomes[key] for key in range(len(windows))]


def tokens_of(result):
    return [token for segment in result.segments for token in segment.tokens]
