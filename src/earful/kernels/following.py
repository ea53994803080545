"""What the suppliers of a `Follower` share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from earful.kernels.interface import Follower, Operations, Start, Steps, Transducer
from earful.window import Floats

CHOICE = np.dtype([("token", np.int32), ("logprob", np.float32), ("duration", np.int32)])


def single_round_follower(operations: Operations, network: Transducer) -> Follower:
    """For a supplier that cannot feed its results back by itself."""

    def follow(starts: Sequence[Start], most_rounds: int) -> list[Steps]:
        tokens = operations.embed((network.embedding, np.array([own.token for own in starts])))
        frames = operations.send([own.frames[0] for own in starts])
        by_kind = np.array([own.states for own in starts]).swapaxes(0, 1)
        scores, states = network.one_round(tokens, frames, list(map(operations.send, by_kind)))
        scores, *states = operations.fetch([scores, *states])
        logits, of_durations = np.hsplit(scores, [network.tokens])
        choices = np.empty(len(starts), CHOICE)
        choices["token"] = logits.argmax(axis=1)
        choices["logprob"] = -np.log(np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1))
        choices["duration"] = np.take(network.durations, of_durations.argmax(axis=1))
        return steps_of(choices[None], logits[None], np.stack(states, axis=1)[None])

    return follow


def steps_of(choices: NDArray[np.void], logits: Floats, states: Floats) -> list[Steps]:
    """The arrays go by round and then by row."""
    return [
        Steps(own, logits[:, row], states[:, row]) for row, own in enumerate(choices.T.tolist())
    ]
