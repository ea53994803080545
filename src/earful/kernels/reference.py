"""The operations in numpy and float32. The other suppliers are tested against these."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from earful.host.memory import lazy_zeros
from earful.kernels.following import single_round_follower
from earful.kernels.interface import (
    NO_ROW,
    NORM_EPSILON,
    Activation,
    Analysis,
    CacheShape,
    Follower,
    Indices,
    Linear,
    MemoryShape,
    Operations,
    Parameter,
    Pick,
    Transducer,
)
from earful.kernels.spectrogram import spectrogram
from earful.kernels.storage import Arrays
from earful.window import Floats

Runs = list[tuple[int, slice, slice]]  # for each row: its tokens in the pass, and their positions

_ELEMENTS_AT_ONCE = 1 << 15  # so that an activation's many passes stay in the CPU's cache
# Formula 7.1.26 in Abramowitz and Stegun gives erfc to within 1.5e-7. numpy has no erf.
_ERFC_SCALE = 0.3275911
_ERFC_SERIES = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


class NumpyOperations(Operations):
    def pack(self, parameter: Parameter) -> Arrays:
        if not isinstance(parameter, Linear):
            return {"values": parameter}
        arrays = {"weight": parameter.weight}
        if parameter.bias is not None:
            arrays["bias"] = parameter.bias
        if parameter.norm:
            arrays["gain"], arrays["shift"] = parameter.norm
        return arrays

    def unpack(self, arrays: Arrays) -> Parameter:
        if "values" in arrays:
            return arrays["values"]
        norm = (arrays["gain"], arrays["shift"]) if "gain" in arrays else None
        return Linear(arrays["weight"], arrays.get("bias"), norm)

    def prepare(self, parameter: Parameter) -> Parameter:
        return parameter

    def send(self, values: ArrayLike) -> Floats:
        return np.array(values, np.float32)

    def fetch(self, tensors: Sequence[Floats]) -> list[Floats]:
        return list(tensors)

    def new_follower(self, network: Transducer) -> Follower:
        return single_round_follower(self, network)

    def spectrogram(self, padded: Floats, analysis: Analysis) -> Floats:
        return spectrogram(padded, analysis)

    def embed(self, *look_ups: tuple[Floats, Indices]) -> Floats:
        total: Floats = np.sum([table[indices] for table, indices in look_ups], axis=0)
        return total

    def take_rows(self, x: Floats, indices: Indices) -> Floats:
        taken = x[indices]
        taken[indices == NO_ROW] = 0
        return taken.reshape(len(indices), -1)

    def stack(self, parts: Sequence[Floats]) -> Floats:
        return np.concatenate(parts)

    def linear(
        self,
        x: Floats,
        layer: Linear,
        activation: Activation | None = None,
        residual: Floats | None = None,
    ) -> Floats:
        if layer.norm:
            x = self.normalise(x, np.stack(layer.norm))
        weight = layer.weight.reshape(-1, *layer.weight.shape[-2:])
        by_group = x.reshape(len(x), len(weight), -1).swapaxes(0, 1) @ weight.mT
        result: Floats = by_group.swapaxes(0, 1).reshape(len(x), -1)
        if layer.bias is not None:
            result += layer.bias
        if activation:
            for part in np.array_split(result, result.size // _ELEMENTS_AT_ONCE + 1):
                part[:] = _ACTIVATIONS[activation](part)
        if residual is not None:
            result += residual
        return result

    def attention(self, queries_keys_and_values: Floats, heads: int, log_weights: Floats) -> Floats:
        windows, positions = log_weights.shape
        parts = queries_keys_and_values.reshape(windows, positions, 3, heads, -1)
        mixed = np.empty_like(parts[:, :, 0])
        for window, head in np.ndindex(windows, heads):
            queries, keys, values = parts[window, :, :, head].transpose(1, 0, 2)
            mixed[window, :, head] = _attend(queries, keys, values, log_weights[window])
        return mixed.reshape(windows * positions, -1)

    def relative_attention(
        self,
        queries_keys_and_values: Floats,
        heads: int,
        stops: Indices,
        query_biases: Floats,
        distances: Floats,
    ) -> Floats:
        by_head = distances.reshape(heads, -1, distances.shape[1])
        mixed, reach = [], by_head.shape[1] // 2
        for_keys, for_distances = query_biases.reshape(2, heads, 1, -1)
        for own in np.split(queries_keys_and_values, np.unique(stops)[:-1]):
            length, positions = len(own), np.arange(len(own))
            queries, keys, values = own.reshape(length, 3, heads, -1).transpose(1, 2, 0, 3)
            near = by_head[:, reach + 1 - length : reach + length]
            scores = _scores(queries + for_distances, near)
            bias = scores[:, positions[:, None], length - 1 + positions - positions[:, None]]
            mixed.append(np.hstack(tuple(_attend(queries + for_keys, keys, values, bias))))
        return np.concatenate(mixed)

    def normalise(self, x: Floats, gain_and_shift: Floats) -> Floats:
        x = x - x.mean(axis=1, keepdims=True)
        x = x / np.sqrt(np.square(x).mean(axis=1, keepdims=True) + NORM_EPSILON)
        normalised: Floats = x * gain_and_shift[0] + gain_and_shift[1]
        return normalised

    def gate(self, x: Floats) -> Floats:
        values, gates = np.hsplit(x, 2)
        gated: Floats = values * _sigmoid(gates)
        return gated

    def rectify(self, x: Floats) -> Floats:
        return np.maximum(x, 0)

    def lstm(self, sums: Floats, cells: Floats) -> tuple[Floats, Floats]:
        admit, keep, proposed, show = np.hsplit(sums, 4)
        cells = _sigmoid(keep) * cells + _sigmoid(admit) * np.tanh(proposed)
        return _sigmoid(show) * np.tanh(cells), cells

    def rms_norm(self, x: Floats, epsilon: float, gains: Floats | None = None) -> Floats:
        x = x / np.sqrt(np.square(x).mean(axis=1, keepdims=True) + epsilon)
        normalised: Floats = x if gains is None else x * gains
        return normalised

    def rotate(self, x: Floats, heads: int, turns: Floats) -> Floats:
        turned, others = np.hsplit(x, [heads * turns.shape[1]])
        first, second = turned.reshape(len(x), heads, 2, -1).transpose(2, 0, 1, 3)
        cosines, sines = np.split(turns[:, None], 2, axis=2)
        halves = first * cosines - second * sines, second * cosines + first * sines
        return np.hstack([np.concatenate(halves, axis=2).reshape(len(x), -1), others])

    def swiglu(self, x: Floats) -> Floats:
        gates, values = np.hsplit(x, 2)
        gated: Floats = _ACTIVATIONS["silu"](gates) * values
        return gated

    def convolve(
        self,
        x: Floats,
        indices: Indices,
        taps_and_bias: Floats,
        activation: Activation | None = None,
    ) -> Floats:
        taken = self.take_rows(x, indices).reshape(*indices.shape, -1)
        result: Floats = np.einsum("rtc,tc->rc", taken, taps_and_bias[:-1]) + taps_and_bias[-1]
        return _ACTIVATIONS[activation](result) if activation else result

    def new_cache(self, shape: CacheShape) -> "NumpyCache":
        return NumpyCache(shape)

    def new_memory(self, shape: MemoryShape) -> "NumpyMemory":
        return NumpyMemory(shape)

    def places(self, rows: Sequence[int], positions: Sequence[int]) -> Runs:
        runs, start = [], 0
        for row, own in itertools.groupby(rows):
            count, first = len(list(own)), positions[start]
            runs.append((row, slice(start, start + count), slice(first, first + count)))
            start += count
        return runs

    def pick(self, logits: Floats, picks: Sequence[Pick]) -> Floats:
        found = np.zeros((len(picks), 2, max(pick.length for pick in picks)), np.float32)
        for own, row, pick in zip(found, logits, picks, strict=True):
            logprobs = _allowed(row, pick)
            logprobs -= _log_sum_exp(logprobs)
            tokens = _chosen(logprobs, pick)
            own[:, : pick.length] = tokens, logprobs[tokens]
        return found.reshape(len(picks), -1)


class NumpyCache:
    def __init__(self, shape: CacheShape) -> None:
        self._shape = shape
        rows, heads, head_width = shape.rows, shape.heads, shape.head_width
        self._slots = lazy_zeros((rows, 2, heads, shape.slots, head_width), np.float32)

    def extend(self, queries_keys_and_values: Floats, places: Runs) -> Floats:
        mixed, shape = [], self._shape
        for row, tokens, positions in places:
            parts = self._by_head(queries_keys_and_values[tokens])
            self._slots[row, :, :, positions] = parts[-2:]
            keys, values = self._slots[row, :, :, None, : positions.stop]
            queries = parts[:-2].reshape(shape.heads, shape.group, -1, shape.head_width)
            slots = np.arange(positions.stop)
            ages = slots[positions, None] - slots
            is_seen = (ages >= 0) & (ages < (shape.reach or shape.slots))
            by_head = _attend(queries, keys, values, np.where(is_seen, 0, np.float32(-np.inf)))
            mixed.append(by_head.transpose(2, 0, 1, 3).reshape(len(ages), -1))
        return np.concatenate(mixed)

    def copy_slots(self, source_row: int, target_row: int, length: int) -> None:
        self._slots[target_row, :, :, :length] = self._slots[source_row, :, :, :length]

    def _by_head(self, packed: Floats) -> Floats:
        """Shape (part, head, position, channel)."""
        parts = packed.reshape(len(packed), -1, self._shape.heads, self._shape.head_width)
        return parts.transpose(1, 2, 0, 3)


class NumpyMemory:
    def __init__(self, shape: MemoryShape) -> None:
        self._shape = shape
        self._states = [np.zeros((0, shape.width), np.float32)] * shape.rows
        self._log_weights = [np.zeros(0, np.float32)] * shape.rows
        watched = shape.rows, len(shape.watched_heads), shape.watched_positions, shape.slots
        self._scores = lazy_zeros(watched, np.float32)

    def fill(self, rows: Sequence[int], states: Floats, log_weights: Floats) -> None:
        windows = np.split(states, len(rows))
        for row, own, own_weights in zip(rows, windows, log_weights, strict=True):
            self._states[row], self._log_weights[row] = own, own_weights

    def attend(self, layer: int, queries: Floats, places: Runs) -> Floats:
        mixed, shape = np.empty_like(queries), self._shape
        for row, tokens, positions in places:
            states = self._states[row]
            scores = queries[tokens].reshape(-1, shape.width) @ states.T
            for number, head in shape.watched_in(layer):
                self._scores[row, number, positions, : len(states)] = scores[head :: shape.heads]
            own = _mixed(scores, states, self._log_weights[row])
            mixed[tokens] = own.reshape(-1, queries.shape[1])
        return mixed

    def scores(self, row: int, positions: range, length: int) -> list[Floats]:
        return list(self._scores[row, :, positions.start : positions.stop, :length].copy())

    def copy_states(self, source_row: int, target_row: int) -> None:
        self._states[target_row] = self._states[source_row]
        self._log_weights[target_row] = self._log_weights[source_row]

    def copy_scores(self, source_row: int, target_row: int, length: int) -> None:
        self._scores[target_row, :, :length] = self._scores[source_row, :, :length]


def _scores(queries: Floats, keys: Floats) -> Floats:
    scores: Floats = (queries * keys.shape[-1] ** -0.5) @ keys.swapaxes(-1, -2)
    return scores


def _attend(queries: Floats, keys: Floats, values: Floats, bias: Floats) -> Floats:
    return _mixed(_scores(queries, keys), values, bias)


def _mixed(weights: Floats, values: Floats, bias: Floats) -> Floats:
    """`weights` holds the scores, and is overwritten."""
    weights += bias
    weights -= weights.max(axis=-1, keepdims=True)
    np.exp(weights, out=weights)
    mixed: Floats = (weights @ values) / weights.sum(axis=-1, keepdims=True)
    return mixed


def _sigmoid(x: Floats) -> Any:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _gelu(x: Floats) -> Any:
    size = np.abs(x)
    step = 1 / (1 + _ERFC_SCALE * 0.5**0.5 * size)
    series = np.zeros_like(x)
    for coefficient in _ERFC_SERIES:
        series += coefficient
        series *= step
    return np.maximum(x, 0) - 0.5 * size * series * np.exp(-0.5 * x * x)


_ACTIVATIONS: dict[Activation, Callable[[Floats], Any]] = {
    "gelu": _gelu,
    "silu": lambda x: x * _sigmoid(x),
    "relu": lambda x: np.maximum(x, 0),
}


def _log_sum_exp(logits: Floats) -> float:
    peak = logits.max(initial=np.finfo(np.float32).min)
    return float(peak + np.log(max(np.exp(logits - peak).sum(), 1)))


def _allowed(logits: Floats, pick: Pick) -> Floats:
    """The logits, with minus infinity for the tokens that may not be picked."""
    first, second = (slice(part.start, part.stop) for part in (pick.first, pick.second))
    allowed = np.full_like(logits, -np.inf)
    allowed[first], allowed[second] = logits[first], logits[second]
    allowed[list(pick.banned)] = -np.inf
    if pick.second and _log_sum_exp(allowed[second]) > allowed[first].max(initial=-np.inf):
        allowed[first] = -np.inf
    return allowed


def _chosen(logprobs: Floats, pick: Pick) -> Indices:
    if pick.listed:
        return np.array(pick.listed)
    if pick.temperature > 0:
        weights = np.exp((logprobs - logprobs.max()) / np.float32(max(pick.temperature, 1e-6)))
        cumulative = np.cumsum(weights, dtype=np.float64)
        drawn = np.searchsorted(cumulative, [pick.draw * cumulative[-1]], side="right")
        return drawn.clip(max=len(logprobs) - 1)
    best = np.argpartition(logprobs, -pick.count)[-pick.count :]
    return best[np.argsort(-logprobs[best])]
