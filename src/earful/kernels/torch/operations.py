"""The operations in PyTorch."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from earful.kernels.following import single_round_follower
from earful.kernels.interface import (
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
    bucketed,
)
from earful.kernels.spectrogram import spectrogram
from earful.kernels.torch.cache import Grid, TorchCache, on_grid
from earful.kernels.torch.devices import holding_device_lock, moved
from earful.kernels.torch.memory import TorchMemory
from earful.kernels.torch.picking import pick_on_device
from earful.window import Floats

# Larger batches encode no faster, and would make a short request wait.
_WINDOW_BATCH = {"cuda": 16, "mps": 2, "cpu": 2}


class TorchLinear(NamedTuple):
    weight: Tensor
    bias: Tensor | None
    norm: tuple[Tensor, ...]


@holding_device_lock
class TorchOperations(Operations):
    wants_fixed_shapes = True

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self.window_batch = _WINDOW_BATCH[device.type]

    def prepare(self, parameter: Parameter) -> Tensor | TorchLinear:
        if not isinstance(parameter, Linear):
            return self.send(parameter)
        bias = None if parameter.bias is None else self.send(parameter.bias)
        norm = tuple(map(self.send, parameter.norm or ()))
        return TorchLinear(self.send(parameter.weight), bias, norm)

    def send(self, values: ArrayLike) -> Tensor:
        return self._moved(np.array(values, np.float32)).to(self.dtype)

    def fetch(self, tensors: Sequence[Tensor]) -> list[Floats]:
        flat = torch.cat([tensor.flatten().float() for tensor in tensors]).cpu().numpy()
        parts = np.split(flat, np.cumsum([tensor.numel() for tensor in tensors[:-1]], dtype=int))
        return [part.reshape(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]

    def rest(self) -> None:
        if self.device.type != "cpu":
            getattr(torch, self.device.type).empty_cache()

    def is_out_of_memory(self, error: Exception) -> bool:
        """Only CUDA has a class for it."""
        says_so = isinstance(error, RuntimeError) and "out of memory" in str(error)
        return says_so or isinstance(error, torch.OutOfMemoryError)

    def new_follower(self, network: Transducer) -> Follower:
        return single_round_follower(self, network)

    def spectrogram(self, padded: Floats, analysis: Analysis) -> Floats:
        return spectrogram(padded, analysis)

    def embed(self, *look_ups: tuple[Tensor, Indices]) -> Tensor:
        return functools.reduce(torch.add, (table[self._moved(ids)] for table, ids in look_ups))

    def take_rows(self, x: Tensor, indices: Indices) -> Tensor:
        with_zeros_last = functional.pad(x, (0, 0, 0, 1))
        return with_zeros_last[self._moved(indices)].reshape(len(indices), -1)

    def stack(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(parts))

    def linear(
        self,
        x: Tensor,
        layer: TorchLinear,
        activation: Activation | None = None,
        residual: Tensor | None = None,
    ) -> Tensor:
        if layer.norm:
            gain, shift = layer.norm
            x = functional.layer_norm(x, x.shape[-1:], gain, shift, NORM_EPSILON)
        if layer.weight.dim() == 2:
            x = functional.linear(x, layer.weight, layer.bias)
        else:
            by_group = x.view(len(x), len(layer.weight), -1).transpose(0, 1) @ layer.weight.mT
            x = by_group.transpose(0, 1).flatten(1)
            x = x if layer.bias is None else x + layer.bias
        if activation:
            x = getattr(functional, activation)(x)
        return x if residual is None else x + residual

    def attention(self, queries_keys_and_values: Tensor, heads: int, log_weights: Tensor) -> Tensor:
        windows, positions = log_weights.shape
        parts = queries_keys_and_values.view(windows, positions, 3, heads, -1)
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)
        bias = log_weights[:, None, None]
        mixed = functional.scaled_dot_product_attention(queries, keys, values, bias)
        return mixed.transpose(1, 2).reshape(windows * positions, -1)

    def relative_attention(
        self,
        queries_keys_and_values: Tensor,
        heads: int,
        stops: Indices,
        query_biases: Tensor,
        distances: Tensor,
    ) -> Tensor:
        """Each window is padded with copies of its last row, which are hidden as keys."""
        ends, lengths = (own[:, None] for own in np.unique(stops, return_counts=True))
        windows, longest = len(lengths), bucketed(int(lengths.max()))
        is_own = np.arange(longest) < lengths
        rows = np.minimum(ends - lengths + np.arange(longest), ends - 1)
        parts = queries_keys_and_values[self._moved(rows)].view(windows, longest, 3, heads, -1)
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)
        for_keys, for_distances = query_biases.view(2, heads, 1, -1)
        by_head = distances.view(heads, -1, distances.shape[1])
        middle = by_head.shape[1] // 2
        reach = min(longest - 1, middle)  # only padding can lie further apart than the table goes
        near = by_head[:, middle - reach : middle + reach + 1].mT
        scores = ((queries + for_distances) * keys.shape[-1] ** -0.5) @ near
        positions = torch.arange(longest, device=self.device)
        columns = (reach + positions - positions[:, None]).clamp(0, 2 * reach)
        bias = scores[..., positions[:, None], columns]
        bias = bias + self.send(np.where(is_own, 0, -np.inf))[:, None, None]
        mixed = functional.scaled_dot_product_attention(queries + for_keys, keys, values, bias)
        padded = mixed.transpose(1, 2).reshape(windows * longest, -1)
        return padded[self._moved(np.flatnonzero(is_own))]

    def normalise(self, x: Tensor, gain_and_shift: Tensor) -> Tensor:
        gain, shift = gain_and_shift
        return functional.layer_norm(x, x.shape[-1:], gain, shift, NORM_EPSILON)

    def gate(self, x: Tensor) -> Tensor:
        return functional.glu(x)

    def rectify(self, x: Tensor) -> Tensor:
        return functional.relu(x)

    def lstm(self, sums: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        admit, keep, proposed, show = sums.chunk(4, 1)
        cells = keep.sigmoid() * cells + admit.sigmoid() * proposed.tanh()
        return show.sigmoid() * cells.tanh(), cells

    def rms_norm(self, x: Tensor, epsilon: float, gains: Tensor | None = None) -> Tensor:
        """In float32, since a language model's largest values overflow float16 when squared."""
        x = functional.rms_norm(x.float(), x.shape[-1:], eps=epsilon).to(self.dtype)
        return x if gains is None else x * gains

    def rotate(self, x: Tensor, heads: int, turns: Tensor) -> Tensor:
        turned, others = x.tensor_split([heads * turns.shape[1]], 1)
        first, second = turned.reshape(len(x), heads, -1).chunk(2, 2)
        cosines, sines = turns[:, None].chunk(2, 2)
        halves = first * cosines - second * sines, second * cosines + first * sines
        return torch.cat([torch.cat(halves, 2).flatten(1), others], 1)

    def swiglu(self, x: Tensor) -> Tensor:
        gates, values = x.chunk(2, 1)
        return functional.silu(gates) * values

    def convolve(
        self,
        x: Tensor,
        indices: Indices,
        taps_and_bias: Tensor,
        activation: Activation | None = None,
    ) -> Tensor:
        taken = self.take_rows(x, indices).view(*indices.shape, -1)
        x = (taken * taps_and_bias[:-1]).sum(1) + taps_and_bias[-1]
        return getattr(functional, activation)(x) if activation else x

    def new_cache(self, shape: CacheShape) -> TorchCache:
        return TorchCache(shape, self.device, self.dtype)

    def new_memory(self, shape: MemoryShape) -> TorchMemory:
        return TorchMemory(shape, self.device, self.dtype)

    def places(self, rows: Sequence[int], positions: Sequence[int]) -> Grid:
        return on_grid(rows, positions, self.device, self.dtype)

    def pick(self, logits: Tensor, picks: Sequence[Pick]) -> Tensor:
        return pick_on_device(logits.float(), picks)

    def _moved(self, values: Floats | Indices) -> Tensor:
        return moved(torch.from_numpy(values), self.device)
