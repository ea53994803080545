"""The accuracy gate: a change that costs one point of word errors must fail.

The slightest change in rounding, such as another CPU, makes the model choose other words in about
one clip of eight. A single run is therefore too noisy to judge by half a point. So the gate repeats
the run, at a slightly different volume each time, until the mean rules out a loss of one point.
"""

import math
import statistics
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import corpus
from harness.audio import read_samples

# The word errors of whisper-tiny with the default options, in percent: the mean of several runs
# over `clips`, and the standard deviation of one. docs/development.md says how to measure them.
BASELINE, NOISE = 11.6, 0.25
LOSS = 1.0
MAX_RUNS = 4


def rules_out_a_loss(measure):
    """`measure(run)` gives that run's word errors. No more runs are made than are needed."""
    rates = []
    for run in range(MAX_RUNS):
        rates.append(measure(run))
        if statistics.mean(rates) < BASELINE + LOSS - 3 * NOISE / math.sqrt(len(rates)):
            return True
    return False


def word_errors(transcriber, clips, run):
    def transcribe(clip):
        return transcriber.transcribe(read_samples(clip.path) * (1 - 0.003 * run)).text

    with ThreadPoolExecutor(8) as threads:
        return corpus.clips_error_rate(clips, list(threads.map(transcribe, clips)))


@pytest.mark.timeout(900)
def test_the_defaults_have_not_lost_a_point(tiny, real_speech):
    clips, rates = real_speech("clips"), []
    assert len(clips) == 180, "the baseline holds only for the corpus in docs/development.md"

    def measure(run):
        rates.append(word_errors(tiny, clips, run))
        print(f"word errors: {rates[-1]:.2f}%")
        return rates[-1]

    assert rules_out_a_loss(measure), f"word errors rose from {BASELINE}% to {rates}"
    assert statistics.mean(rates) > BASELINE - LOSS, "accuracy has improved: lower BASELINE"


@pytest.mark.parametrize(("loss", "fewest", "most"), [(0, 1000, 1000), (1, 0, 10)])
def test_the_gate_tells_a_loss_of_one_point_from_noise(loss, fewest, most):
    dice = np.random.default_rng(0)
    passes = [rules_out_a_loss(lambda _: dice.normal(BASELINE + loss, NOISE)) for _ in range(1000)]
    assert fewest <= sum(passes) <= most


if __name__ == "__main__":
    import earful

    with earful.Transcriber("tiny") as model:
        measured = [word_errors(model, corpus.clips("clips"), run) for run in range(8)]
    print(f"BASELINE, NOISE = {statistics.mean(measured):.2f}, {statistics.stdev(measured):.2f}")
