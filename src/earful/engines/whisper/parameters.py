"""Turns a checkpoint's tensors into the layers that network.py uses."""

from collections.abc import Iterator

import numpy as np

from earful.kernels.interface import Linear, Parameter
from earful.models.whisper.checkpoint import Checkpoint
from earful.window import Floats

VERSION = 2  # raise it with any change here or in traits.py, so that conversions are made again


def parameters_of(checkpoint: Checkpoint) -> Iterator[tuple[str, Parameter]]:
    """They are read one at a time, so that a conversion needs little memory."""
    tensor, sizes = checkpoint.tensor, checkpoint.dimensions

    def bias_of(module: str) -> Floats:
        is_absent = module.endswith("k_proj")
        return np.zeros(sizes.width, np.float32) if is_absent else tensor(f"{module}.bias")

    def norm_of(module: str) -> tuple[Floats, Floats]:
        return tensor(f"{module}.weight"), tensor(f"{module}.bias")

    def stacked(*modules: str, norm: str | None = None) -> Linear:
        weight = np.concatenate([tensor(f"{module}.weight") for module in modules])
        bias = np.concatenate([bias_of(module) for module in modules])
        return Linear(weight, bias, norm_of(norm) if norm else None)

    def by_head(module: str) -> Floats:
        return tensor(f"{module}.weight").reshape(sizes.decoder_heads, -1, sizes.width)

    def convolution(module: str, is_exact: bool) -> Linear:
        """As a linear layer over three neighbouring frames that stand side by side."""
        weight = tensor(f"{module}.weight").transpose(0, 2, 1).reshape(sizes.width, -1)
        return Linear(weight, bias_of(module), is_exact=is_exact)

    yield "encoder.conv1", convolution("encoder.conv1", is_exact=True)
    yield "encoder.conv2", convolution("encoder.conv2", is_exact=False)
    yield "encoder.layer_norm", np.stack(norm_of("encoder.layer_norm"))
    for table in ("encoder.embed_positions", "decoder.embed_positions", "decoder.embed_tokens"):
        yield table, tensor(f"{table}.weight")
    for side, count in (("encoder", sizes.encoder_layers), ("decoder", sizes.decoder_layers)):
        for layer in (f"{side}.layers.{index}" for index in range(count)):
            own, cross = f"{layer}.self_attn", f"{layer}.encoder_attn"
            projections = (f"{own}.{letter}_proj" for letter in "qkv")
            yield f"{own}.qkv", stacked(*projections, norm=f"{own}_layer_norm")
            yield f"{own}.out", stacked(f"{own}.out_proj")
            if side == "decoder":
                yield f"{cross}.q", stacked(f"{cross}.q_proj", norm=f"{cross}_layer_norm")
                keys = by_head(f"{cross}.k_proj") * np.float32(sizes.decoder_head_width**-0.5)
                yield f"{cross}.to_states", Linear(np.ascontiguousarray(keys.mT))
                yield f"{cross}.v", Linear(by_head(f"{cross}.v_proj"), bias_of(f"{cross}.v_proj"))
                yield f"{cross}.out", stacked(f"{cross}.out_proj")
            yield f"{layer}.fc1", stacked(f"{layer}.fc1", norm=f"{layer}.final_layer_norm")
            yield f"{layer}.fc2", stacked(f"{layer}.fc2")
    output, norm = tensor(checkpoint.output_matrix_name), norm_of("decoder.layer_norm")
    yield "output", Linear(output, norm=norm, gives_logits=True)
