"""Collects operations, so that one call into C runs many of them."""

import contextlib
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from earful.kernels.native.library import Library, Team

_FLOATS = np.dtype(np.float32)
_CACHE_LINE_BYTES = 64
_WORD_BYTES = 8
_PACKERS = [struct.Struct(f"={count}q").pack for count in range(24)]
_SLAB_SIZES = 40
# Small results that are held for long must not take the slabs of the large ones.
_FITTING_SIZES = 3
_MAX_RECORDED_ROWS = 32  # longer passes are rare, and take so long that Python's share is small


class Buffer:
    """An array and its address. It is the kernels' tensor."""

    __slots__ = ("_array", "address", "dtype", "shape")

    def __init__(self, array: NDArray[Any]) -> None:
        if not array.flags.c_contiguous:
            raise ValueError("the kernels need contiguous arrays")
        self._array, self.address = array, array.ctypes.data
        self.shape, self.dtype = array.shape, array.dtype

    @property
    def array(self) -> NDArray[Any]:
        return self._array

    def split(self, lengths: Sequence[int]) -> list["Buffer"]:
        """Into parts of so many rows."""
        if len(lengths) == 1:
            return [self]
        return list(map(Buffer, np.split(self.array, np.cumsum(lengths)[:-1])))


Argument = Buffer | int | None


class RowCount(int):
    """A number of rows whose places in a recording are noted, so that it can be changed there."""


class Fields:
    """The first arguments of many instructions, made ready once."""

    __slots__ = ("buffers", "packed")

    def __init__(self, *arguments: Argument) -> None:
        self.buffers = [each for each in arguments if isinstance(each, Buffer)]
        words = [each.address if isinstance(each, Buffer) else each or 0 for each in arguments]
        self.packed = _PACKERS[len(words)](*words)


def _no_slabs() -> list[list[Buffer]]:
    """A list for each power of two, which is their size in bytes."""
    return [[] for _ in range(_SLAB_SIZES)]


class _Loan(Buffer):
    """A buffer in a slab of a program's memory, which is free again once Python drops the buffer.

    Operations run in order, so whatever reads the buffer comes before whatever reuses the slab.
    """

    __slots__ = ("_free_slabs", "_slab")

    def __init__(self, shape: tuple[int, ...], slab: Buffer, free_slabs: list[Buffer]) -> None:
        self._slab, self._free_slabs = slab, free_slabs
        self.shape, self.dtype, self.address = shape, _FLOATS, slab.address

    @property
    def array(self) -> NDArray[Any]:
        """Made on demand, since Python never looks at most results."""
        return np.ndarray(self.shape, self.dtype, self._slab.array)

    def __del__(self) -> None:
        self._free_slabs.append(self._slab)


class Recording(NamedTuple):
    instructions: list[bytes]
    kept: list[object]
    row_count_words: list[int]  # the places of each `RowCount`, among all the instructions' words


