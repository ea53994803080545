"""A Whisper model, whichever file format it came from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from earful.errors import ModelError
from earful.models.whisper.vocabulary import Vocabulary
from earful.window import Floats

AUDIO_POSITIONS = 1500
Shape = tuple[int, ...]
Head = tuple[int, int]  # decoder layer, head

# The heads that follow the audio in OpenAI's models, as layer.head, for files that do not list
# them. Keyed by width, decoder layers and vocabulary size; large-v1 is taken for large-v2.
_KNOWN_ALIGNMENT_HEADS = {
    (384, 4, 51864): "1.0 2.0 2.5 3.0 3.1 3.2 3.3 3.4",
    (384, 4, 51865): "2.2 3.0 3.2 3.3 3.4 3.5",
    (512, 6, 51864): "3.3 4.7 5.1 5.5 5.7",
    (512, 6, 51865): "3.1 4.2 4.3 4.7 5.1 5.2 5.4 5.6",
    (768, 12, 51864): "6.6 7.0 7.3 7.8 8.2 8.5 8.7 9.0 9.4 9.8 9.10 10.0 10.1 10.2 10.3 10.6 "
    "10.11 11.2 11.4",
    (768, 12, 51865): "5.3 5.9 8.0 8.4 8.7 8.8 9.0 9.7 9.9 10.5",
    (1024, 24, 51864): "11.4 14.1 14.12 14.14 15.4 16.0 16.4 16.9 17.12 17.14 18.7 18.10 18.15 "
    "20.0 20.3 20.9 20.14 21.12",
    (1024, 24, 51865): "13.15 15.4 15.15 16.1 20.0 23.4",
    (1280, 32, 51865): "10.12 13.17 16.11 16.12 16.13 17.15 17.16 18.4 18.11 18.19 19.11 21.2 "
    "21.3 22.3 22.9 22.12 23.5 23.7 23.13 25.5 26.1 26.12 27.15",
    (1280, 32, 51866): "7.0 10.17 12.18 13.12 16.1 17.14 19.11 21.4 24.1 25.6",
    (1280, 4, 51866): "2.4 2.11 3.3 3.6 3.11 3.14",
}


@dataclass(frozen=True)
class Dimensions:
    mel_bins: int
    width: int
    encoder_layers: int
    encoder_heads: int
    encoder_hidden: int
    decoder_layers: int
    decoder_heads: int
    decoder_hidden: int
    text_positions: int
    vocabulary_size: int

    def __post_init__(self) -> None:
        positive = all(isinstance(size, int) and size > 0 for size in astuple(self))
        if not (
            positive
            and max(self.encoder_layers, self.decoder_layers) <= 256
            and self.text_positions >= 32
            and self.width % self.encoder_heads == 0
            and self.width % (8 * self.decoder_heads) == 0
        ):
            raise ModelError(f"its sizes are not those of a Whisper model: {self}")

    @property
    def decoder_head_width(self) -> int:
        return self.width // self.decoder_heads

    def tensor_shapes(self) -> dict[str, Shape]:
        """Every tensor, by its Hugging Face name without `model.`."""
        width = self.width
        shapes: dict[str, Shape] = {
            "encoder.embed_positions.weight": (AUDIO_POSITIONS, width),
            "decoder.embed_positions.weight": (self.text_positions, width),
            "decoder.embed_tokens.weight": (self.vocabulary_size, width),
        }
        for name, shape in self._modules():
            shapes[f"{name}.weight"] = shape
            if not name.endswith("k_proj"):
                shapes[f"{name}.bias"] = shape[:1]
        return shapes

    def _modules(self) -> Iterator[tuple[str, Shape]]:
        width = self.width
        yield "encoder.conv1", (width, self.mel_bins, 3)
        yield "encoder.conv2", (width, width, 3)
        for side, layers, hidden, attentions in (
            ("encoder", self.encoder_layers, self.encoder_hidden, ["self_attn"]),
            ("decoder", self.decoder_layers, self.decoder_hidden, ["self_attn", "encoder_attn"]),
        ):
            yield f"{side}.layer_norm", (width,)
            for layer in (f"{side}.layers.{index}" for index in range(layers)):
                for attention in attentions:
                    yield f"{layer}.{attention}_layer_norm", (width,)
                    for part in ("q", "k", "v", "out"):
                        yield f"{layer}.{attention}.{part}_proj", (width, width)
                yield f"{layer}.final_layer_norm", (width,)
                yield f"{layer}.fc1", (hidden, width)
                yield f"{layer}.fc2", (width, hidden)


@dataclass(eq=False)
class Checkpoint:
    dimensions: Dimensions
    vocabulary: Vocabulary
    files: tuple[Path, ...]  # whose change makes a conversion stale
    shapes: Mapping[str, Shape]  # of the tensors in those files
    read: Callable[[str], Floats]
    listed_alignment_heads: tuple[Head, ...] = ()

    def __post_init__(self) -> None:
        for name, shape in self.dimensions.tensor_shapes().items():
            if name not in self.shapes:
                raise ModelError(f"it lacks the tensor {name}")
            if self.shapes[name] != shape:
                raise ModelError(f"its tensor {name} has shape {self.shapes[name]}, not {shape}")

    def tensor(self, name: str) -> Floats:
        values = self.read(name)
        if not np.isfinite(values).all():
            raise ModelError(f"its tensor {name} holds values that are not numbers")
        return values

    @property
    def output_matrix_name(self) -> str:
        untied = self.shapes.get("proj_out.weight") == self.shapes["decoder.embed_tokens.weight"]
        return "proj_out.weight" if untied else "decoder.embed_tokens.weight"

    def has_tied_output(self) -> bool:
        """Some checkpoints store the one matrix twice."""
        output, embedding = self.output_matrix_name, "decoder.embed_tokens.weight"
        return output == embedding or np.array_equal(self.read(output), self.read(embedding))

    @property
    def alignment_heads(self) -> tuple[Head, ...]:
        sizes = self.dimensions
        layers, heads = sizes.decoder_layers, sizes.decoder_heads
        known = _KNOWN_ALIGNMENT_HEADS.get((sizes.width, layers, sizes.vocabulary_size), "")
        by_shape = [(int(a), int(b)) for a, b in (pair.split(".") for pair in known.split())]
        # Distilled models often carry their teacher's list, which names layers that they lack.
        for candidates in (self.listed_alignment_heads, by_shape):
            if candidates and all(0 <= a < layers and 0 <= b < heads for a, b in candidates):
                return tuple(sorted(set(candidates)))
        return tuple((layer, head) for layer in range(layers // 2, layers) for head in range(heads))
