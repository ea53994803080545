"""Reads and writes whisper.cpp's `ggml-*.bin` files."""

import functools
import re
import struct
from pathlib import Path
from typing import BinaryIO

from earful.errors import ModelError
from earful.host.progress import showing_progress
from earful.models.files.ggml_reader import Reader
from earful.models.files.ggml_tensor import Tensor, Type, size_in_bytes
from earful.models.mel import mel_filters
from earful.models.whisper.checkpoint import AUDIO_POSITIONS, Checkpoint, Dimensions, Shape
from earful.models.whisper.vocabulary import MULTILINGUAL_SIZE, Vocabulary, standard_controls

_MAGIC = b"lmgg"
_FILE_TYPES = {
    Type.F32: 0, Type.F16: 1, Type.Q4_0: 2002, Type.Q8_0: 2007, Type.Q5_0: 2008, Type.Q4_K: 2012,
    Type.Q5_K: 2013, Type.Q6_K: 2014,
}  # fmt: skip
# Applied in order, these turn Hugging Face's name for a tensor into whisper.cpp's.
_RENAMES = {
    r"\.layers\.": ".blocks.",
    r"final_layer_norm": "mlp_ln",
    r"encoder\.layer_norm": "encoder.ln_post",
    r"decoder\.layer_norm": "decoder.ln",
    r"_layer_norm": "_ln",
    r"self_attn": "attn",
    r"encoder_attn": "cross_attn",
    r"q_proj": "query",
    r"k_proj": "key",
    r"v_proj": "value",
    r"out_proj": "out",
    r"fc1": "mlp.0",
    r"fc2": "mlp.2",
    r"embed_positions\.weight": "positional_embedding",
    r"embed_tokens": "token_embedding",
}


def _stored_name(name: str) -> str:
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _stored_shape(name: str, shape: Shape) -> Shape:
    return (*shape, 1) if "conv" in name and name.endswith("bias") else shape


def read_whisper_bin(path: Path) -> Checkpoint:
    with path.open("rb") as file:
        reader = Reader(path, file)
        reader.take(len(_MAGIC))
        sizes = _read_dimensions(reader)
        reader.take(4 * reader.count("i") * reader.count("i"))  # skips the mel filters
        pieces = [reader.take(*reader.numbers("i")) for _ in range(reader.count("i"))]
        stored = {}
        while not reader.is_at_end:
            rank, (name_bytes, type_id) = reader.count("i"), reader.numbers("i", 2)
            dimensions, name = reader.numbers("i", rank), reader.take(name_bytes).decode("latin-1")
            stored[name] = reader.tensor(name, dimensions, type_id, file.tell())
            file.seek(stored[name].size_bytes, 1)
    wanted = sizes.tensor_shapes()
    tensors = {name: stored[own] for name in wanted if (own := _stored_name(name)) in stored}
    shapes = {
        name: wanted[name] if tensor.shape == _stored_shape(name, wanted[name]) else tensor.shape
        for name, tensor in tensors.items()
    }
    size = sizes.vocabulary_size
    vocabulary = Vocabulary(pieces, standard_controls(size), size, size >= MULTILINGUAL_SIZE)
    return Checkpoint(
        sizes,
        vocabulary,
        (path,),
        shapes,
        lambda name: tensors[name].floats().reshape(shapes[name]),
    )


def _read_dimensions(reader: Reader) -> Dimensions:
    vocabulary_size, audio_positions, width, encoder_heads, encoder_layers = reader.numbers("i", 5)
    text_positions, text_width, decoder_heads, decoder_layers, mel_bins, _ = reader.numbers("i", 6)
    if audio_positions != AUDIO_POSITIONS or text_width != width:
        raise ModelError("it is a ggml file, but not of a Whisper model")
    return Dimensions(
        mel_bins, width, encoder_layers, encoder_heads, 4 * width, decoder_layers, decoder_heads,
        4 * width, text_positions, vocabulary_size,
    )  # fmt: skip


def write_whisper_bin(checkpoint: Checkpoint, type: Type, path: Path) -> None:
    sizes = checkpoint.dimensions
    size_in_bytes((sizes.width,), type)  # raises if the type's blocks do not divide the width
    if not (
        sizes.encoder_hidden == sizes.decoder_hidden == 4 * sizes.width
        and checkpoint.vocabulary.no_timestamps
        == standard_controls(sizes.vocabulary_size)["notimestamps"]
        and checkpoint.has_tied_output()
    ):
        raise ModelError("whisper.cpp's format holds only models of Whisper's standard layout")
    shapes = sizes.tensor_shapes()
    with path.open("wb") as file, showing_progress("writing the model", len(shapes)) as report:
        _write_header(checkpoint, type, file)
        for done, (name, shape) in enumerate(shapes.items(), 1):
            read = functools.cache(functools.partial(checkpoint.tensor, name))
            tensor = Tensor.of_floats(_stored_shape(name, shape), read)
            if len(shape) == 3:
                tensor = tensor.as_type(Type.F32 if type == Type.F32 else Type.F16)
            elif len(shape) == 2 and "positions" not in name:
                tensor = tensor.as_type(type)
            own_name = _stored_name(name).encode()
            file.write(
                _integers(len(tensor.shape), len(own_name), tensor.type, *tensor.shape[::-1])
            )
            file.write(own_name)
            file.writelines(tensor.blocks())
            report(done)


def _write_header(checkpoint: Checkpoint, type: Type, file: BinaryIO) -> None:
    sizes, vocabulary = checkpoint.dimensions, checkpoint.vocabulary
    encoder = (AUDIO_POSITIONS, sizes.width, sizes.encoder_heads, sizes.encoder_layers)
    decoder = (sizes.text_positions, sizes.width, sizes.decoder_heads, sizes.decoder_layers)
    filters, pieces = mel_filters(sizes.mel_bins), vocabulary.pieces[: vocabulary.end]
    file.write(_MAGIC + _integers(sizes.vocabulary_size, *encoder, *decoder))
    file.write(_integers(sizes.mel_bins, _FILE_TYPES[type], *filters.shape) + filters.tobytes())
    file.write(_integers(len(pieces)))
    file.writelines(_integers(len(piece)) + piece for piece in pieces)


def _integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)
