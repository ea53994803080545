"""Lets a new conversion transcribe one sentence, to find out whether it works on this machine."""

import wave
from difflib import SequenceMatcher
from importlib.resources import files
from typing import Any

import numpy as np

from earful.engines.voxtral.engine import VoxtralEngine
from earful.errors import quoted
from earful.kernels.interface import Operations, Weights
from earful.models.voxtral.checkpoint import Checkpoint
from earful.request.options import Options
from earful.text.words import bare_words
from earful.transcript import text_of
from earful.window import Window

# Synthesized with Piper's en_US-ljspeech-medium, as tests/clips/garden.flac.
SENTENCE = "The children played in the garden until the sun went down."
_LEAST_LIKENESS = 0.8  # it allows a word or two to differ
_MOST_TOKENS = 24  # so that a model that babbles is not waited for


def trial_window() -> Window:
    with (files(__package__) / "data" / "trial.wav").open("rb") as file, wave.open(file) as audio:
        samples = np.frombuffer(audio.readframes(audio.getnframes()), "<i2") / np.float32(1 << 15)
    return Window(samples, Options(max_tokens=_MOST_TOKENS), language="en")


def run_trial(checkpoint: Checkpoint, operations: Operations, weights: Weights) -> dict[str, Any]:
    engine = VoxtralEngine(checkpoint, operations, weights, 1)
    engine.admit(0, trial_window())
    while (outcome := engine.step([0]).get(0)) is None:
        pass
    if isinstance(outcome, Exception):
        return {"fault": f"it failed on a test sentence ({outcome})"}
    return {"fault": fault_in(text_of(outcome.segments))}


def fault_in(text: str) -> str | None:
    if SequenceMatcher(None, bare_words(SENTENCE), bare_words(text)).ratio() >= _LEAST_LIKENESS:
        return None
    return f"it wrote {quoted(text.strip())} for the test sentence {quoted(SENTENCE)}"
