"""The operations on our C kernels. Each checks its shapes, and adds instructions to a program."""

import struct
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from earful.kernels.interface import (
    Activation,
    Analysis,
    CacheShape,
    Indices,
    Linear,
    MemoryShape,
    Operations,
    Parameter,
    Pick,
    Transducer,
)
from earful.kernels.native.cache import NativeCache, check_head_width
from earful.kernels.native.following import NativeFollower
from earful.kernels.native.memory import NativeMemory
from earful.kernels.native.packing import PackedLinear, pack_linear
from earful.kernels.native.plans import Plans, Work
from earful.kernels.native.program import Buffer, Program, checked, padded, stack
from earful.kernels.native.spectrogram import spectrogram
from earful.kernels.storage import Arrays
from earful.window import Floats

_ACTIVATIONS = (None, "gelu", "silu", "relu")  # in the order of linear.h
_LARGE_TABLE_VALUES = 1 << 22  # a larger table, such as a vocabulary's, is kept in float16
_ROW_ROUNDING_BYTES = 8  # `Rounding` in linear_int8.c
_KEY_STEP = 8  # in attention.c
_PICK = struct.Struct("=8q2dq")  # `Pick` in pick.c


class NativeOperations(Operations):
    window_batch = 1  # one window already keeps the cores busy

    def __init__(self, program: Program) -> None:
        self._program, self._plans = program, Plans(program)
        self._layout = program.library.layout

    def pack(self, parameter: Parameter) -> Arrays:
        if isinstance(parameter, Linear):
            return pack_linear(parameter, self._layout)
        is_large = parameter.size > _LARGE_TABLE_VALUES
        return {"values": np.ascontiguousarray(parameter, np.float16 if is_large else np.float32)}

    def unpack(self, arrays: Arrays) -> Buffer | PackedLinear:
        return Buffer(arrays["values"]) if "values" in arrays else PackedLinear(arrays)

    def prepare(self, parameter: Parameter) -> Buffer | PackedLinear:
        return self.unpack(self.pack(parameter))

    def send(self, values: ArrayLike) -> Buffer:
        return Buffer(np.array(values, np.float32, order="C"))

    def fetch(self, tensors: Sequence[Buffer]) -> list[Floats]:
        self._program.run()
        return [tensor.array.copy() for tensor in tensors]

    def finish(self) -> None:
        self._program.run()

    def rest(self) -> None:
        self._program.rest()
        self._plans.rest()

    def recorded(self, function: Callable[..., Buffer]) -> Callable[..., Buffer]:
        return self._program.recorded(function)

    def planned(self, function: Work) -> Work:
        return self._plans.planned(function)

    def table(self, indices: Indices) -> Buffer:
        return Buffer(np.ascontiguousarray(indices, np.int32))

    def new_follower(self, network: Transducer) -> NativeFollower:
        return NativeFollower(self._program, network)

    def spectrogram(self, padded: Floats, analysis: Analysis) -> Floats:
        return self.fetch([spectrogram(self._program, padded, analysis)])[0]

    def embed(self, *look_ups: tuple[Buffer, Indices]) -> Buffer:
        total, *others = (table.array[indices].astype(np.float32) for table, indices in look_ups)
        for rows in others:
            total += rows
        return Buffer(total)

    def take_rows(self, x: Buffer, indices: Indices) -> Buffer:
        rows, width = checked(x, None, None)
        out = self._program.new(len(indices), indices.size // len(indices) * width)
        self._program.add("take_rows", x, rows, width, self.table(indices), indices.size, out)
        return out

    def stack(self, parts: Sequence[Buffer]) -> Buffer:
        return stack(self._program, parts)

    def linear(
        self,
        x: Buffer,
        layer: PackedLinear,
        activation: Activation | None = None,
        residual: Buffer | None = None,
    ) -> Buffer:
        rows, _ = checked(x, None, layer.inputs)
        if residual is not None:
            checked(residual, rows, layer.outputs)
        out = self._program.new(rows, layer.outputs)
        row_bytes = 4 * layer.depth if layer.is_exact else layer.depth + _ROW_ROUNDING_BYTES
        scratch = self._program.scratch(layer.groups * rows * row_bytes)
        self._program.add(
            "linear_float" if layer.is_exact else "linear_int8",
            layer.fields, x, rows, _ACTIVATIONS.index(activation), residual, out, scratch,
            rows * row_bytes,
        )  # fmt: skip
        if layer.rescoring_fields:
            if activation or residual is not None:
                raise ValueError("a layer that gives logits takes no activation and no residual")
            self._program.add("rescore", layer.rescoring_fields, x, rows, None, None, out)
        return out

    def attention(self, queries_keys_and_values: Buffer, heads: int, log_weights: Buffer) -> Buffer:
        packed, (windows, positions) = queries_keys_and_values, checked(log_weights, None, None)
        checked(packed, windows * positions, None)
        head_width, out, scratch = self._room_to_attend(packed, heads, positions, False)
        lengths = [positions] * windows
        parts = packed.split(lengths), log_weights.split([1] * windows), out.split(lengths)
        for own, own_weights, own_out in zip(*parts, strict=True):
            self._program.add(
                "attention", own, positions, heads, head_width, own_weights, None, None, 0,
                own_out, scratch, scratch.shape[0],
            )  # fmt: skip
        return out

    def relative_attention(
        self,
        queries_keys_and_values: Buffer,
        heads: int,
        stops: Buffer,
        query_biases: Buffer,
        distances: Buffer,
    ) -> Buffer:
        packed, reach = queries_keys_and_values, distances.shape[0] // heads // 2
        rows, _ = checked(packed, stops.shape[0], None)
        head_width, out, scratch = self._room_to_attend(packed, heads, min(rows, reach + 1), True)
        checked(query_biases, 2, heads * head_width)
        checked(distances, heads * (2 * reach + 1), head_width)
        self._program.add(
            "relative_attention", packed, rows, heads, head_width, None, query_biases, distances,
            reach, out, scratch, scratch.shape[0], stops,
        )  # fmt: skip
        return out

    def _room_to_attend(
        self, packed: Buffer, heads: int, most_positions: int, has_distances: bool
    ) -> tuple[int, Buffer, Buffer]:
        """The heads' width, and room for the result and for one window's work."""
        head_width = packed.shape[1] // (3 * heads)
        rows, _ = checked(packed, None, 3 * heads * head_width)
        check_head_width(head_width, self._layout)
        out = self._program.new(rows, heads * head_width)
        depth, slots = padded(head_width, self._layout.chain), padded(most_positions, _KEY_STEP)
        distance_bytes = has_distances * (self._layout.panel + 2 * slots) * (4 + depth)
        scratch_bytes = heads * (8 * (slots + depth) + 2 * slots * depth + distance_bytes)
        return head_width, out, self._program.scratch(scratch_bytes)

    def normalise(self, x: Buffer, gain_and_shift: Buffer) -> Buffer:
        rows, width = checked(x, None, None)
        checked(gain_and_shift, 2, width)
        out = self._program.new(rows, width)
        self._program.add("normalise", x, rows, width, gain_and_shift, out)
        return out

    def gate(self, x: Buffer) -> Buffer:
        width = x.shape[1] // 2
        rows, _ = checked(x, None, 2 * width)
        out = self._program.new(rows, width)
        self._program.add("gate", x, rows, width, out)
        return out

    def rectify(self, x: Buffer) -> Buffer:
        out = self._program.new(*checked(x, None, None))
        self._program.add("rectify", x, *x.shape, out)
        return out

    def lstm(self, sums: Buffer, cells: Buffer) -> tuple[Buffer, Buffer]:
        rows, width = checked(cells, None, None)
        checked(sums, rows, 4 * width)
        new_hidden, new_cells = (self._program.new(rows, width) for _ in range(2))
        self._program.add("lstm", sums, cells, rows, width, new_hidden, new_cells)
        return new_hidden, new_cells

    def rms_norm(self, x: Buffer, epsilon: float, gains: Buffer | None = None) -> Buffer:
        (rows, width), stride = checked(x, None, None), 0
        if gains is not None and checked(gains, None, width)[0] > 1:
            _, stride = checked(gains, rows, width)
        out = self._program.new(rows, width)
        self._program.add("rms_norm", x, rows, width, self.send([epsilon]), gains, stride, out)
        return out

    def rotate(self, x: Buffer, heads: int, turns: Buffer) -> Buffer:
        rows, width = checked(x, None, None)
        _, head_width = checked(turns, rows, None)
        if head_width % 2 or not 0 < heads * head_width <= width:
            raise ValueError(f"{heads} heads of {head_width} cannot turn in a row of {width}")
        out = self._program.new(rows, width)
        self._program.add("rotate", x, rows, width, heads, head_width, turns, out)
        return out

    def swiglu(self, x: Buffer) -> Buffer:
        width = x.shape[1] // 2
        rows, _ = checked(x, None, 2 * width)
        out = self._program.new(rows, width)
        self._program.add("swiglu", x, rows, width, out)
        return out

    def convolve(
        self,
        x: Buffer,
        indices: Buffer,
        taps_and_bias: Buffer,
        activation: Activation | None = None,
    ) -> Buffer:
        (x_rows, width), (rows, taps) = checked(x, None, None), indices.shape
        checked(taps_and_bias, taps + 1, width)
        out = self._program.new(rows, width)
        self._program.add(
            "convolve", x, x_rows, width, indices, rows, taps, taps_and_bias,
            _ACTIVATIONS.index(activation), out,
        )  # fmt: skip
        return out

    def new_cache(self, shape: CacheShape) -> NativeCache:
        return NativeCache(self._program, shape)

    def new_memory(self, shape: MemoryShape) -> NativeMemory:
        return NativeMemory(self._program, shape)

    def places(self, rows: Sequence[int], positions: Sequence[int]) -> Buffer:
        return Buffer(np.array([rows, positions], np.int32).T.copy())

    def pick(self, logits: Buffer, picks: Sequence[Pick]) -> Buffer:
        rows, tokens = checked(logits, len(picks), None)
        structs, banned = [], list[int]()
        for pick in picks:
            ranges = (pick.first, pick.second, pick.listed)
            edges = [edge for own in ranges for edge in (own.start, own.stop)]
            if min(edges) < 0 or max(edges) > tokens or not (pick.first or pick.second):
                raise ValueError(f"{pick} does not fit {tokens} tokens")
            edges += len(banned), len(banned) + len(pick.banned)
            banned += pick.banned
            structs.append(_PICK.pack(*edges, pick.temperature, pick.draw, pick.length))
        if banned and not 0 <= min(banned) <= max(banned) < tokens:
            raise ValueError(f"a banned token is not among {tokens} tokens")
        width = max(pick.length for pick in picks)
        out = self._program.new(rows, 2 * width)
        rules = Buffer(np.frombuffer(b"".join(structs), np.int64))
        self._program.add(
            "pick", logits, rows, tokens, rules, Buffer(np.array(banned, np.int32)), out, width
        )
        return out
