"""The tensors and metadata of a Voxtral model, and what each source calls them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from earful.errors import ModelError
from earful.models.files.ggml_tensor import Tensor
from earful.models.files.gguf_file import Gguf
from earful.models.mel import FFT_SAMPLES, hann_window, mel_filters
from earful.window import MAX_WINDOW_S, SAMPLE_RATE, Floats

REALTIME, OFFLINE = ARCHITECTURES = ("voxtral_realtime", "voxtral")
_TIME_THETA = 10_000.0


@dataclass(frozen=True)
class Stack:
    """The sizes of the encoder or the decoder."""

    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    head_width: int
    norm_epsilon: float
    rope_theta: float
    sliding_window: int

    def __post_init__(self) -> None:
        counts = (self.width, self.hidden, self.heads, self.kv_heads, self.head_width)
        if not (0 < self.layers <= 256 and all(0 < count <= 1 << 17 for count in counts)):
            raise ModelError(f"its sizes are not those of a Voxtral model: {self}")


class Names(NamedTuple):
    own: str
    hugging_face: str
    voxtral_cpp: str


@dataclass(frozen=True)
class Layout:
    architecture: str
    encoder: Stack
    decoder: Stack
    mel_bins: int
    vocabulary_size: int

    @property
    def is_realtime(self) -> bool:
        return self.architecture == REALTIME

    def assemble(
        self, tensors: Mapping[str, Tensor], tokenizer: Mapping[str, Any], files: tuple[Path, ...]
    ) -> Gguf:
        computed: dict[str, Floats] = {
            "frontend.mel_filterbank": mel_filters(self.mel_bins),
            "frontend.window": hann_window(),
        }
        if self.is_realtime:
            half = self.decoder.width // 2
            frequencies = _TIME_THETA ** (-np.arange(half) / half)
            computed["dec.time_embed.inv_freq"] = frequencies.astype(np.float32)
        extra = {name: Tensor.of_floats(v.shape, v.view) for name, v in computed.items()}
        return Gguf({**self._metadata(), **tokenizer}, {**tensors, **extra}, files)

    def tensor_names(self) -> Iterator[Names]:
        for names, has_bias in self._modules():
            for part in ("weight", "bias") if has_bias else ("weight",):
                yield Names(*(f"{name}.{part}" for name in names))
        if not self.is_realtime:
            yield Names(
                "enc.pos_emb.weight", "audio_tower.embed_positions.weight", "enc.pos_embedding"
            )

    def _modules(self) -> Iterator[tuple[tuple[str, ...], bool]]:
        realtime = self.is_realtime
        convolution = "audio_tower.embedder.conv" if realtime else "audio_tower.conv"
        for i in (0, 1):
            yield (f"enc.conv.{i}", f"{convolution}{i + 1}", f"enc.conv{i}"), True
            projector = f"linear_{i + 1}"
            yield (
                (f"proj.{projector}", f"multi_modal_projector.{projector}", f"adapter.{2 * i}"),
                False,
            )
        if realtime:
            yield ("enc.final_norm", "audio_tower.norm", "enc.norm"), False
        else:
            yield ("enc.ln_post", "audio_tower.layer_norm", "enc.norm"), True
            yield ("dec.output", "lm_head", "output"), False
        yield ("dec.token_embd", "language_model.embed_tokens", "tok_embeddings"), False
        yield ("dec.output_norm", "language_model.norm", "norm"), False
        for side, owner, layers, table in (
            ("enc", "audio_tower", self.encoder.layers, _ENCODER_LAYER[self.architecture]),
            ("dec", "language_model", self.decoder.layers, _DECODER_LAYER + _ADAPTIVE * realtime),
        ):
            for i in range(layers):
                prefixes = (f"{side}.blocks.{i}.", f"{owner}.layers.{i}.", f"{side}.blk.{i}.")
                for line in filter(str.strip, table.splitlines()):
                    yield tuple(map(str.__add__, prefixes, line.split())), line.endswith("+")

    def _metadata(self) -> dict[str, Any]:
        encoder, decoder = self.encoder, self.decoder
        model: dict[str, Any] = {
            "encoder.d_model": encoder.width,
            "encoder.ffn_dim": encoder.hidden,
            "encoder.num_mel_bins": self.mel_bins,
            "decoder.hidden_size": decoder.width,
            "decoder.intermediate_size": decoder.hidden,
            "decoder.vocab_size": self.vocabulary_size,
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
            model |= _prefixed(
                side, keys | (rotary if self.is_realtime or side == "decoder" else {})
            )
            if self.is_realtime:
                model[f"{side}.sliding_window"] = stack.sliding_window
        frontend: dict[str, Any] = {
            "type": "mel", "num_mels": self.mel_bins, "sample_rate": SAMPLE_RATE,
            "n_fft": FFT_SAMPLES, "win_length": FFT_SAMPLES, "hop_length": 160,
            "window": "hann_periodic", "dither": 0.0, "pre_emphasis": 0.0, "f_min": 0.0,
            "f_max": SAMPLE_RATE / 2,
        }  # fmt: skip
        if self.is_realtime:
            frontend |= {"normalize": "global", "global_log_mel_max": 1.5}
            model |= {
                "projector.audio_length_per_tok": 8, "time.default_num_delay_tokens": 6,
                "time.embed_theta": _TIME_THETA, "time.embed_dim": decoder.width,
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
            "general.architecture": self.architecture,
            "general.languages": languages_of(self.architecture),
            "stt.capability.lang_detect": True,
            "stt.capability.translate": not self.is_realtime,
            **_prefixed(f"stt.{self.architecture}", model),
            **_prefixed("stt.frontend", frontend),
        }


def _prefixed(prefix: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{key}": value for key, value in keys.items()}


# Each line names one module of a layer: for transcribe-cpp, Hugging Face and voxtral.cpp. A + means
# that the module has a bias. Keep `ffn.up` directly after `ffn.gate`: transcribe-cpp uses the two
# as one matrix, and has to copy them if they are apart in the file.
_ENCODER_LAYER = {
    REALTIME: """
        norm_attn     self_attn_layer_norm      attn_norm
        attn.q        self_attn.q_proj          attn_q     +
        attn.k        self_attn.k_proj          attn_k
        attn.v        self_attn.v_proj          attn_v     +
        attn.out      self_attn.o_proj          attn_o     +
        norm_ffn      final_layer_norm          ffn_norm
        ffn.gate      mlp.gate_proj             ffn_w1
        ffn.up        mlp.up_proj               ffn_w3
        ffn.down      mlp.down_proj             ffn_w2     +
    """,
    OFFLINE: """
        norm_attn     self_attn_layer_norm      attn_norm  +
        attn.q        self_attn.q_proj          attn_q     +
        attn.k        self_attn.k_proj          attn_k
        attn.v        self_attn.v_proj          attn_v     +
        attn.out      self_attn.out_proj        attn_o     +
        norm_ffn      final_layer_norm          ffn_norm   +
        ffn.fc1       fc1                       ffn_w1     +
        ffn.fc2       fc2                       ffn_w2     +
    """,
}
_DECODER_LAYER = """
        norm_attn     input_layernorm           attn_norm
        attn.q        self_attn.q_proj          attn_q
        attn.k        self_attn.k_proj          attn_k
        attn.v        self_attn.v_proj          attn_v
        attn.o        self_attn.o_proj          attn_o
        norm_ffn      post_attention_layernorm  ffn_norm
        ffn.gate      mlp.gate_proj             ffn_w1
        ffn.up        mlp.up_proj               ffn_w3
        ffn.down      mlp.down_proj             ffn_w2
"""
_ADAPTIVE = """
        ada.linear_1  ada_rms_norm.linear1      ada0
        ada.linear_2  ada_rms_norm.linear2      ada2
"""


def languages_of(architecture: str) -> list[str]:
    shared = ["en", "fr", "de", "es", "it", "pt", "nl", "hi"]
    return [*shared, "ru", "zh", "ja", "ar", "ko"] if architecture == REALTIME else shared
