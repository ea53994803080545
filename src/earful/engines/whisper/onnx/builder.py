"""Writes ONNX graphs node by node, streaming their weights to a file beside them.

Weights outside the graph lift protobuf's 2 GB limit and keep the build's memory small.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from earful.window import Floats

_MICROSOFT_OPERATORS = frozenset(
    {"BiasGelu", "GroupQueryAttention", "MatMulNBits", "MultiHeadAttention", "MatMulIntegerToFloat"}
)
_INLINE_BYTES = 1024
_ALIGNMENT_BYTES = 4096  # so that tensors can be memory-mapped
_QUANTIZATION_BLOCK = 128
_INT8_ARITHMETIC = 4  # MatMulNBits's accuracy_level
_STEP, _ZERO = np.array(1 / 127, np.float32), np.array(128, np.uint8)

Operand = str | NDArray[Any]  # a value's name, or a constant


class Rows(NamedTuple):
    """A matrix in 8 bits, each row a fraction of its own peak."""

    levels: str
    peaks: str


class GraphBuilder:
    def __init__(self, weights: BinaryIO, numbers: Iterator[int] | None = None) -> None:
        self._weights = weights
        self._numbers = numbers or itertools.count()
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []

    def input(self, name: str, dtype: type, shape: Sequence[int | None]) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def op(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        return self.multi_op(operator, operands, [None], **attributes)[0]

    def multi_op(
        self,
        operator: str,
        operands: Sequence[Operand],
        outputs: Sequence[str | None],
        **attributes: Any,
    ) -> list[str]:
        """Outputs given as None get a fresh name."""
        names = [name or f"v{next(self._numbers)}" for name in outputs]
        inputs = [item if isinstance(item, str) else self._constant(item) for item in operands]
        domain = "com.microsoft" if operator in _MICROSOFT_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, inputs, names, domain=domain, **attributes))
        return names

    def reshape(self, value: str, *shape: int) -> str:
        return self.op("Reshape", value, np.array(shape, np.int64))

    def linear(self, value: str, weight: Floats, bias: Floats | None = None) -> str:
        """`value` is a matrix; `weight` is (outputs, inputs)."""
        if bias is None:
            return self.op("MatMul", value, weight.T)
        return self.op("Gemm", value, weight.T, bias)

    def linear_int8(self, value: str, weight: Floats, bias: Floats | None = None) -> str:
        """Each row of `value` is scaled on its own, so a result never depends on its batch."""
        outputs, inputs = weight.shape
        padded = np.pad(weight, ((0, 0), (0, -inputs % _QUANTIZATION_BLOCK)))
        blocks = padded.reshape(outputs, -1, _QUANTIZATION_BLOCK)
        scales = np.maximum(np.abs(blocks).max(axis=2), 1e-12) / np.float32(127)
        levels = (np.rint(blocks / scales[..., None]) + 128).astype(np.uint8)
        operands: list[Operand] = [value, levels, scales]
        if bias is not None:
            operands += ["", "", bias]
        return self.op(
            "MatMulNBits", *operands, K=inputs, N=outputs, bits=8,
            block_size=_QUANTIZATION_BLOCK, accuracy_level=_INT8_ARITHMETIC,
        )  # fmt: skip

    def rounded_rows(self, value: str, lowest: float | None = None) -> Rows:
        """For `linear_of_rows`. Knowing the `lowest` that a value can be saves a pass."""
        axis = np.array([1])
        depth: Operand = (
            self.op("Neg", self.op("ReduceMin", value, axis))
            if lowest is None
            else np.array(-lowest, np.float32)
        )
        peaks = self.op(
            "Max", self.op("ReduceMax", value, axis), depth, np.array(1e-12, np.float32)
        )
        return Rows(self.op("QuantizeLinear", self.op("Div", value, peaks), _STEP, _ZERO), peaks)

    def linear_of_rows(self, rows: Rows, weight: Floats, bias: Floats | None, bits: int) -> str:
        """Coarser than `linear_int8`, with one scale for a whole row, and faster for many rows.

        Signed weights are the fastest, but saturate with 8 bits on CPUs without VNNI. So weights
        have either 7 bits, or 8 and no sign.
        """
        scales = np.maximum(np.abs(weight).max(axis=1), 1e-12) / np.float32(2 ** (bits - 1) - 1)
        levels = np.rint(weight / scales[:, None]).T
        stored: list[Operand] = (
            [levels.astype(np.int8), _STEP, scales, _ZERO]
            if bits < 8
            else [(levels + 128).astype(np.uint8), _STEP, scales, _ZERO, _ZERO]
        )
        product = self.op("Mul", self.op("MatMulIntegerToFloat", rows.levels, *stored), rows.peaks)
        return product if bias is None else self.op("Add", product, bias)

    def switch(
        self, selector: str, cases: Sequence[Callable[["GraphBuilder"], str]], first: int = 0
    ) -> str:
        """Runs only the case whose index is `selector`. Each gives one float tensor."""
        if len(cases) == 1:
            return cases[0](self)
        half = len(cases) // 2
        branches = {}
        for name, start, stop in (("then_branch", 0, half), ("else_branch", half, len(cases))):
            branch = GraphBuilder(self._weights, self._numbers)
            result = branch.switch(selector, cases[start:stop], first + start)
            branches[name] = branch._graph({result: np.float32})
        return self.op("If", self.op("Less", selector, np.array(first + half)), **branches)

    def save(self, path: Path, outputs: Mapping[str, type]) -> None:
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(self._graph(outputs), opset_imports=opsets, ir_version=10)
        path.write_bytes(model.SerializeToString())

    def _graph(self, outputs: Mapping[str, type]) -> onnx.GraphProto:
        described = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), None)
            for name, t in outputs.items()
        ]
        name = f"g{next(self._numbers)}"
        return helper.make_graph(self._nodes, name, self._inputs, described, self._constants)

    def _constant(self, values: NDArray[Any]) -> str:
        name = f"c{next(self._numbers)}"
        if values.nbytes <= _INLINE_BYTES:
            self._constants.append(numpy_helper.from_array(values, name))
            return name
        self._weights.write(bytes(-self._weights.tell() % _ALIGNMENT_BYTES))
        tensor = onnx.TensorProto(name=name, dims=values.shape, data_location="EXTERNAL")
        tensor.data_type = helper.np_dtype_to_tensor_dtype(values.dtype)
        file_name = Path(self._weights.name).name
        place = {"location": file_name, "offset": self._weights.tell(), "length": values.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self._weights.write(np.ascontiguousarray(values).data)
        self._constants.append(tensor)
        return name
