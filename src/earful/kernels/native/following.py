"""A `Follower` on our kernels: one round's instructions, run again and again."""

from collections.abc import Sequence

import numpy as np

from earful.kernels.following import CHOICE, steps_of
from earful.kernels.interface import Start, Steps, Transducer
from earful.kernels.native.program import Buffer, Fields, Program, checked, stack

_MOST_FRAMES = 96  # of a row, in one call. In a pause, the rounds then end early.
_KEPT_ROUNDS = 4  # each is recorded for one number of rows


class NativeFollower:
    def __init__(self, program: Program, network: Transducer) -> None:
        if network.embedding.shape[0] < network.tokens:
            raise ValueError(f"the embedding has fewer than {network.tokens} tokens")
        self._program, self._network = program, network
        self._rounds: dict[int, _Round] = {}  # the one that was used last stands last

    def __call__(self, starts: Sequence[Start], most_rounds: int) -> list[Steps]:
        rows, rounds = len(starts), self._rounds
        own = rounds.pop(rows, None) or _Round(self._program, self._network, starts)
        rounds[rows] = own
        if len(rounds) > _KEPT_ROUNDS:
            del rounds[next(iter(rounds))]
        return own.repeated(starts, most_rounds)


class _Round:
    """For as many rows as there are starts. follow.c describes its instructions."""

    def __init__(self, program: Program, network: Transducer, starts: Sequence[Start]) -> None:
        self._program, self._tokens = program, network.tokens
        rows, (state_count, width) = len(starts), starts[0].states.shape
        if network.embedding.shape[1] != width:
            raise ValueError(f"the embedding is not as wide as the states, which have {width}")
        self._walkers = np.zeros((rows, 3), np.int32)
        self._frames = np.empty((rows, _MOST_FRAMES, width), np.float32)
        self._states = np.zeros((state_count, rows, width), np.float32)
        self._rounds_done = np.zeros(1, np.int32)
        walk = Buffer(self._walkers), rows, width, network.tokens
        with program.recording() as self._recording:
            tokens, frames = program.new(rows, width), program.new(rows, width)
            program.add(
                "begin_round", *walk, network.embedding, network.embedding.dtype == np.float16,
                Buffer(self._frames), _MOST_FRAMES, tokens, frames,
            )  # fmt: skip
            logits, new_states = network.one_round(tokens, frames, list(map(Buffer, self._states)))
            checked(logits, rows, network.tokens + len(network.durations))
            stacked = stack(program, new_states)
            checked(stacked, state_count * rows, width)
        self._ending = Fields(
            *walk, network.blank, Buffer(np.array(network.durations, np.int32)),
            len(network.durations), state_count, logits, stacked, Buffer(self._states),
            Buffer(self._rounds_done),
        )  # fmt: skip

    def repeated(self, starts: Sequence[Start], most_rounds: int) -> list[Steps]:
        program, (state_count, rows, width) = self._program, self._states.shape
        for row, start in enumerate(starts):
            coming = start.frames[:_MOST_FRAMES]
            self._frames[row, : len(coming)], self._states[:, row] = coming, start.states
            self._walkers[row] = start.token, 0, len(coming)
        self._rounds_done[0] = 0
        choices = np.empty((most_rounds, rows), CHOICE)
        logits = np.empty((most_rounds, rows, self._tokens), np.float32)
        states = np.empty((most_rounds, rows, state_count, width), np.float32)
        program.run()
        program.replay(self._recording)
        program.add("end_round", self._ending, Buffer(choices), Buffer(logits), Buffer(states))
        program.repeat(most_rounds)
        if not (done := self._rounds_done.item()):
            raise IndexError("a start has no frame, or a token that is out of range")
        return steps_of(choices[:done], logits[:done], states[:done])
