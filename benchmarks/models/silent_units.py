"""Finds the units of Parakeet's feed-forward layers that never fire, and checks their table."""

import argparse

import numpy as np

from benchmarks.common.measure import exit_if_missed, expect, report
from earful.engines.parakeet.encoder import Encoder
from earful.engines.parakeet.features import log_mel
from earful.engines.parakeet.parameters import parameters_of
from earful.engines.parakeet.silent_units import table_path
from earful.kernels.interface import Linear
from earful.kernels.native.library import shared_team
from earful.kernels.native.operations import NativeOperations
from earful.kernels.native.packing import SPREAD_BLOCK
from earful.kernels.native.paths import choose_library
from earful.kernels.native.program import Program
from earful.models.parakeet.checkpoint import read_parakeet
from earful.models.store.locate import locate
from harness import corpus
from harness.audio import RATE, read_samples
from harness.models.parakeet_oracle import run_to_end

# The most that a silent unit ever adds to one frame, as a share of its layer's usual output. Few
# units lie anywhere near it: they stay below a tenth of that, or reach ten times as much.
SILENT_SHARE = 0.002
MOST_ERROR = 0.005  # rounding to 8 bits changes a layer's output by about 0.02
FOUND_ON, CHECKED_ON = ("languages", "commands", "nonspeech"), ("clips", "spontaneous", "callers")


class WatchedEncoder(Encoder):
    """It has all its units, and shows them to `watch`."""

    def _feed_forward(self, name, x):
        operations, weights = self._operations, self._weights
        hidden = operations.linear(x, weights[f"{name}.in"], "silu")
        added = operations.linear(hidden, weights[f"{name}.out"])
        self.watch(name, *operations.fetch([hidden, added]))
        return operations.linear(hidden, weights[f"{name}.out"], residual=x)


def sounds(sets, count):
    noise = np.random.default_rng(0).standard_normal(4 * RATE, np.float32)
    yield from (noise, noise * (np.arange(len(noise)) % RATE == 0), 0 * noise)
    for name in sets:
        yield from (read_samples(clip.path)[: 20 * RATE] for clip in corpus.clips(name, count))


def measured(encoder, lengths, all_sounds, table):
    """For each layer: its units' largest shares, and the share that the silent ones add in all."""
    peaks, frames, powers, lost = {}, {}, {}, {}

    def watch(name, hidden, added):
        parts = hidden * lengths[name]
        peaks[name] = np.maximum(peaks.get(name, 0), np.abs(parts).max(axis=0))
        frames[name] = frames.get(name, 0) + len(added)
        powers[name] = powers.get(name, 0) + np.square(added).sum()
        lost[name] = lost.get(name, 0) + np.square(parts[:, table.get(name, [])]).sum()

    encoder.watch = watch
    for samples in all_sounds:
        features = log_mel(encoder._operations, samples, encoder._sizes.mel_bins)
        run_to_end(encoder.encode([features]), lambda _: None)
    shares = {name: peaks[name] / np.sqrt(powers[name] / frames[name]) for name in peaks}
    return shares, max(np.sqrt(lost[name] / powers[name]) for name in peaks)


def silent_among(shares):
    """The quietest, in whole blocks, since the kernels would pad the rest."""
    count = (shares < SILENT_SHARE).sum() // SPREAD_BLOCK * SPREAD_BLOCK
    return shares.argsort().argsort() < count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="parakeet")
    parser.add_argument("--clips", type=int, help="use only this many of each set")
    parser.add_argument("--write", action="store_true", help="then raise VERSION in parameters.py")
    arguments, library = parser.parse_args(), choose_library("auto")
    checkpoint = read_parakeet(locate(arguments.model))
    operations = NativeOperations(Program(library, shared_team(library, 1)))
    operations.planned = lambda function: function  # a plan could not stop to show its units
    weights, lengths = {}, {}
    for name, parameter in parameters_of(checkpoint):
        weights[name] = operations.prepare(parameter)
        if isinstance(parameter, Linear) and name.endswith(".out"):
            lengths[name.removesuffix(".out")] = np.linalg.norm(parameter.weight, axis=0)
    encoder = WatchedEncoder(checkpoint.dimensions, operations, weights)
    if arguments.write:
        shares, _ = measured(encoder, lengths, sounds(FOUND_ON, arguments.clips), {})
        table = {name: silent_among(own) for name, own in shares.items()}
        np.savez_compressed(table_path(checkpoint), **table)
    table = dict(np.load(table_path(checkpoint)))
    shares, error = measured(encoder, lengths, sounds(CHECKED_ON, arguments.clips), table)
    report("silent units", f"{np.mean(list(table.values())):.1%}")
    loudest = max(shares[name][is_silent].max(initial=0) for name, is_silent in table.items())
    report("on other speech, the most that one adds to one frame", f"{loudest:.2%}")
    report("what they all add to a layer's output, in the worst layer", f"{error:.3%}")
    expect(error < MOST_ERROR, f"they add less than {MOST_ERROR:.1%}")
    exit_if_missed()


if __name__ == "__main__":
    main()
