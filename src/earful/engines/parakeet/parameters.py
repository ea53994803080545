"""Turns a checkpoint's tensors into the layers that encoder.py and transducer.py use."""

from collections.abc import Iterator, Mapping

import numpy as np

from earful.engines.parakeet.features import MAX_FRAMES
from earful.host.products import in_fixed_point
from earful.kernels.interface import Indices, Linear, Parameter
from earful.models.parakeet.checkpoint import SEPARABLE_CONVOLUTIONS, Checkpoint
from earful.window import Floats

Parameters = Iterator[tuple[str, Parameter]]

VERSION = 4  # raise it with any change here, so that conversions are made again
# A click in a silent window takes the subsampling's result past the largest float16. Up to the end
# of the first layer only norms read it, so all that is added to it until then can be made smaller.
_FIRST_LAYER_SCALE = 1 / 8
_BATCH_NORM_EPSILON = 1e-5
_LONGEST_WAVE_FRAMES = 10_000


def parameters_of(
    checkpoint: Checkpoint, firing: Mapping[str, Indices] | None = None
) -> Parameters:
    """They are read one at a time, so that a conversion needs little memory.

    A feed-forward layer that `firing` names keeps only those units.
    """
    yield from _subsampling(checkpoint)
    waves = _distance_waves(checkpoint.dimensions.width)
    for layer in (f"encoder.layers.{index}" for index in range(checkpoint.dimensions.layers)):
        own = _conformer(checkpoint, layer, waves, firing or {})
        yield from ((f"{layer}.{name}", each) for name, each in own)
    yield "encoder.out", _linear(checkpoint, "encoder_projector")
    yield from _transducer(checkpoint)


def _subsampling(checkpoint: Checkpoint) -> Parameters:
    sizes, layers = checkpoint.dimensions, "encoder.subsampling.layers"
    first = _linear(checkpoint, f"{layers}.0")
    yield "subsampling.first", Linear(first.weight, first.bias, is_exact=True)
    for index in SEPARABLE_CONVOLUTIONS:
        yield f"subsampling.{index}.depthwise", _taps_and_bias(checkpoint, f"{layers}.{index}")
        yield f"subsampling.{index}.pointwise", _linear(checkpoint, f"{layers}.{index + 1}")
    scale = sizes.width**0.5 if sizes.scales_input else 1.0
    last = _linear(checkpoint, "encoder.subsampling.linear", scale=scale * _FIRST_LAYER_SCALE)
    # The checkpoint orders these inputs by channel and then by band. We have them the other way.
    by_band = last.weight.reshape(sizes.width, sizes.channels, -1).transpose(0, 2, 1)
    yield "subsampling.out", Linear(by_band.reshape(sizes.width, -1), last.bias)


def _conformer(
    checkpoint: Checkpoint, layer: str, waves: Floats, firing: Mapping[str, Indices]
) -> Parameters:
    def tensor(name: str) -> Floats:
        return checkpoint.tensor(f"{layer}.{name}")

    def norm_of(name: str) -> tuple[Floats, Floats]:
        return tensor(f"norm_{name}.weight"), tensor(f"norm_{name}.bias")

    def linear(*modules: str, norm: str | None = None, scale: float = 1.0) -> Linear:
        if not norm and layer.endswith(".0"):  # a layer without a norm adds to the stream
            scale *= _FIRST_LAYER_SCALE
        plain = _linear(checkpoint, *(f"{layer}.{module}" for module in modules), scale=scale)
        return Linear(plain.weight, plain.bias, norm_of(norm) if norm else None)

    for name in ("feed_forward1", "feed_forward2"):
        units = firing.get(f"{layer}.{name}", slice(None))
        first = linear(f"{name}.linear1", norm=name)
        assert first.bias is not None
        yield f"{name}.in", Linear(first.weight[units], first.bias[units], first.norm)
        second = linear(f"{name}.linear2", scale=0.5)  # each adds only half its result
        yield f"{name}.out", Linear(second.weight[:, units], second.bias)
    yield "attention.in", linear(*(f"self_attn.{x}_proj" for x in "qkv"), norm="self_att")
    yield "attention.biases", np.stack([tensor(f"self_attn.bias_{x}").ravel() for x in "uv"])
    factors = tensor("self_attn.relative_k_proj.weight"), waves.T
    keys, by_distance = (in_fixed_point(each.astype(np.float64), 20) for each in factors)
    by_head = np.hsplit(by_distance @ keys.T, checkpoint.dimensions.heads)
    yield "attention.distances", np.concatenate(by_head).astype(np.float32)
    yield "attention.out", linear("self_attn.o_proj")
    yield "convolution.in", linear("conv.pointwise_conv1", norm="conv")
    # The batch norm after the convolution is a fixed gain and shift, which the taps can carry.
    deviations = np.sqrt(tensor("conv.norm.running_var") + _BATCH_NORM_EPSILON)
    gains = tensor("conv.norm.weight") / deviations
    taps_and_bias = _taps_and_bias(checkpoint, f"{layer}.conv.depthwise_conv") * gains
    taps_and_bias[-1] += tensor("conv.norm.bias") - tensor("conv.norm.running_mean") * gains
    yield "convolution.taps", taps_and_bias
    yield "convolution.out", linear("conv.pointwise_conv2")
    yield "norm", np.stack(norm_of("out"))


def _transducer(checkpoint: Checkpoint) -> Parameters:
    tensor, sizes = checkpoint.tensor, checkpoint.dimensions
    yield "predictor.embedding", tensor("decoder.embedding.weight")
    for index in range(sizes.predictor_layers):
        for name, source in (("input", "ih"), ("hidden", "hh")):
            weight, bias = (
                tensor(f"decoder.lstm.{p}_{source}_l{index}") for p in ("weight", "bias")
            )
            yield f"predictor.{index}.{name}", Linear(weight, bias)
    yield "predictor.out", _linear(checkpoint, "decoder.decoder_projector")
    yield "joint", _linear(checkpoint, "joint.head")


def _linear(checkpoint: Checkpoint, *modules: str, scale: float = 1.0) -> Linear:
    """The modules' outputs stand side by side."""
    weight = np.concatenate([checkpoint.tensor(f"{module}.weight") for module in modules])
    bias = np.concatenate([checkpoint.bias_of(module) for module in modules])
    return Linear(weight.reshape(len(weight), -1) * scale, bias * scale)


def _taps_and_bias(checkpoint: Checkpoint, module: str) -> Floats:
    weight = checkpoint.tensor(f"{module}.weight")
    return np.vstack([weight.reshape(len(weight), -1).T, checkpoint.bias_of(module)])


def _distance_waves(width: int) -> Floats:
    """Sines and cosines in turn, with a column for each distance that a window can hold."""
    frequencies = float(_LONGEST_WAVE_FRAMES) ** (-np.arange(0, width, 2) / width)
    angles = np.outer(frequencies, np.arange(MAX_FRAMES - 1, -MAX_FRAMES, -1))
    return np.stack([np.sin(angles), np.cos(angles)], axis=1).reshape(width, -1).astype(np.float32)
