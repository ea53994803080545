"""`Operations.planned` on our kernels: the instructions are made once, for any number of rows."""

from collections.abc import Callable, Generator, Sequence

import numpy as np

from earful.host.threads import own_leave_to_skip_pauses
from earful.kernels.native.program import Buffer, Program, RowCount, padded

Work = Callable[..., Generator[None, None, Buffer]]

_ROOM_STEP = 384  # rows. A plan's memory is made for a multiple of it.


class Plans:
    def __init__(self, program: Program) -> None:
        self._program = program
        # Work that pauses keeps its plan meanwhile, so there may be several for one function.
        self._idle: dict[object, list[_Plan]] = {}

    def planned(self, function: Work) -> Work:
        key = object()  # the function would keep its owner alive

        def follow_a_plan(*inputs: Buffer) -> Generator[None, None, Buffer]:
            self._program.run()
            idle = self._idle.setdefault(key, [])
            plan = idle.pop() if idle else None
            if not (plan and plan.room >= inputs[0].shape[0]):
                plan = _Plan(self._program, function, inputs)
            try:
                return (yield from plan.run(inputs))
            finally:  # also if the work is dropped in a pause
                idle.append(plan)

        return follow_a_plan

    def rest(self) -> None:
        self._idle = {}


class _Plan:
    """Its memory is its own, since other work runs in its pauses."""

    def __init__(self, program: Program, function: Work, inputs: Sequence[Buffer]) -> None:
        self._program, self.room = program, RowCount(padded(inputs[0].shape[0], _ROOM_STEP))
        self._inputs = [Buffer(np.empty((self.room, own.shape[1]), own.dtype)) for own in inputs]
        for own in self._inputs:
            own.shape = self.room, own.shape[1]  # numpy gave the number back without its class
        self._goes_on = Buffer(np.ctypeslib.as_array(own_leave_to_skip_pauses()))
        self._pauses: set[int] = set()  # each is the number of instructions up to there
        with program.recording() as self._recording:
            self._result = self._recorded(function(*self._inputs))
        if type(self._result.shape[0]) is not RowCount:
            raise ValueError("planned work must keep its number of rows")
        instructions = self._recording.instructions
        self._words = np.frombuffer(bytearray().join(instructions), np.int64)
        self._code = self._words.reshape(len(instructions), -1)

    def run(self, inputs: Sequence[Buffer]) -> Generator[None, None, Buffer]:
        rows, done = inputs[0].shape[0], 0
        for own, given in zip(self._inputs, inputs, strict=True):
            if given.shape != (rows, own.shape[1]):
                raise ValueError(f"an input of {given.shape} is not {rows, own.shape[1]}")
            own.array[:rows] = given.array
        self._words[self._recording.row_count_words] = rows
        while done < len(self._code):
            yield
            self._program.run()
            done += self._program.execute(self._code[done:].tobytes(), self._recording.kept)
            if done < len(self._code) and (done := done + 1) not in self._pauses:
                raise IndexError(f"operation {done - 1} of a plan got an index out of range")
        return Buffer(self._result.array[:rows].copy())

    def _recorded(self, work: Generator[None, None, Buffer]) -> Buffer:
        program, instructions = self._program, self._recording.instructions
        try:
            while True:
                next(work)
                program.add("go_on_if", self._goes_on)
                self._pauses.add(len(instructions))
        except StopIteration as finished:
            if program.instructions is not instructions:
                raise RuntimeError("planned work must not wait for a result") from None
            result: Buffer = finished.value
            return result
