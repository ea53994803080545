"""The tensors and metadata of a Voxtral model, and what each source calls them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from earful.models.llama import Stack

REALTIME, OFFLINE = ARCHITECTURES = ("voxtral_realtime", "voxtral")
TIME_THETA = 10_000.0  # the longest wave that tells Realtime its delay
FRAMES_PER_TOKEN = 4  # of the encoder, side by side in one position of the decoder
OFFLINE_FRAMES = 1500
_ADAPTIVE_WIDTH = 32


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

    def tensor_names(self) -> Iterator[Names]:
        for names, has_bias in self._modules():
            for part in ("weight", "bias") if has_bias else ("weight",):
                yield Names(*(f"{name}.{part}" for name in names))
        if not self.is_realtime:
            yield Names(
                "enc.pos_emb.weight", "audio_tower.embed_positions.weight", "enc.pos_embedding"
            )

    def tensor_shapes(self) -> dict[str, tuple[int, ...]]:
        audio, text = self.encoder.width, self.decoder.width
        weights: dict[str, tuple[int, ...]] = {
            "enc.conv.0": (audio, self.mel_bins, 3), "enc.conv.1": (audio, audio, 3),
            "enc.pos_emb": (OFFLINE_FRAMES, audio), "enc.final_norm": (audio,),
            "enc.ln_post": (audio,), "proj.linear_1": (text, FRAMES_PER_TOKEN * audio),
            "proj.linear_2": (text, text), "dec.token_embd": (self.vocabulary_size, text),
            "dec.output": (self.vocabulary_size, text), "dec.output_norm": (text,),
        }  # fmt: skip
        for side, stack in (("enc", self.encoder), ("dec", self.decoder)):
            for index in range(stack.layers):
                weights |= {
                    f"{side}.blocks.{index}.{n}": s for n, s in _layer_shapes(stack).items()
                }
        parts = (names.own.rpartition(".") for names in self.tensor_names())
        return {
            f"{module}.{part}": weights[module][: 1 if part == "bias" else None]
            for module, _, part in parts
        }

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


def _layer_shapes(stack: Stack) -> dict[str, tuple[int, ...]]:
    """Of every module that any of the layers below has."""
    width, hidden = stack.width, stack.hidden
    queries, keys = stack.heads * stack.head_width, stack.kv_heads * stack.head_width
    return {
        "norm_attn": (width,), "attn.q": (queries, width), "attn.k": (keys, width),
        "attn.v": (keys, width), "attn.o": (width, queries), "attn.out": (width, queries),
        "norm_ffn": (width,), "ffn.gate": (hidden, width), "ffn.up": (hidden, width),
        "ffn.down": (width, hidden), "ffn.fc1": (hidden, width), "ffn.fc2": (width, hidden),
        "ada.linear_1": (_ADAPTIVE_WIDTH, width), "ada.linear_2": (width, _ADAPTIVE_WIDTH),
    }  # fmt: skip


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
