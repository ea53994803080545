"""A Voxtral model, whichever file format it came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from earful.models.voxtral.layout import Layout
from earful.window import Floats

# Tekken's control tokens.
START, END, INSTRUCTION, INSTRUCTION_END = 1, 2, 3, 4
AUDIO, AUDIO_START, PADDING, TRANSCRIBE = 24, 25, 32, 34
# Tekken's rule for splitting text before byte pairs are merged, as far as plain words need it.
_PRETOKENIZER = r"[^\p{L}\p{N}]?\p{L}+|\S"


@dataclass(frozen=True)
class Checkpoint:
    layout: Layout
    pieces: Sequence[bytes]  # each token's text; a control token has none
    files: tuple[Path, ...]
    tensor: Callable[[str], Floats]  # reads a copy, by its name in `Layout.tensor_shapes`

    def encode(self, text: str) -> list[int]:
        """For the few words of a prompt. Only the pieces that occur in them are indexed."""
        import tiktoken

        data = text.encode()
        ranks = {piece: rank for rank, piece in enumerate(self.pieces) if piece and piece in data}
        encoding = tiktoken.Encoding(
            "tekken", pat_str=_PRETOKENIZER, mergeable_ranks=ranks, special_tokens={}
        )
        return encoding.encode_ordinary(text)
