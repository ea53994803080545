"""Splits text into a model's tokens. transcribe-cpp reports none, and `max_tokens` needs them."""

from collections.abc import Sequence

from earful.models.files.gguf_file import Gguf
from earful.models.files.pieces import piece_bytes
from earful.transcript import Token

_LONGEST_PIECE_BYTES = 64


def pieces_of(content: Gguf) -> list[bytes]:
    tokens = content.metadata.get("tokenizer.ggml.tokens", [])
    if content.metadata.get("tokenizer.ggml.model") == "gpt2":
        return piece_bytes(tokens)
    return [token.replace("▁", " ").encode() for token in tokens]  # SentencePiece


class Splitter:
    def __init__(self, pieces: Sequence[bytes]) -> None:
        self._ids = {piece: token_id for token_id, piece in enumerate(pieces)}

    def split(self, text: str) -> tuple[Token, ...]:
        """Takes the longest piece each time, which is nearly always what the model wrote."""
        data, tokens = text.encode(), []
        while data:
            starts = (data[:length] for length in range(_LONGEST_PIECE_BYTES, 0, -1))
            piece = next((start for start in starts if start in self._ids), data[:1])
            tokens.append(Token(self._ids.get(piece, 0), piece, 0.0))
            data = data[len(piece) :]
        return tuple(tokens)
