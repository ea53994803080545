"""The predictor, which remembers the text so far, and the joint, which scores what comes next."""

import numpy as np

from earful.kernels.interface import Operations, Tensor, Transducer, Weights
from earful.models.parakeet.checkpoint import Checkpoint, Dimensions
from earful.window import Floats


def first_states(sizes: Dimensions) -> Floats:
    """Each layer of the predictor has hidden values, and then cells."""
    return np.zeros((2 * sizes.predictor_layers, sizes.predictor_width), np.float32)


def transducer_of(checkpoint: Checkpoint, operations: Operations, weights: Weights) -> Transducer:
    sizes = checkpoint.dimensions

    def one_round(x: Tensor, frames: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        new_states: list[Tensor] = []
        for index, (hidden, cells) in enumerate(zip(states[::2], states[1::2], strict=True)):
            past = operations.linear(hidden, weights[f"predictor.{index}.hidden"])
            sums = operations.linear(x, weights[f"predictor.{index}.input"], residual=past)
            x, cells = operations.lstm(sums, cells)
            new_states += x, cells
        joined = operations.linear(x, weights["predictor.out"], residual=frames)
        return operations.linear(operations.rectify(joined), weights["joint"]), new_states

    embedding, blank = weights["predictor.embedding"], checkpoint.vocabulary.blank
    return Transducer(one_round, embedding, sizes.vocabulary_size, blank, sizes.durations)
