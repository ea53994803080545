"""Writes a Hugging Face Parakeet checkpoint in the GGUF layout that transcribe-cpp reads."""

import functools
import json
import re

from earful.models.files.ggml_tensor import Tensor, Type, fits
from earful.models.files.gguf_file import Gguf, write_gguf
from earful.models.parakeet.checkpoint import read_parakeet

_RENAMES = {
    r"encoder\.subsampling\.layers": "enc.pre_encode.conv",
    r"encoder\.subsampling\.linear": "enc.pre_encode.out",
    r"encoder\.layers": "enc.blocks",
    "feed_forward": "ff",
    "norm_self_att": "norm_attn",
    r"self_attn\.relative_k_proj": "attn.linear_pos",
    r"self_attn\.o_proj": "attn.linear_out",
    r"self_attn\.(\w)_proj": r"attn.linear_\1",
    r"self_attn\.bias": "attn.pos_bias",
    "wise_conv": "wise",
    r"conv\.norm": "conv.bn",
    r"decoder\.embedding": "pred.embed",
    r"decoder\.lstm\.weight_ih_l(\d)": r"pred.lstm.\1.Wx",
    r"decoder\.lstm\.weight_hh_l(\d)": r"pred.lstm.\1.Wh",
    r"decoder\.lstm\.bias_ih_l(\d)": r"pred.lstm.\1.bias",
    "encoder_projector": "joint.enc",
    r"decoder\.decoder_projector": "joint.pred",
    r"joint\.head": "joint.out",
}
_NORMAL, _CONTROL = 1, 3  # types of token


def write_parakeet_gguf(folder, path):
    """Matrices are Q8_0. Pointwise convolutions are F16, since their rows are one value long."""
    checkpoint, tensors = read_parakeet(folder), {}

    def read(name):
        values = checkpoint.tensor(name)
        is_lstm_bias = "bias_ih" in name  # the layout has one bias for the LSTM's two
        return values + checkpoint.tensor(name.replace("_ih", "_hh")) if is_lstm_bias else values

    for name, shape in checkpoint.dimensions.tensor_shapes():
        tensor = Tensor.of_floats(shape, functools.partial(read, name))
        if len(shape) == 2 and "bias" not in name and fits(shape, Type.Q8_0):
            tensor = tensor.as_type(Type.Q8_0)
        elif "pointwise" in name:
            tensor = tensor.as_type(Type.F16)
        if "bias_hh" not in name:
            renamed = functools.reduce(lambda n, rule: re.sub(*rule, n), _RENAMES.items(), name)
            tensors[renamed] = tensor
    write_gguf(Gguf(_metadata(folder, checkpoint), tensors, ()), path)
    return path


def _metadata(folder, checkpoint):
    sizes, vocabulary = checkpoint.dimensions, checkpoint.vocabulary
    ids = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    sections = {
        "general": {"architecture": "parakeet", "languages": list(vocabulary.languages)},
        "stt": {"variant": "tdt-0.6b-v3", "capability.lang_detect": True},
        "tokenizer.ggml": {
            "model": "bpe", "tokens": [*sorted(ids, key=ids.get), "<blank>"],
            "scores": [0.0] * sizes.vocabulary_size, "blank_token_id": vocabulary.blank,
            "token_type": [_NORMAL if piece else _CONTROL for piece in vocabulary.pieces],
        },
        "stt.parakeet.encoder": {
            "n_layers": sizes.layers, "d_model": sizes.width, "n_heads": sizes.heads,
            "d_ff": sizes.hidden, "conv_kernel": sizes.taps, "subsampling_factor": 8,
            "subsampling_channels": sizes.channels, "pos_emb_max_len": 5000, "use_bias": False,
            "xscaling": sizes.scales_input,
        },
        "stt.parakeet.predictor": {
            "hidden": sizes.predictor_width, "n_layers": sizes.predictor_layers,
            "vocab": sizes.vocabulary_size,
        },
        "stt.parakeet.joint": {
            "hidden": sizes.predictor_width, "num_extra_outputs": len(sizes.durations),
            "activation": "relu",
        },
        "stt.parakeet.tdt": {
            "durations": list(sizes.durations), "max_symbols": sizes.max_tokens_per_frame,
        },
        "stt.frontend": {
            "type": "mel", "num_mels": sizes.mel_bins, "sample_rate": 16000, "n_fft": 512,
            "win_length": 400, "hop_length": 160, "window": "hann", "normalize": "per_feature",
            "dither": 0.0, "pre_emphasis": 0.97, "f_min": 0.0, "f_max": 8000.0,
        },
    }  # fmt: skip
    return {f"{name}.{key}": value for name, own in sections.items() for key, value in own.items()}