class Program:
    def __init__(self, library: Library, team: Team) -> None:
        self.library, self.team = library, team
        self.instructions: list[bytes] = []
        self.kept: list[object] = []  # whatever the instructions point into
        self._row_count_words: list[int] = []
        self._free_slabs = _no_slabs()
        self._instruction_bytes = _WORD_BYTES * (1 + library.layout.max_arguments)

    def new(self, *shape: int) -> Buffer:
        """Uninitialised. Memory is reused, since the system is slow to supply fresh pages."""
        free = self._fitting_slabs(math.prod(shape) * _FLOATS.itemsize)
        return _Loan(shape, free.pop(), free)

    def scratch(self, size_bytes: int) -> Buffer:
        """Room that stays free, so it serves only until the next call of `new`."""
        return self._fitting_slabs(size_bytes)[-1]

    def add(self, operation: str, *arguments: Argument | Fields) -> None:
        """The arguments are the fields of the operation's struct, in order. `Fields` come first."""
        head, words, kept = self.library.head_of(operation), [], self.kept
        for argument in arguments:
            if type(argument) is int:  # the exact types come first, since they are quick to tell
                words.append(argument)
            elif type(argument) is _Loan:
                kept.append(argument._slab)
                words.append(argument.address)
            elif argument is None:
                words.append(0)
            elif isinstance(argument, Buffer):
                kept.append(argument)
                words.append(argument.address)
            elif isinstance(argument, Fields):
                kept.append(argument)
                head += argument.packed
            else:
                if type(argument) is RowCount:
                    start = len(self.instructions) * self._instruction_bytes + len(head)
                    self._row_count_words.append(start // _WORD_BYTES + len(words))
                words.append(argument)
        instruction = head + _PACKERS[len(words)](*words)
        self.instructions.append(instruction.ljust(self._instruction_bytes, b"\0"))

    def run(self) -> None:
        instructions, kept, self.instructions, self.kept = self.instructions, self.kept, [], []
        done = self.execute(b"".join(instructions), kept) if instructions else 0
        if done < len(instructions):
            raise IndexError(f"operation {done} of a program got an index out of range")

    def repeat(self, most_times: int) -> None:
        """Runs the instructions again and again, until one of them ends the program."""
        instructions, kept, self.instructions, self.kept = self.instructions, self.kept, [], []
        self.execute(b"".join(instructions) * most_times, kept)

    def execute(self, code: bytes, kept: list[object]) -> int:
        """How many instructions ran before one ended the program. They point into `kept`."""
        count = len(code) // self._instruction_bytes
        done: int = self.library.functions.run_program(self.team.address, code, count)
        return done

    def rest(self) -> None:
        self._free_slabs = _no_slabs()

    def recorded(self, function: Callable[..., Buffer]) -> Callable[..., Buffer]:
        """Keeps the instructions that `function` adds for each shape of inputs, to add again."""
        recordings: dict[object, tuple[list[Buffer], Recording, Buffer]] = {}

        def replay(*inputs: Buffer) -> Buffer:
            if inputs[0].shape[0] > _MAX_RECORDED_ROWS:
                return function(*inputs)
            self.run()
            shapes = tuple(own.shape for own in inputs)
            if shapes not in recordings:
                copies = [Buffer(own.array.copy()) for own in inputs]
                with self.recording() as recording:
                    recordings[shapes] = copies, recording, function(*copies)
            copies, recording, result = recordings[shapes]
            for copy, own in zip(copies, inputs, strict=True):
                copy.array[:] = own.array
            self.replay(recording)
            return result

        return replay

    @contextlib.contextmanager
    def recording(self) -> Iterator[Recording]:
        """The instructions that are added meanwhile do not run, until they are replayed."""
        self.run()
        # A recording writes to its slabs at every replay, so it shares them with nothing else.
        shared, self._free_slabs = self._free_slabs, _no_slabs()
        self._row_count_words = []
        try:
            yield Recording(self.instructions, self.kept, self._row_count_words)
        finally:
            self.instructions, self.kept, self._free_slabs = [], [], shared

    def replay(self, recording: Recording) -> None:
        self.instructions += recording.instructions
        self.kept += recording.kept

    def _fitting_slabs(self, least_bytes: int) -> list[Buffer]:
        """Free ones, and at least one."""
        # Sizes are powers of two, so that a few slabs serve windows of every length.
        power = (least_bytes - 1).bit_length()
        for free in self._free_slabs[power : power + _FITTING_SIZES]:
            if free:
                return free
        (free := self._free_slabs[power]).append(_new_slab(1 << power))
        return free


def checked(buffer: Buffer, rows: int | None, columns: int | None) -> tuple[int, ...]:
    """The shape of a float32 matrix. None stands for any size but zero."""
    shape = buffer.shape
    if (
        len(shape) != 2
        or 0 in shape
        or rows not in (None, shape[0])
        or columns not in (None, shape[1])
        or buffer.dtype != _FLOATS
    ):
        raise ValueError(f"a tensor is {buffer.dtype} {shape}, not float32 {rows, columns}")
    return shape


def stack(program: Program, parts: Sequence[Buffer]) -> Buffer:
    width = parts[0].shape[1]
    out, first_row = program.new(sum(part.shape[0] for part in parts), width), 0
    for part in parts:
        rows, _ = checked(part, None, width)
        program.add("put_rows", part, rows, width, out, first_row)
        first_row += rows
    return out


def padded(count: int, step: int) -> int:
    return -(-count // step) * step


def _new_slab(size_bytes: int) -> Buffer:
    memory = np.empty(size_bytes + _CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES
    return Buffer(memory[start : start + size_bytes])
