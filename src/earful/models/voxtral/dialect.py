"""transcribe-cpp's GGUF dialect. Every source is brought into it, and both engines read it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from earful.errors import ModelError
from earful.models.files.ggml_tensor import Tensor
from earful.models.files.gguf_file import Gguf
from earful.models.files.pieces import piece_bytes
from earful.models.llama import Stack
from earful.models.mel import FFT_SAMPLES, hann_window, mel_filters
from earful.models.voxtral.checkpoint import Checkpoint
from earful.models.voxtral.layout import TIME_THETA, Layout, languages_of
from earful.models.voxtral.tekken import CONTROL_TYPE
from earful.window import MAX_WINDOW_S, SAMPLE_RATE, Floats


def assemble(
    layout: Layout,
    tensors: Mapping[str, Tensor],
    tokenizer: Mapping[str, Any],
    files: tuple[Path, ...],
) -> Gguf:
    computed: dict[str, Floats] = {
        "frontend.mel_filterbank": mel_filters(layout.mel_bins),
        "frontend.window": hann_window(),
    }
    if layout.is_realtime:
        half = layout.decoder.width // 2
        frequencies = TIME_THETA ** (-np.arange(half) / half)
        computed["dec.time_embed.inv_freq"] = frequencies.astype(np.float32)
    extra = {name: Tensor.of_floats(v.shape, v.view) for name, v in computed.items()}
    return Gguf({**_metadata(layout), **tokenizer}, {**tensors, **extra}, files)


def checkpoint_of(content: Gguf) -> Checkpoint:
    """Checks every size and shape, and leaves the tensors on disk."""
    prefix = f"stt.{content.architecture}."
    keys = {key.removeprefix(prefix): value for key, value in content.metadata.items()}
    try:
        layout = Layout(
            content.architecture,
            _stack(keys, "encoder", "d_model", "ffn_dim"),
            _stack(keys, "decoder", "hidden_size", "intermediate_size"),
            keys["encoder.num_mel_bins"], keys["decoder.vocab_size"],
        )  # fmt: skip
        tokens, types = keys["tokenizer.ggml.tokens"], keys["tokenizer.ggml.token_type"]
        for name, shape in layout.tensor_shapes().items():
            if (found := content.tensors[name].shape) != shape:
                raise ModelError(f"its tensor {name} has the shape {found}, not {shape}")
    except KeyError as missing:
        raise ModelError(f"it lacks {missing}") from None
    if not len(tokens) == len(types) == layout.vocabulary_size:
        raise ModelError("its tokenizer does not match its weights")
    spellings = [
        "" if kind == CONTROL_TYPE else own for own, kind in zip(tokens, types, strict=True)
    ]
    tensors = content.tensors  # the metadata is large, and is not kept
    return Checkpoint(
        layout, piece_bytes(spellings), content.files, lambda name: tensors[name].floats()
    )


def _stack(keys: Mapping[str, Any], side: str, width: str, hidden: str) -> Stack:
    """The defaults are for 3B's encoder, which uses none of those sizes."""
    heads = keys[f"{side}.n_heads"]
    return Stack(
        keys[f"{side}.n_layers"], keys[f"{side}.{width}"], keys[f"{side}.{hidden}"], heads,
        keys.get(f"{side}.n_kv_heads", heads), keys[f"{side}.head_dim"],
        keys.get(f"{side}.rms_norm_eps", 1e-5), keys.get(f"{side}.rope_theta", 1e6),
        keys.get(f"{side}.sliding_window", 0),
    )  # fmt: skip


def _metadata(layout: Layout) -> dict[str, Any]:
    encoder, decoder = layout.encoder, layout.decoder
    model: dict[str, Any] = {
        "encoder.d_model": encoder.width,
        "encoder.ffn_dim": encoder.hidden,
        "encoder.num_mel_bins": layout.mel_bins,
        "decoder.hidden_size": decoder.width,
        "decoder.intermediate_size": decoder.hidden,
        "decoder.vocab_size": layout.vocabulary_size,
        "projector.downsample_factor": 4,
        "projector.input_dim": 4 * encoder.width,
        "projector.hidden_act": "gelu",
    }
    for side, stack, positions in (("encoder", encoder, 1500), ("decoder", decoder, 131_072)):
        keys = {"n_layers": stack.layers, "n_heads": stack.heads, "head_dim": stack.head_width}
        rotary = {
            "n_kv_heads": stack.kv_heads, "rms_norm_eps": float(stack.norm_epsilon),
            "rope_theta": float(stack.rope_theta), "hidden_act": "silu",
            "max_position_embeddings": positions,
        }  # fmt: skip
        model |= _prefixed(side, keys | (rotary if layout.is_realtime or side == "decoder" else {}))
        if layout.is_realtime:
            model[f"{side}.sliding_window"] = stack.sliding_window
    frontend: dict[str, Any] = {
        "type": "mel", "num_mels": layout.mel_bins, "sample_rate": SAMPLE_RATE,
        "n_fft": FFT_SAMPLES, "win_length": FFT_SAMPLES, "hop_length": 160,
        "window": "hann_periodic", "dither": 0.0, "pre_emphasis": 0.0, "f_min": 0.0,
        "f_max": SAMPLE_RATE / 2,
    }  # fmt: skip
    if layout.is_realtime:
        frontend |= {"normalize": "global", "global_log_mel_max": 1.5}
        model |= {
            "projector.audio_length_per_tok": 8, "time.default_num_delay_tokens": 6,
            "time.embed_theta": TIME_THETA, "time.embed_dim": decoder.width,
            "time.ada_hidden": 32, "streaming_pad_token_id": 32,
        }  # fmt: skip
    else:
        frontend |= {
            "normalize": "per_utterance", "chunk_length": MAX_WINDOW_S,
            "n_samples": MAX_WINDOW_S * SAMPLE_RATE, "nb_max_frames": 3000,
        }  # fmt: skip
        model |= {
            "encoder.max_source_positions": 1500, "encoder.activation": "gelu",
            "audio_token_id": 24,
        }  # fmt: skip
    return {
        "general.architecture": layout.architecture,
        "general.languages": languages_of(layout.architecture),
        "stt.capability.lang_detect": True,
        "stt.capability.translate": not layout.is_realtime,
        **_prefixed(f"stt.{layout.architecture}", model),
        **_prefixed("stt.frontend", frontend),
    }


def _prefixed(prefix: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{key}": value for key, value in keys.items()}
