"""Reads a Hugging Face Parakeet TDT checkpoint, and checks it against its config."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from earful.errors import ModelError
from earful.models.files.safetensors_folder import SafetensorsFolder, read_json
from earful.models.parakeet.vocabulary import Vocabulary
from earful.window import Floats

Shape = tuple[int, ...]

SUBSAMPLING = 8  # feature frames to one frame of the encoder
SEPARABLE_CONVOLUTIONS = (2, 5)  # among the subsampling layers; each has a pointwise one after it

_ENCODER_KEYS = {
    "mel_bins": "num_mel_bins",
    "channels": "subsampling_conv_channels",
    "width": "hidden_size",
    "hidden": "intermediate_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "taps": "conv_kernel_size",
}
_DECODER_KEYS = {
    "predictor_width": "decoder_hidden_size",
    "predictor_layers": "num_decoder_layers",
    "vocabulary_size": "vocab_size",
    "max_tokens_per_frame": "max_symbols_per_step",
}
_FIXED_IN_ENCODER = {
    "hidden_act": "silu",
    "subsampler_hidden_act": "relu",
    "subsampling_factor": SUBSAMPLING,
    "subsampling_conv_stride": 2,
}


@dataclass(frozen=True)
class Dimensions:
    mel_bins: int
    channels: int  # of the subsampling convolutions
    width: int
    hidden: int
    layers: int
    heads: int
    taps: int  # of each layer's convolution over time
    predictor_width: int
    predictor_layers: int
    vocabulary_size: int
    max_tokens_per_frame: int
    durations: tuple[int, ...]  # in frames, for each of the joint's last scores
    scales_input: bool

    def tensor_shapes(self) -> Iterator[tuple[str, Shape]]:
        """Every tensor that a checkpoint must have. The encoder's layers may have biases too."""
        channels, inner = self.channels, self.predictor_width
        bands, outputs = self.mel_bins // SUBSAMPLING, self.vocabulary_size + len(self.durations)
        biased: dict[str, Shape] = {
            "encoder.subsampling.layers.0": (channels, 1, 3, 3),
            "encoder.subsampling.linear": (self.width, channels * bands),
            "encoder_projector": (inner, self.width),
            "decoder.decoder_projector": (inner, inner),
            "joint.head": (outputs, inner),
        }
        for index in SEPARABLE_CONVOLUTIONS:
            biased[f"encoder.subsampling.layers.{index}"] = (channels, 1, 3, 3)
            biased[f"encoder.subsampling.layers.{index + 1}"] = (channels, channels, 1, 1)
        for name, shape in biased.items():
            yield from ((f"{name}.weight", shape), (f"{name}.bias", shape[:1]))
        yield "decoder.embedding.weight", (self.vocabulary_size, inner)
        for index in range(self.predictor_layers):
            for source in ("ih", "hh"):
                yield f"decoder.lstm.weight_{source}_l{index}", (4 * inner, inner)
                yield f"decoder.lstm.bias_{source}_l{index}", (4 * inner,)
        for index in range(self.layers):
            yield from ((f"encoder.layers.{index}.{n}", shape) for n, shape in self._layer_shapes())

    def _layer_shapes(self) -> Iterator[tuple[str, Shape]]:
        width = self.width
        for name in ("feed_forward1", "feed_forward2"):
            yield f"{name}.linear1.weight", (self.hidden, width)
            yield f"{name}.linear2.weight", (width, self.hidden)
        for name in ("feed_forward1", "self_att", "conv", "feed_forward2", "out"):
            yield from ((f"norm_{name}.{part}", (width,)) for part in ("weight", "bias"))
        for name in ("q", "k", "v", "o", "relative_k"):
            yield f"self_attn.{name}_proj.weight", (width, width)
        for name in ("u", "v"):
            yield f"self_attn.bias_{name}", (self.heads, width // self.heads)
        yield "conv.pointwise_conv1.weight", (2 * width, width, 1)
        yield "conv.depthwise_conv.weight", (width, 1, self.taps)
        yield "conv.pointwise_conv2.weight", (width, width, 1)
        for part in ("weight", "bias", "running_mean", "running_var"):
            yield f"conv.norm.{part}", (width,)


@dataclass(frozen=True, eq=False)
class Checkpoint:
    dimensions: Dimensions
    vocabulary: Vocabulary
    files: tuple[Path, ...]  # whose change makes a conversion stale
    weights: SafetensorsFolder

    def tensor(self, name: str) -> Floats:
        values = self.weights.read(name)
        if not np.isfinite(values).all():
            raise ModelError(f"its tensor {name} holds values that are not numbers")
        return values

    def bias_of(self, module: str) -> Floats:
        """Zeros, if the module has none."""
        shapes, name = self.weights.shapes, f"{module}.bias"
        wanted = shapes[f"{module}.weight"][:1]
        if shapes.get(name, wanted) != wanted:
            raise ModelError(f"its tensor {name} has shape {shapes[name]}, not {wanted}")
        return self.tensor(name) if name in shapes else np.zeros(wanted, np.float32)


def read_parakeet(folder: Path) -> Checkpoint:
    config = read_json(folder / "config.json")
    dimensions, weights = _dimensions_in(config), SafetensorsFolder(folder)
    for name, shape in dimensions.tensor_shapes():
        if name not in weights.shapes:
            raise ModelError(f"it lacks the tensor {name}")
        if weights.shapes[name] != shape:
            raise ModelError(f"its tensor {name} has shape {weights.shapes[name]}, not {shape}")
    if not (tokenizer := read_json(folder / "tokenizer.json")):
        raise ModelError("it has no tokenizer.json: copy it from the model that it was tuned from")
    size = dimensions.vocabulary_size
    blank = config.get("blank_token_id", size - 1)
    vocabulary = Vocabulary(tokenizer["model"]["vocab"], size, blank)
    return Checkpoint(dimensions, vocabulary, (*weights.files, folder / "config.json"), weights)


def _dimensions_in(config: dict[str, Any]) -> Dimensions:
    encoder = config.get("encoder_config") or {}
    sizes = {}
    for section, keys, fixed in (
        (encoder, _ENCODER_KEYS, _FIXED_IN_ENCODER),
        (config, _DECODER_KEYS, {"hidden_act": "relu"}),
    ):
        for name, key in keys.items():
            if not isinstance(size := section.get(key), int) or size < 1:
                raise ModelError(f"its config.json lacks a positive whole number for {key}")
            sizes[name] = size
        for key, value in fixed.items():
            if section.get(key, value) != value:
                raise ModelError(f"its {key} is not {value!r}")
    durations = tuple(config.get("durations") or ())
    if not durations or not all(isinstance(frames, int) and frames >= 0 for frames in durations):
        raise ModelError("its config.json lacks a list of durations")
    if sizes["mel_bins"] % SUBSAMPLING or sizes["width"] % (2 * sizes["heads"]):
        raise ModelError("its num_mel_bins or its hidden_size does not divide evenly")
    scales_input = bool(encoder.get("scale_input", True))
    return Dimensions(**sizes, durations=durations, scales_input=scales_input)
