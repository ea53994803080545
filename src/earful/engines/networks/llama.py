"""A stack of Llama-style layers, written once for every device.

It has RMS norms, rotary positions, grouped keys, SwiGLU and an optional sliding window. Voxtral's
decoders are such stacks, and so is Realtime's encoder.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from earful.kernels.interface import Cache, CacheShape, Linear, Operations, Places, Tensor, Weights
from earful.models.llama import Stack
from earful.window import Floats


class Layer(NamedTuple):
    """One layer as a checkpoint has it."""

    attention_gains: Floats
    queries: Linear
    keys: Linear
    values: Linear
    attention_out: Linear
    feed_forward_gains: Floats
    gate: Linear
    up: Linear
    down: Linear


def layer_parameters(name: str, layer: Layer) -> Iterator[tuple[str, Linear]]:
    """A norm's gains go into the weights after it."""
    attention_in = _side_by_side(layer.attention_gains, layer.queries, layer.keys, layer.values)
    yield f"{name}.attention.in", attention_in
    yield f"{name}.attention.out", layer.attention_out
    yield f"{name}.feed_forward.in", _side_by_side(layer.feed_forward_gains, layer.gate, layer.up)
    yield f"{name}.feed_forward.out", layer.down


def _side_by_side(gains: Floats, *parts: Linear) -> Linear:
    weight = np.concatenate([part.weight for part in parts])
    weight *= gains
    if all(part.bias is None for part in parts):
        return Linear(weight)
    biases = [np.zeros(len(p.weight), np.float32) if p.bias is None else p.bias for p in parts]
    return Linear(weight, np.concatenate(biases))


def cached_values(stack: Stack, slots: int) -> int:
    """How many keys and values one row can hold."""
    return 2 * stack.layers * stack.kv_heads * stack.head_width * slots


class Llama:
    """Holds every row's keys and values. Its layers are `name`.0, `name`.1 and so on."""

    def __init__(
        self,
        name: str,
        stack: Stack,
        operations: Operations,
        weights: Weights,
        rows: int,
        slots: int,
    ) -> None:
        self._operations = operations
        group, reach = stack.heads // stack.kv_heads, stack.sliding_window or None
        shape = CacheShape(rows, slots, stack.kv_heads, stack.head_width, group=group, reach=reach)
        caches = {f"{name}.{index}": operations.new_cache(shape) for index in range(stack.layers)}
        frequencies = stack.rope_theta ** -(np.arange(0, stack.head_width, 2) / stack.head_width)
        angles = np.outer(np.arange(slots), frequencies)
        self._turns = operations.send(np.hstack([np.cos(angles), np.sin(angles)]))
        self._layers = operations.recorded(
            functools.partial(_layers, stack, operations, weights, caches)
        )

    def extend(
        self, x: Tensor, rows: Sequence[int], positions: Sequence[int], *condition: Tensor
    ) -> Tensor:
        """The states before the last norm.

        A `condition` has a row for each token too. From it, each layer's `condition.in` and
        `condition.out` make further gains for the norm before the feed-forward part.
        """
        turns = self._operations.embed((self._turns, np.array(positions)))
        return self._layers(x, self._operations.places(rows, positions), turns, *condition)


def _layers(
    stack: Stack,
    operations: Operations,
    weights: Weights,
    caches: dict[str, Cache],
    x: Tensor,
    places: Places,
    turns: Tensor,
    condition: Tensor = None,
) -> Tensor:
    linear, epsilon, gains = operations.linear, stack.norm_epsilon, None
    for layer, cache in caches.items():
        packed = linear(operations.rms_norm(x, epsilon), weights[f"{layer}.attention.in"])
        packed = operations.rotate(packed, stack.heads + stack.kv_heads, turns)
        x = linear(cache.extend(packed, places), weights[f"{layer}.attention.out"], residual=x)
        if condition is not None:
            hidden = linear(condition, weights[f"{layer}.condition.in"], "gelu")
            gains = linear(hidden, weights[f"{layer}.condition.out"])
        hidden = linear(operations.rms_norm(x, epsilon, gains), weights[f"{layer}.feed_forward.in"])
        x = linear(operations.swiglu(hidden), weights[f"{layer}.feed_forward.out"], residual=x)
    return x
