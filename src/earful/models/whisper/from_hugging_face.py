"""Reads a Hugging Face Whisper checkpoint."""

from pathlib import Path
from typing import Any

from earful.errors import ModelError
from earful.models.files.pieces import piece_bytes
from earful.models.files.safetensors_folder import SafetensorsFolder, read_json
from earful.models.whisper.checkpoint import Checkpoint, Dimensions
from earful.models.whisper.vocabulary import MULTILINGUAL_SIZE, Vocabulary, standard_controls
from earful.text.languages import known_code

_CONFIG_KEYS = {
    "mel_bins": "num_mel_bins",
    "width": "d_model",
    "encoder_layers": "encoder_layers",
    "encoder_heads": "encoder_attention_heads",
    "encoder_hidden": "encoder_ffn_dim",
    "decoder_layers": "decoder_layers",
    "decoder_heads": "decoder_attention_heads",
    "decoder_hidden": "decoder_ffn_dim",
    "text_positions": "max_target_positions",
    "vocabulary_size": "vocab_size",
}


def read_whisper_folder(folder: Path) -> Checkpoint:
    config = read_json(folder / "config.json")
    if config.get("activation_function", "gelu") != "gelu":
        raise ModelError("its activation_function is not 'gelu'")
    if missing := [key for key in _CONFIG_KEYS.values() if key not in config]:
        raise ModelError(f"its config.json lacks {', '.join(missing)}")
    dimensions = Dimensions(**{name: config[key] for name, key in _CONFIG_KEYS.items()})
    generation = read_json(folder / "generation_config.json")
    weights = SafetensorsFolder(folder)
    stored_names = {name.removeprefix("model."): name for name in weights.shapes}
    sources = [*weights.files, folder / "config.json", folder / "generation_config.json"]
    vocabulary = _read_vocabulary(folder, config | generation, dimensions.vocabulary_size)
    vocabulary.own_language = _own_language(generation, vocabulary)
    return Checkpoint(
        dimensions,
        vocabulary,
        files=tuple(path for path in sources if path.exists()),
        shapes={name: weights.shapes[stored] for name, stored in stored_names.items()},
        read=lambda name: weights.read(stored_names[name]),
        listed_alignment_heads=tuple((a, b) for a, b in generation.get("alignment_heads") or ()),
    )


def _own_language(generation: dict[str, Any], vocabulary: Vocabulary) -> str | None:
    """A fine-tune names its language, or in older files forces that language's token."""
    if isinstance(named := generation.get("language"), str):
        code = known_code(named.strip("<|>"))
        return code if code in vocabulary.languages else None
    forced = generation.get("forced_decoder_ids") or ()
    codes = (code for code, token in vocabulary.languages.items() if [1, token] in forced)
    # A forced English token is a default that many multilingual models were saved with.
    return next((code for code in codes if code != "en"), None)


def _read_vocabulary(folder: Path, config: dict[str, Any], size: int) -> Vocabulary:
    if tokenizer := read_json(folder / "tokenizer.json"):
        ids = tokenizer["model"]["vocab"]
        added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    elif ids := read_json(folder / "vocab.json"):
        added = read_json(folder / "added_tokens.json")
    else:
        raise ModelError(
            "it has neither tokenizer.json nor vocab.json: "
            "copy tokenizer.json from the model that it was tuned from"
        )
    controls = {name[2:-2]: id_ for name, id_ in (ids | added).items() if name.startswith("<|")}
    if "notimestamps" not in controls:
        controls = standard_controls(size)
    pieces = piece_bytes(sorted(ids, key=ids.get))
    multilingual = config.get("is_multilingual", size >= MULTILINGUAL_SIZE)
    # Training recipes empty `suppress_tokens`. Users still want no annotations, so an empty list
    # counts as a missing one.
    return Vocabulary(pieces, controls, size, multilingual, config.get("suppress_tokens") or None)
