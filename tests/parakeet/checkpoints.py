"""A small Parakeet with random weights. It writes English words in no order, at any audio."""

import json
import math

import numpy as np
from safetensors.numpy import save_file

from earful.models.parakeet.checkpoint import Dimensions

_WORDS = "the and with that would should people think there which morning house water um"
PIECES = ["<unk>", "<|de|>", ".", ",", "s", "ing", "▁The", *(f"▁{w}" for w in _WORDS.split())]
_SIZES = Dimensions(
    mel_bins=128, channels=12, width=64, hidden=96, layers=2, heads=2, taps=9, predictor_width=32,
    predictor_layers=2, vocabulary_size=len(PIECES) + 1, max_tokens_per_frame=10,
    durations=(0, 1, 2, 3, 4), scales_input=False,
)  # fmt: skip


def save_random_parakeet(folder, is_like_older_models=False):
    """Models before v3 have biases in the encoder's layers, scale its input, and are English."""
    folder.mkdir(parents=True, exist_ok=True)
    random, shapes = np.random.default_rng(1), dict(_SIZES.tensor_shapes())
    if is_like_older_models:
        matrices = (n for n, shape in list(shapes.items()) if len(shape) > 1 and "weight" in n)
        biased = [n for n in matrices if n.startswith("encoder.layers") and "relative" not in n]
        shapes |= {name.replace("weight", "bias"): shapes[name][:1] for name in biased}
    tensors = {name: _random_tensor(random, name, shape) for name, shape in shapes.items()}
    tensors["joint.head.bias"][len(PIECES) :] += np.array([2, -9, 0, 0, 0, 0])  # blank, durations
    tensors["decoder.embedding.weight"][len(PIECES)] = 0  # as in real models, blank adds nothing
    counters = (f"encoder.layers.{i}.conv.norm.num_batches_tracked" for i in range(_SIZES.layers))
    save_file(tensors | {name: np.array(1) for name in counters}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(_config(is_like_older_models)))
    pieces = [p.replace("<|de|>", "<pad>") if is_like_older_models else p for p in PIECES]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    return folder


def _random_tensor(random, name, shape):
    """Small biases and rows that sum to zero keep the frames, and so the tokens, varied."""
    values = random.standard_normal(shape, np.float32)
    if len(shape) == 1:
        return 0.1 * values + name.endswith(("weight", "running_var"))
    rows = values.reshape(len(values), -1)
    gain = 3 if name.startswith(("encoder.subsampling", "decoder", "joint")) else 1
    return (
        (rows - rows.mean(axis=1, keepdims=True)).reshape(shape) * gain / math.sqrt(rows.shape[1])
    )


def _config(is_like_older_models):
    encoder = {
        "model_type": "parakeet_encoder", "num_mel_bins": _SIZES.mel_bins,
        "subsampling_conv_channels": _SIZES.channels, "hidden_size": _SIZES.width,
        "intermediate_size": _SIZES.hidden, "num_hidden_layers": _SIZES.layers,
        "num_attention_heads": _SIZES.heads, "conv_kernel_size": _SIZES.taps,
    }  # fmt: skip
    older = dict.fromkeys(
        ("scale_input", "attention_bias", "convolution_bias"), is_like_older_models
    )
    return {
        "model_type": "parakeet_tdt", "encoder_config": encoder | older,
        "decoder_hidden_size": _SIZES.predictor_width, "durations": _SIZES.durations,
        "num_decoder_layers": _SIZES.predictor_layers, "vocab_size": _SIZES.vocabulary_size,
        "blank_token_id": len(PIECES), "pad_token_id": 0,
        "max_symbols_per_step": _SIZES.max_tokens_per_frame,
    }  # fmt: skip
