"""KL divergence per token from the unmodified model, with the same tokens forced on both."""

import argparse

import numpy as np

from benchmarks.common.measure import exit_if_missed, expect, report
from earful.engines.networks.whisper.features import log_mel
from earful.engines.networks.whisper.fold import plan_fold
from earful.engines.whisper.loading import load_whisper
from earful.engines.whisper.runtime import Feed
from earful.engines.whisper.search.rules import Rules
from earful.models.store.locate import locate
from earful.models.whisper.from_hugging_face import read_whisper_folder
from earful.request.settings import EngineSettings
from harness import corpus
from harness.audio import RATE, read_samples

VARIANTS = {
    "folding alone": ("float32", True),
    "int8 alone": ("int8", False),
    "defaults": ("int8", True),
}
LIMITS = {"base": 0.005, "small": 0.0025}


def log_probabilities(checkpoint, runtime, samples, fold, timestamps, forced=None):
    """Of each next token, and the tokens: greedy ones, unless they are forced."""
    vocabulary, plan = checkpoint.vocabulary, plan_fold(len(samples), fold, runtime.traits.anchors)
    features = log_mel(samples, checkpoint.dimensions.mel_bins, plan.convolved_positions)
    list(runtime.encode(features, plan, 0))
    fed = [vocabulary.start, vocabulary.languages["en"], vocabulary.transcribe]
    fed += [] if timestamps else [vocabulary.no_timestamps]
    rules = Rules(vocabulary, timestamps, vocabulary.non_speech)
    rows, tokens, position = [], [], 0
    while vocabulary.end not in tokens and len(tokens) < 200:
        logits = runtime.logits([Feed(0, position, fed)])[0].astype(np.float64)
        rows.append(logits - np.logaddexp.reduce(logits))
        if forced:
            tokens.append(forced[len(tokens)])
        else:  # the likeliest token alone would seldom be a timestamp, since those share their odds
            (chosen,) = runtime.decode([Feed(0, position, fed, rules.choice(tokens))])
            tokens.append(chosen.tokens[0])
        position, fed = position + len(fed), tokens[-1:]
    return np.array(rows), tokens


def divergences(model, clips, variants, timestamps, kernels):
    """The mean for each variant; with timestamps, also over text and timestamp tokens apart."""
    checkpoint = read_whisper_folder(path := locate(model))
    settings = {
        "float32": EngineSettings(precision="float32"),
        "int8": EngineSettings(kernels=kernels),
    }
    runtimes = {
        precision: load_whisper(path, checkpoint, own).new_runtime(0)
        for precision, own in settings.items()
    }
    found, is_time = {name: [] for name in variants}, []
    for clip in clips:
        samples = read_samples(clip.path)[: 30 * RATE]
        exact, tokens = log_probabilities(
            checkpoint, runtimes["float32"], samples, False, timestamps
        )
        is_time += [token >= checkpoint.vocabulary.first_timestamp for token in tokens]
        for name in variants:
            precision, fold = VARIANTS[name]
            rows, _ = log_probabilities(
                checkpoint, runtimes[precision], samples, fold, timestamps, tokens
            )
            found[name] += list((np.exp(exact) * (exact - rows)).sum(axis=1))
    means = {}
    for name, values in found.items():
        means[name] = float(np.mean(values))
        if timestamps:
            means[f"{name}, at text"] = float(np.mean(values, where=np.logical_not(is_time)))
            means[f"{name}, at timestamps"] = float(np.mean(values, where=is_time))
    return means


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--clips", type=int, default=20)
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS))
    parser.add_argument("--timestamps", action="store_true", help="decode with timestamp tokens")
    parser.add_argument("--kernels", default="auto")
    arguments = parser.parse_args()
    clips = corpus.clips("clips", arguments.clips)
    found = divergences(
        arguments.model, clips, arguments.variants, arguments.timestamps, arguments.kernels
    )
    for name, value in found.items():
        report(f"{arguments.model}, {name}: nats per token", f"{value:.5f}")
        if name in VARIANTS:
            limit = LIMITS.get(arguments.model, float("inf"))
            expect(value <= limit, f"{name}: at most {limit}")
    exit_if_missed()
