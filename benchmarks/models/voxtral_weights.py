"""Writes the Voxtral models as Q4_K_M files of any size, with random weights."""

import base64
import functools
import math
from dataclasses import replace

import numpy as np
from gguf import GGML_QUANT_SIZES

from benchmarks.common.voxtral_sizes import BYTES, CONTROLS, pieces_of
from earful.models.files.ggml_tensor import Tensor, Type, decoded, encoded
from earful.models.files.gguf_file import write_gguf
from earful.models.voxtral.checkpoint import END, INSTRUCTION_END, TRANSCRIBE
from earful.models.voxtral.dialect import assemble
from earful.models.voxtral.precision import stored_as
from earful.models.voxtral.tekken import tokenizer_metadata

# Random weights would never end a window, so 3B is wired to say as many words as a full window of
# speech takes. Asked to translate, it says as many as a short clip takes. Realtime says a word
# every 80 ms, and never pauses as the real one does, which is its most costly case.
WORDS_A_WINDOW, WORDS_A_CLIP = 90, 12
_FIRST_WORD = CONTROLS + BYTES
_CHAINS = (
    [TRANSCRIBE, *range(_FIRST_WORD, _FIRST_WORD + WORDS_A_WINDOW), END],
    [INSTRUCTION_END, *range(_FIRST_WORD + 100, _FIRST_WORD + 100 + WORDS_A_CLIP), END],
)
# Quantizing billions of values would take minutes, so this many blocks repeat. The count is a
# prime above any count of rows, and so no two rows of a matrix are alike.
_BLOCKS = 131_101


def write_model(layout, path):
    pieces = [base64.b64encode(piece).decode() for piece in pieces_of(layout)[CONTROLS:]]
    tokenizer = tokenizer_metadata(pieces, {}, CONTROLS, layout.vocabulary_size)
    unread = {name: Tensor(shape, Type.F32, None) for name, shape in layout.tensor_shapes().items()}
    content = stored_as(assemble(layout, unread, tokenizer, ()), Type.Q4_K)
    tensors = content.tensors
    for seed, name in enumerate(unread):
        tensors[name] = _random(name, tensors[name], seed)
    embeddings = tensors["dec.token_embd.weight"]
    if layout.is_realtime:  # so that it says only words
        silent = np.zeros((_FIRST_WORD, layout.decoder.width))
        tensors["dec.token_embd.weight"] = _starting_with(silent, embeddings)
    else:
        tensors["dec.output.weight"] = _starting_with(
            _chained(embeddings), tensors["dec.output.weight"]
        )
    write_gguf(content, path)


def _random(name, tensor, seed):
    if len(tensor.shape) == 1:
        values = np.full(tensor.shape, 0 if name.endswith("bias") else 1, np.float32)
        if name == "dec.output_norm.weight":
            values[::2] = -1  # with a tied output, a token would otherwise predict itself
        return Tensor.of_floats(tensor.shape, values.view)
    scale = 1 if "token_embd" in name else math.prod(tensor.shape[1:]) ** -0.5
    if ".attn.o." in name or "ffn.down" in name:
        scale *= 0.02  # so that the last token decides the next
    row_blocks = tensor.shape[-1] // GGML_QUANT_SIZES[tensor.type][0]

    def read_rows(start, stop):
        chosen = (np.arange(start * row_blocks, stop * row_blocks) + 1009 * seed) % _BLOCKS
        return _blocks(tensor.type, scale)[chosen].reshape(stop - start, -1)

    return replace(tensor, read_rows=read_rows)


@functools.cache
def _blocks(type, scale):
    shape = _BLOCKS, GGML_QUANT_SIZES[type][0]
    return encoded(scale * np.random.default_rng(1).standard_normal(shape, np.float32), type)


def _chained(embeddings):
    """Output rows by which each token of a chain answers to the embedding of the one before."""
    table = decoded(embeddings.read_rows(0, max(map(max, _CHAINS)) + 1), embeddings.type)
    table[:, ::2] *= -1
    rows = np.zeros_like(table)
    for chain in _CHAINS:
        rows[chain[1:]] += table[chain[:-1]] * table.shape[1] ** -0.5
    return rows


def _starting_with(first_rows, tensor):
    first_rows = encoded(first_rows, tensor.type)

    def read_rows(start, stop):
        rows, own = tensor.read_rows(start, stop), first_rows[start:stop]
        rows[: len(own)] = own
        return rows

    return replace(tensor, read_rows=read_rows)
