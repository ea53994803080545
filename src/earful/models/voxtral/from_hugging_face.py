"""Reads a Hugging Face Voxtral checkpoint."""

import re
from pathlib import Path
from typing import Any

from earful.errors import ModelError
from earful.models.files.ggml_tensor import Tensor, type_named
from earful.models.files.gguf_file import Gguf
from earful.models.files.safetensors_folder import SafetensorsFolder, read_json
from earful.models.llama import Stack
from earful.models.voxtral.dialect import assemble
from earful.models.voxtral.layout import Layout
from earful.models.voxtral.tekken import tokenizer_metadata

# transformers writes these prefixes or leaves them out, depending on its version.
_OPTIONAL_PREFIXES = re.compile(
    r"^model\.|(?<=language_model\.)model\.|^language_model\.(?=lm_head)"
)


def read_voxtral_folder(folder: Path) -> Gguf:
    config, tekken = read_json(folder / "config.json"), read_json(folder / "tekken.json")
    if not tekken:
        raise ModelError("it has no tekken.json: copy it from the model that it was tuned from")
    try:
        audio, text = config["audio_config"], config["text_config"]
        layout = Layout(
            config["model_type"], _stack(audio, 750), _stack(text, 8192),
            audio.get("num_mel_bins", 128), text["vocab_size"],
        )  # fmt: skip
    except KeyError as missing:
        raise ModelError(f"its config.json lacks {missing}") from None
    weights = SafetensorsFolder(folder)
    stored_names = {_OPTIONAL_PREFIXES.sub("", name): name for name in weights.shapes}
    tensors = {}
    for names in layout.tensor_names():
        if (stored := stored_names.get(names.hugging_face)) is None:
            raise ModelError(f"it lacks the tensor {names.hugging_face}")
        path, offset, stored_as = weights.place_of(stored)
        tensors[names.own] = Tensor.in_file(
            path, offset, weights.shapes[stored], type_named(stored_as)
        )
    tokenizer = tokenizer_metadata(
        [entry["token_bytes"] for entry in tekken["vocab"]],
        {entry["rank"]: entry["token_str"] for entry in tekken.get("special_tokens") or ()},
        tekken["config"]["default_num_special_tokens"],
        layout.vocabulary_size,
    )
    files = (*weights.files, folder / "config.json", folder / "tekken.json")
    return assemble(layout, tensors, tokenizer, files)


def _stack(config: dict[str, Any], sliding_window: int) -> Stack:
    width, heads = config["hidden_size"], config["num_attention_heads"]
    return Stack(
        layers=config["num_hidden_layers"],
        width=width,
        hidden=config["intermediate_size"],
        heads=heads,
        kv_heads=config.get("num_key_value_heads") or heads,
        head_width=config.get("head_dim") or width // heads,
        norm_epsilon=config.get("rms_norm_eps", 1e-5),
        rope_theta=(config | (config.get("rope_parameters") or {})).get("rope_theta", 1e6),
        sliding_window=config.get("sliding_window") or sliding_window,
    )
