"""`Operations.follow` on our kernels: one round's instructions, run again and again."""

import itertools
from collections.abc import Sequence

import numpy as np

from earful.kernels.following import first_inputs, steps_of
from earful.kernels.interface import Operations, Start, Step, Transducer
from earful.kernels.native.program import Buffer, Fields, Program, checked

_FRAMES_A_ROUND = 3  # more than speech takes. In a pause, the rounds then end early.


def follow(
    operations: Operations,
    program: Program,
    network: Transducer,
    starts: Sequence[Start],
    most_rounds: int,
) -> list[list[Step]]:
    """follow.c describes the instructions that are added here."""
    program.run()
    tokens, frames, states = first_inputs(operations, network, starts)
    logits, new_states = network.one_round(tokens, frames, states)
    rows, width = checked(tokens, None, None)
    _, columns = checked(logits, rows, network.tokens + len(network.durations))
    for each in (frames, *states, *new_states):
        checked(each, rows, width)
    if network.embedding.shape[0] < network.tokens:
        raise ValueError(f"the embedding has fewer than {network.tokens} tokens")

    def for_each_step(*shape: int) -> Buffer:
        return Buffer(np.empty((most_rounds, rows, *shape), np.float32))

    def integers(values: Sequence[int]) -> Buffer:
        return Buffer(np.array(values, np.int32))

    rounds, choices, kept_logits = integers([0]), for_each_step(3), for_each_step(columns)
    program.add(
        "choose_best", logits, rows, network.tokens, integers(network.durations),
        len(network.durations), rounds, choices, kept_logits,
    )  # fmt: skip
    walk = Fields(rounds, choices, rows, network.blank, width)
    kept_states = for_each_step(len(states), width)
    for index, (state, new_state) in enumerate(zip(states, new_states, strict=True)):
        program.add("keep_state", walk, new_state, state, kept_states, index, len(states))
    coming = [start.frames[: _FRAMES_A_ROUND * most_rounds] for start in starts]
    stops = list(itertools.accumulate(map(len, coming)))
    program.add(
        "move_on", walk, network.embedding, network.embedding.dtype == np.float16,
        Buffer(np.concatenate(coming, dtype=np.float32)), integers([0, *stops[:-1]]),
        integers(stops), tokens, frames,
    )  # fmt: skip
    program.repeat(most_rounds)
    done = slice(rounds.array[0])
    return steps_of(
        choices.array[done], kept_logits.array[done, :, : network.tokens], kept_states.array[done]
    )
