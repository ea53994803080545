"""What the suppliers of `Operations.follow` share."""

from collections.abc import Sequence

import numpy as np

from earful.kernels.interface import Operations, Start, Step, Tensor, Transducer
from earful.window import Floats


def first_inputs(
    operations: Operations, network: Transducer, starts: Sequence[Start]
) -> tuple[Tensor, Tensor, list[Tensor]]:
    tokens = operations.embed((network.embedding, np.array([start.token for start in starts])))
    frames = operations.send([start.frames[0] for start in starts])
    by_kind = np.array([start.states for start in starts]).swapaxes(0, 1)
    return tokens, frames, list(map(operations.send, by_kind))


def follow_once(
    operations: Operations, network: Transducer, starts: Sequence[Start]
) -> list[list[Step]]:
    """A single round, for a supplier that cannot feed its results back by itself."""
    scores, new_states = network.one_round(*first_inputs(operations, network, starts))
    scores, *new_states = operations.fetch([scores, *new_states])
    logits, of_durations = np.hsplit(scores, [network.tokens])
    logprobs = -np.log(np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1))
    durations = np.take(network.durations, of_durations.argmax(axis=1))
    choices = np.stack([logits.argmax(axis=1), logprobs, durations], axis=1)
    return steps_of(choices[None], logits[None], np.stack(new_states, axis=1)[None])


def steps_of(choices: Floats, logits: Floats, states: Floats) -> list[list[Step]]:
    """The arrays go by round and then by row. A choice is a token, its logprob and its duration."""
    return [
        [
            Step(int(token), logprob, int(duration), own_logits, own_states)
            for (token, logprob, duration), own_logits, own_states in zip(
                choices[:, row].tolist(), logits[:, row], states[:, row], strict=True
            )
        ]
        for row in range(choices.shape[1])
    ]
