"""Rounds a linear layer's weights, and lays them out as the kernels read them."""

import functools

import numpy as np

from earful.errors import ModelError
from earful.host.products import in_fixed_point
from earful.kernels.interface import Linear
from earful.kernels.native.library import Layout
from earful.kernels.native.program import Buffer, Fields, padded
from earful.kernels.storage import Arrays
from earful.window import Floats

PACKING_VERSION = 4  # raise it with any change to what `pack_linear` gives, or to a path's layout
SPREAD_BLOCK, _NARROW_SPREAD_BLOCK = 128, 64  # see spread.h
_WEIGHT_BITS = 17  # so that the sum of a block is exact in float32
_LEAST_SIZE = 0.05  # of the mean. An input with almost no gain still carries its norm's shift.
_OUTPUTS_AT_ONCE = 256  # a multiple of every path's panel. It bounds the memory of a conversion.


class PackedLinear:
    """A layer's fields in the order of `Linear` in linear.h."""

    def __init__(self, arrays: Arrays) -> None:
        by_group = arrays["sizes"].reshape(-1, 3)
        self.groups, (inputs, outputs, is_normalised) = len(by_group), by_group[0].tolist()
        self.inputs, self.outputs = self.groups * inputs, self.groups * outputs
        self.is_exact = arrays["panels"].dtype == np.float32
        self.depth = len(arrays["gains"]) // self.groups
        parts = ("gains", "shifts", "panels", "scales", "factor_sums", "bias")
        buffers = [Buffer(arrays[part]) if part in arrays else None for part in parts]
        self.fields = Fields(self.groups, inputs, outputs, self.depth, is_normalised, *buffers)
        self.rescoring_fields: Fields | None = None
        if "plain_weights" in arrays:
            plain = [Buffer(arrays[f"plain_{part}"]) for part in ("gains", "shifts", "weights")]
            sizes = (1, inputs, outputs, len(arrays["plain_gains"]), is_normalised)
            self.rescoring_fields = Fields(*sizes, *plain, None, None, Buffer(arrays["bias"]))


def pack_linear(layer: Linear, layout: Layout) -> Arrays:
    if layer.weight.ndim == 2:
        return _pack_group(layer, layout)
    if layer.norm or layer.is_exact or layer.gives_logits:
        raise ValueError("layers side by side have only weights and biases")
    groups, outputs, _ = layer.weight.shape
    bias = np.zeros(groups * outputs, np.float32) if layer.bias is None else layer.bias
    each = map(Linear, layer.weight, np.split(bias, groups))
    return _joined([_pack_group(own, layout) for own in each])


def _joined(blocks: list[Arrays]) -> Arrays:
    return {part: np.concatenate([block[part] for block in blocks]) for part in blocks[0]}


def _pack_group(layer: Linear, layout: Layout) -> Arrays:
    outputs, inputs = layer.weight.shape
    if inputs > layout.max_width:
        raise ModelError(
            f"a layer has {inputs} inputs, and int8 allows {layout.max_width}: "
            "use --precision float32"
        )
    depth = padded(inputs, layout.chain if layer.is_exact else _spread_block(inputs))
    columns = padded(outputs, layout.panel)
    gains, shifts = layer.norm or (np.ones(inputs, np.float32), np.zeros(inputs, np.float32))
    balance = np.ones(inputs, np.float32) if layer.is_exact else _balance(layer.weight, gains)
    blocks = []
    for start in range(0, columns, _OUTPUTS_AT_ONCE):
        own = layer.weight[start : start + _OUTPUTS_AT_ONCE] / balance
        own = np.pad(own, ((0, -len(own) % layout.panel), (0, depth - inputs)))
        blocks.append(_exact_panels(own, layout) if layer.is_exact else _int8_panels(own, layout))
    bias = np.zeros(outputs, np.float32) if layer.bias is None else layer.bias
    arrays = _joined(blocks)
    if layer.gives_logits and not layer.is_exact:
        width = padded(inputs, layout.chain)
        arrays["plain_weights"] = np.pad(
            layer.weight.astype(np.float16), ((0, 0), (0, width - inputs))
        )
        arrays["plain_gains"] = _lengthened(gains, width)
        arrays["plain_shifts"] = _lengthened(shifts, width)
    return arrays | {
        "sizes": np.array([inputs, outputs, layer.norm is not None], np.int64),
        "gains": _lengthened(gains * balance, depth),
        "shifts": _lengthened(shifts * balance, depth),
        "bias": _lengthened(bias, columns),
    }


def _balance(weight: Floats, gains: Floats) -> Floats:
    """A factor for each input, by which its values are multiplied and its weights divided.

    Rounding loses least when an input's values and its weights are equally large. The norm's gain
    is the best guess at the size of the values.
    """
    weight_sizes = np.sqrt(np.einsum("oi,oi->i", weight, weight) / len(weight))
    weight_sizes, value_sizes = (
        np.maximum(sizes, _LEAST_SIZE * sizes.mean() + 1e-12)
        for sizes in (weight_sizes, np.abs(gains))
    )
    balance: Floats = np.sqrt(weight_sizes / value_sizes)
    return balance


def _exact_panels(weight: Floats, layout: Layout) -> Arrays:
    return {"panels": weight.reshape(-1, layout.panel, weight.shape[1]).transpose(0, 2, 1).copy()}


def _int8_panels(weight: Floats, layout: Layout) -> Arrays:
    outputs, depth = weight.shape
    blocks = in_fixed_point(weight, _WEIGHT_BITS).reshape(-1, _spread_block(depth))
    weight = np.asarray(blocks @ _inverse_spread(blocks.shape[1]), np.float32).reshape(outputs, -1)
    scales = _scales(weight, layout)
    factors = np.rint(weight / scales[:, None])
    by_quad = factors.astype(np.int8).reshape(-1, layout.panel, depth // 4, 4)
    panels = by_quad.transpose(0, 2, 1, 3).copy()
    return {"panels": panels, "scales": scales, "factor_sums": factors.sum(axis=1)}


def _scales(weight: Floats, layout: Layout) -> Floats:
    """For each output, the finest step at which its factors fit a byte, and a chain's limit."""
    sizes = np.abs(weight)
    scales: Floats = np.maximum(sizes.max(axis=1), 1e-20) / 127
    if layout.chain_peak:
        halves = np.eye(2)[np.arange(layout.chain) // 2 % 2]  # in float64, its sums are exact
        sums, magnitudes = (part.reshape(-1, layout.chain) @ halves for part in (weight, sizes))
        one_sided = (magnitudes + np.abs(sums)) / 2  # the positive or the negative sum
        largest = one_sided.reshape(len(weight), -1).max(axis=1)
        scales = np.maximum(scales, largest / layout.chain_peak, dtype=np.float32)
    return scales


def _spread_block(inputs: int) -> int:
    return _NARROW_SPREAD_BLOCK if inputs <= _NARROW_SPREAD_BLOCK else SPREAD_BLOCK


@functools.cache
def _inverse_spread(block: int) -> Floats:
    doubling = np.array([[0.5, 0.5], [0.5, -0.5]], np.float32)
    return functools.reduce(np.kron, [doubling] * (block.bit_length() - 1))


def _lengthened(values: Floats, length: int) -> Floats:
    return np.pad(values.astype(np.float32), (0, length - len(values)))
