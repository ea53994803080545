"""Turns a checkpoint's tensors into the layers that the encoders and the decoder use."""

from collections.abc import Iterator

import numpy as np

from earful.engines.networks.llama import Layer, layer_parameters
from earful.errors import ModelError
from earful.kernels.interface import Linear, Parameter
from earful.models.voxtral.checkpoint import AUDIO, Checkpoint
from earful.window import Floats

Parameters = Iterator[tuple[str, Parameter]]

# Raise it with any change here, in networks/llama.py's parameters or in trial.py, so that
# conversions are made again.
VERSION = 1


def parameters_of(checkpoint: Checkpoint) -> Parameters:
    """They are read one at a time, so that a conversion needs less memory than serving does."""
    read, layout = _Reader(checkpoint), checkpoint.layout
    yield "encoder.conv1", read.convolution("enc.conv.0", is_exact=True)
    yield "encoder.conv2", read.convolution("enc.conv.1", is_exact=False)
    yield from _causal_encoder(read) if layout.is_realtime else _whisper_encoder(read)
    yield "projector.in", read.linear("proj.linear_1")
    yield "projector.out", read.linear("proj.linear_2")
    for index in range(layout.decoder.layers):
        block, layer = f"dec.blocks.{index}", f"decoder.layers.{index}"
        yield from layer_parameters(layer, read.llama_layer(block, "attn.o"))
        if layout.is_realtime:
            ones = np.ones(layout.decoder.width, np.float32)
            yield f"{layer}.condition.in", Linear(read(f"{block}.ada.linear_1"), is_exact=True)
            yield f"{layer}.condition.out", Linear(read(f"{block}.ada.linear_2"), ones, None, True)
    yield "decoder.norm", read("dec.output_norm")[None]
    yield "decoder.tokens", _token_table(read)
    output = "dec.token_embd" if layout.is_realtime else "dec.output"
    yield "output", Linear(read(output), gives_logits=True)


class _Reader:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.layout, self._tensor = checkpoint.layout, checkpoint.tensor
        self._names = self.layout.tensor_shapes()

    def __call__(self, module: str, part: str = "weight") -> Floats:
        values = self._tensor(f"{module}.{part}")
        if not np.isfinite([values.min(), values.max()]).all():
            raise ModelError(f"its tensor {module}.{part} holds values that are not numbers")
        return values

    def linear(self, module: str) -> Linear:
        bias = self(module, "bias") if f"{module}.bias" in self._names else None
        return Linear(self(module), bias)

    def norm(self, module: str) -> tuple[Floats, Floats]:
        return self(module), self(module, "bias")

    def convolution(self, module: str, is_exact: bool) -> Linear:
        """As a linear layer over three neighbouring frames that stand side by side."""
        weight = self(module).transpose(0, 2, 1).reshape(self.layout.encoder.width, -1)
        return Linear(weight, self(module, "bias"), is_exact=is_exact)

    def llama_layer(self, block: str, attention_out: str) -> Layer:
        attention = (f"{block}.{name}" for name in ("attn.q", "attn.k", "attn.v", attention_out))
        queries, keys, values, out = map(self.linear, attention)
        gate, up, down = (self.linear(f"{block}.ffn.{name}") for name in ("gate", "up", "down"))
        attention_gains, gains = self(f"{block}.norm_attn"), self(f"{block}.norm_ffn")
        return Layer(attention_gains, queries, keys, values, out, gains, gate, up, down)


def _causal_encoder(read: _Reader) -> Parameters:
    for index in range(read.layout.encoder.layers):
        layer = read.llama_layer(f"enc.blocks.{index}", "attn.out")
        yield from layer_parameters(f"encoder.layers.{index}", layer)
    yield "encoder.norm", read("enc.final_norm")[None]


def _whisper_encoder(read: _Reader) -> Parameters:
    yield "encoder.embed_positions", read("enc.pos_emb")
    for index in range(read.layout.encoder.layers):
        block, layer = f"enc.blocks.{index}", f"encoder.layers.{index}"
        weight = np.concatenate([read(f"{block}.attn.{letter}") for letter in "qkv"])
        of_queries, of_values = (read(f"{block}.attn.{letter}", "bias") for letter in "qv")
        bias = np.concatenate([of_queries, np.zeros_like(of_queries), of_values])
        yield f"{layer}.self_attn.qkv", Linear(weight, bias, read.norm(f"{block}.norm_attn"))
        yield f"{layer}.self_attn.out", read.linear(f"{block}.attn.out")
        first = read.linear(f"{block}.ffn.fc1")
        yield f"{layer}.fc1", Linear(first.weight, first.bias, read.norm(f"{block}.norm_ffn"))
        yield f"{layer}.fc2", read.linear(f"{block}.ffn.fc2")
    yield "encoder.norm", np.stack(read.norm("enc.ln_post"))


def _token_table(read: _Reader) -> Floats:
    """The decoder adds audio to each token. In 3B, audio takes the place of its token instead."""
    table = read("dec.token_embd")
    if not read.layout.is_realtime:
        table[AUDIO] = 0
    return table
