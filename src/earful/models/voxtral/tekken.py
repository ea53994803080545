"""Mistral's Tekken vocabulary, as GGUF metadata."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from earful.errors import ModelError
from earful.models.files.pieces import byte_alphabet

_NORMAL_TYPE, CONTROL_TYPE = 1, 3
# transcribe-cpp looks these control tokens up by name, and older tekken.json files omit them.
_KNOWN_CONTROLS = {
    0: "<unk>", 1: "<s>", 2: "</s>", 3: "[INST]", 4: "[/INST]", 24: "[AUDIO]",
    25: "[BEGIN_AUDIO]", 32: "[STREAMING_PAD]", 33: "[STREAMING_WORD]", 34: "[TRANSCRIBE]",
}  # fmt: skip


def tokenizer_metadata(
    pieces_base64: Sequence[str], named_controls: Mapping[int, str], control_count: int, size: int
) -> dict[str, Any]:
    if not 0 < control_count < size <= min(control_count + len(pieces_base64), 1 << 20):
        raise ModelError("its tokenizer does not match its weights")
    names = {**_KNOWN_CONTROLS, **named_controls}
    controls = [names.get(rank) or f"<SPECIAL_{rank}>" for rank in range(control_count)]
    alphabet = dict(enumerate(byte_alphabet()))
    pieces = [
        base64.b64decode(piece).decode("latin-1").translate(alphabet)
        for piece in pieces_base64[: size - control_count]
    ]
    known = set(pieces)
    merges = [
        f"{piece[:at]} {piece[at:]}"
        for piece in pieces
        for at in range(1, len(piece))
        if piece[:at] in known and piece[at:] in known
    ]
    keys = {
        "model": "gpt2",
        "pre": "tekken",
        "bos_token_id": 1,
        "eos_token_id": 2,
        "tokens": controls + pieces,
        "token_type": [CONTROL_TYPE] * len(controls) + [_NORMAL_TYPE] * len(pieces),
        "merges": merges,
    }
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
