"""Reads voxtral.cpp's GGUF dialect. Tensors are renamed and rows reordered; no value changes."""

from dataclasses import replace
from typing import Any

import numpy as np

from earful.errors import ModelError
from earful.models.files.ggml_tensor import Bytes, Tensor
from earful.models.files.gguf_file import Gguf
from earful.models.llama import Stack
from earful.models.voxtral.dialect import assemble
from earful.models.voxtral.layout import ARCHITECTURES, Layout
from earful.models.voxtral.tekken import tokenizer_metadata


def is_from_voxtral_cpp(content: Gguf) -> bool:
    return "voxtral.format_version" in content.metadata and content.architecture in ARCHITECTURES


def in_own_dialect(content: Gguf) -> Gguf:
    return _from_voxtral_cpp(content) if is_from_voxtral_cpp(content) else content


def _from_voxtral_cpp(content: Gguf) -> Gguf:
    keys = {key.removeprefix("voxtral."): value for key, value in content.metadata.items()}
    try:
        layout = Layout(
            content.architecture, _stack(keys, "encoder"), _stack(keys, "decoder"),
            keys["audio.num_mel_bins"], keys["vocab_size"],
        )  # fmt: skip
        ranks, names = (
            keys["tokenizer.special_token_ranks"],
            keys["tokenizer.special_token_strings"],
        )
        tokenizer = tokenizer_metadata(
            keys["tokenizer.vocab_token_bytes_b64"],
            dict(zip(ranks, names, strict=True)),
            keys["tokenizer.num_special_tokens"],
            layout.vocabulary_size,
        )
        tensors = {n.own: content.tensors[n.voxtral_cpp] for n in layout.tensor_names()}
    except KeyError as missing:
        raise ModelError(f"it lacks {missing}") from None
    for name, tensor in tensors.items():
        is_rotated = ".attn.q." in name or ".attn.k." in name
        if is_rotated and (layout.is_realtime or name.startswith("dec.")):
            stack = layout.decoder if name.startswith("dec.") else layout.encoder
            tensors[name] = _in_halves(tensor, stack.head_width)
    return assemble(layout, tensors, tokenizer, content.files)


def _stack(keys: dict[str, Any], side: str) -> Stack:
    names = (
        "n_layers", "dim", "hidden_dim", "n_heads", "n_kv_heads", "head_dim", "norm_eps",
        "rope_theta", "sliding_window",
    )  # fmt: skip
    return Stack(*(keys[f"{side}.{name}"] for name in names))


def _in_halves(tensor: Tensor, head_width: int) -> Tensor:
    """Reorders the rows of a query or key projection for transcribe-cpp's rotary embedding.

    That embedding rotates channels in pairs. voxtral.cpp pairs adjacent channels, while
    transcribe-cpp pairs each channel in the first half of a head with one in the second half.
    """
    order = np.arange(tensor.shape[0]).reshape(-1, head_width // 2, 2).transpose(0, 2, 1).ravel()
    if len(tensor.shape) == 1:
        return Tensor.of_floats(tensor.shape, lambda: tensor.floats()[order])

    def read_rows(start: int, stop: int) -> Bytes:
        return tensor.read_rows(0, tensor.rows)[order[start:stop]]

    return replace(tensor, read_rows=read_rows)
