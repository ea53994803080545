"""Writes both Voxtral models at full size, with random weights, in their published layouts."""

import base64
import json
import math

import numpy as np
import torch
import transformers

from earful.models.files.gguf_file import Gguf, read_gguf, write_gguf
from earful.models.voxtral.layout import REALTIME, Layout, Stack

CONTROLS, BYTES, VOCABULARY_SIZE = 1000, 256, 131_072
# Random weights would never end a window, so the 3B model is wired to say this many words. That is
# about what 30 s of speech take. Realtime gives a token every 80 ms whatever its weights are.
WORDS_A_WINDOW = 90
_TRANSCRIBE, _END = 34, 2
_CHAIN = [_TRANSCRIBE, *range(CONTROLS + BYTES, CONTROLS + BYTES + WORDS_A_WINDOW), _END]
# Drawing billions of values would take minutes, so these repeat. The count is prime, and so no
# two rows of a matrix are alike.
_NOISE = np.random.default_rng(1).standard_normal(1_000_003, np.float32)


def write_hugging_face_folder(kind, folder):
    """The defaults of transformers' configurations are the published sizes."""
    if kind == REALTIME:
        config, shard_count = transformers.VoxtralRealtimeConfig(), 1
        model_class = transformers.VoxtralRealtimeForConditionalGeneration
    else:
        config = transformers.VoxtralConfig(audio_token_id=24, tie_word_embeddings=False)
        model_class, shard_count = transformers.VoxtralForConditionalGeneration, 2
    with torch.device("meta"):
        shapes = {
            _stored_name(n): tuple(v.shape) for n, v in model_class(config).named_parameters()
        }
    config.save_pretrained(folder)
    vocabulary = [{"rank": rank, "token_bytes": piece} for rank, piece in enumerate(_pieces())]
    tekken = {"config": {"default_num_special_tokens": CONTROLS}, "vocab": vocabulary}
    (folder / "tekken.json").write_text(json.dumps(tekken))
    homes = {}
    for index, names in enumerate(np.array_split(list(shapes), shard_count), 1):
        file = f"model-{index:05}-of-{shard_count:05}" if shard_count > 1 else "model"
        _write_safetensors(folder / f"{file}.safetensors", {name: shapes[name] for name in names})
        homes |= dict.fromkeys(names, f"{file}.safetensors")
    if shard_count > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    return sum(map(math.prod, shapes.values()))


def write_for_voxtral_cpp(source, target):
    """Renames a GGUF file's tensors. Their rows are random, so they need no reordering."""
    content = read_gguf(source)
    kind = content.architecture
    keys = {
        "format_version": 1, "audio.num_mel_bins": 128, "vocab_size": VOCABULARY_SIZE,
        "tokenizer.num_special_tokens": CONTROLS, "tokenizer.vocab_token_bytes_b64": _pieces(),
        "tokenizer.special_token_ranks": [_END], "tokenizer.special_token_strings": ["</s>"],
    }  # fmt: skip
    stacks = []
    for side, width, hidden in (
        ("encoder", "d_model", "ffn_dim"),
        ("decoder", "hidden_size", "intermediate_size"),
    ):
        own_names = {
            "n_layers": "n_layers", "dim": width, "hidden_dim": hidden, "n_heads": "n_heads",
            "n_kv_heads": "n_kv_heads", "head_dim": "head_dim", "norm_eps": "rms_norm_eps",
            "rope_theta": "rope_theta", "sliding_window": "sliding_window",
        }  # fmt: skip
        sizes = {
            f"{side}.{name}": content.metadata.get(f"stt.{kind}.{side}.{own}", 1)  # 1 if unused
            for name, own in own_names.items()
        }
        stacks.append(Stack(*sizes.values()))
        keys |= sizes
    names = Layout(kind, *stacks, 128, VOCABULARY_SIZE).tensor_names()
    metadata = {"general.architecture": kind} | {f"voxtral.{k}": value for k, value in keys.items()}
    write_gguf(Gguf(metadata, {n.voxtral_cpp: content.tensors[n.own] for n in names}, ()), target)


def _stored_name(name):
    name = name.removeprefix("model.").replace("language_model.", "language_model.model.")
    return name.replace("lm_head", "language_model.lm_head")


def _pieces():
    words = (f" w{number}".encode() for number in range(VOCABULARY_SIZE - CONTROLS - BYTES))
    pieces = [*(bytes([byte]) for byte in range(BYTES)), *words]
    return [base64.b64encode(piece).decode() for piece in pieces]


def _write_safetensors(path, shapes):
    """One tensor at a time. The library's writer needs them all in memory."""
    header, start = {}, 0
    for name, shape in shapes.items():
        stop = start + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, stop]}
        start = stop
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for seed, (name, shape) in enumerate(shapes.items()):
            _values(name, shape, seed).tofile(file)


def _values(name, shape, seed):
    if len(shape) == 1:
        values = np.full(shape, 0 if name.endswith("bias") else 1, np.float32)
        if name == "language_model.model.norm.weight":
            values[::2] = -1  # with a tied output, a token would otherwise predict itself
        return _bfloat16(values)
    if "embed_tokens" in name:
        return np.resize(_bfloat16(_NOISE), shape)
    scale = math.prod(shape[1:]) ** -0.5 * (0.02 if "o_proj" in name or "down_" in name else 1)
    values = np.resize(_bfloat16(scale * np.roll(_NOISE, 1009 * (seed + 1))), shape)
    if "lm_head" in name:  # each token of the chain answers to the embedding of the one before
        embeddings = np.resize(_NOISE, (max(_CHAIN) + 1, shape[1]))[_CHAIN[:-1]]
        embeddings[:, ::2] *= -1
        values[_CHAIN[1:]] = _bfloat16(scale * embeddings)
    return values


def _bfloat16(values):
    return (values.view(np.uint32) >> 16).astype("<u2")
