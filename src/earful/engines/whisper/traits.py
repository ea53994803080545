"""Finds out, once, whether a Whisper model departs from the usual, as large-v3-turbo does."""

import itertools
import math

import numpy as np

from earful.engines.networks.whisper.encoder import Clip
from earful.engines.networks.whisper.features import log_mel
from earful.engines.networks.whisper.fold import anchors_among, plan_fold
from earful.engines.whisper.network import Encoder
from earful.engines.whisper.rows import Rows
from earful.engines.whisper.runtime import Feed, Traits
from earful.kernels.interface import Operations, Weights
from earful.models.whisper.checkpoint import Checkpoint

# No input shows whether a model was trained to translate, so turbo is known by its layers.
_TURBO_LAYERS = (32, 4)
# On silence, a model that has unlearnt the no-speech token gives it less than this.
_UNLEARNT_PROBABILITY = 1e-6


def measure_traits(checkpoint: Checkpoint, operations: Operations, weights: Weights) -> Traits:
    sizes, vocabulary = checkpoint.dimensions, checkpoint.vocabulary

    def silence(is_folded: bool) -> Clip:
        fold = plan_fold(0, is_folded)
        features = log_mel(np.zeros(0, np.float32), sizes.mel_bins, fold.convolved_positions)
        return Clip(0, features, fold)

    whole = silence(is_folded=False)
    states = Encoder(sizes, operations, weights).states([whole])
    before_last_layer = next(itertools.islice(states, sizes.encoder_layers - 1, None))
    (late_states,) = operations.fetch([before_last_layer])

    rows, folded = Rows(checkpoint, Traits(), operations, weights, 1), silence(is_folded=True)
    list(rows.encode(folded.features, folded.fold, folded.row))
    (controls,) = rows.decode([Feed(folded.row, 0, [vocabulary.start])])
    no_speech_logprob = controls.logprobs[controls.tokens.index(vocabulary.no_speech)]

    is_turbo = (sizes.encoder_layers, sizes.decoder_layers) == _TURBO_LAYERS
    return Traits(
        translates=vocabulary.multilingual and not is_turbo,
        reports_silence=no_speech_logprob >= math.log(_UNLEARNT_PROBABILITY),
        anchors=anchors_among(late_states[: len(whole.fold.positions)]),
    )
