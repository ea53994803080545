"""Puts the same input to transformers and to a runtime."""

import numpy as np
from transformers import WhisperFeatureExtractor

from earful.engines.networks.whisper.features import log_mel
from earful.engines.networks.whisper.fold import plan_fold
from earful.engines.whisper.runtime import Feed


def their_features(samples, mel_bins=80):
    extract = WhisperFeatureExtractor(feature_size=mel_bins)
    return extract(samples, sampling_rate=16000, return_tensors="pt").input_features


def our_logits(rig, samples, tokens):
    """The first two tokens in one feed, and the others one at a time."""
    fold = plan_fold(len(samples), enabled=False)
    features = log_mel(samples, rig.checkpoint.dimensions.mel_bins, fold.convolved_positions)
    list(rig.runtime.encode(features, fold, 1))
    feeds = [Feed(1, 0, tokens[:2]), *(Feed(1, i, [t]) for i, t in enumerate(tokens) if i >= 2)]
    return np.array([rig.runtime.logits([feed])[1] for feed in feeds])
