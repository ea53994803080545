"""Small Voxtral models with random weights.

Their vocabulary is ' w0', ' w1' and so on, so a test can read the token ids back from the text.
"""

import base64
import json
import re

import gguf
import numpy as np
import torch
import transformers
from safetensors.numpy import load_file

CONTROLS, BYTES, WORDS = 1000, 256, 768
FIRST_WORD = CONTROLS + BYTES
PIECES = [bytes([byte]) for byte in range(BYTES)] + [f" w{n}".encode() for n in range(WORDS)]
PIECES_BASE64 = [base64.b64encode(piece).decode() for piece in PIECES]
KINDS = ["voxtral_realtime", "voxtral"]
DELAY, PADDING = 6, 32
IN_ENGLISH = (4, *(CONTROLS + byte for byte in b"lang:en"), 34)


def token_ids(text):
    return [FIRST_WORD + int(word[1:]) for word in text.split()]


def write_checkpoint(folder, kind, width=64, words=WORDS, audio_sizes=None, text_sizes=None):
    """It says only its first `words`. If those are few, Realtime also pauses between them."""
    shared = {"hidden_size": width, "num_hidden_layers": 2, "num_attention_heads": 4}
    audio = shared | {"intermediate_size": 4 * width, "num_mel_bins": 128}
    text = shared | {
        "intermediate_size": 2 * width, "num_key_value_heads": 2, "head_dim": width // 2,
        "vocab_size": FIRST_WORD + WORDS,
    }  # fmt: skip
    audio, text = audio | (audio_sizes or {}), text | (text_sizes or {})
    torch.manual_seed(3)
    if kind == "voxtral":
        config = transformers.VoxtralConfig(
            audio_config=audio, text_config=text, audio_token_id=24, tie_word_embeddings=False
        )
        model = transformers.VoxtralForConditionalGeneration(config)
    else:
        audio.setdefault("head_dim", width // 4)
        config = transformers.VoxtralRealtimeConfig(audio_config=audio, text_config=text)
        model = transformers.VoxtralRealtimeForConditionalGeneration(config)
    with torch.no_grad():
        for name, values in model.named_parameters():
            if values.ndim == 1:
                values += 0.2 * torch.randn_like(values)
            else:
                values.normal_(std=1 if "embed_" in name else values[0].numel() ** -0.5)
            if "language_model" in name and re.search(r"(q|k|down)_proj", name):
                values *= 1.5  # so that the output depends on positions, and does not cycle
            if "audio_tower" in name and re.search(r"(o|down)_proj", name):
                values *= 0.3  # so that the layers do not drown the audio
            if "conv1.weight" in name:  # so that it responds to changes, not to the constant level
                values.copy_(10 * (values - values.mean(2, keepdim=True)))
        model.lm_head.weight[:FIRST_WORD] *= 0.01  # so that it says only words
        if words < WORDS:
            model.lm_head.weight[FIRST_WORD + words :] *= 0.01
            model.lm_head.weight[PADDING] *= 200
        # With a tied output, a token would otherwise predict itself.
        model.model.language_model.norm.weight[::2] *= -1
    model.save_pretrained(folder, max_shard_size="1MB")
    vocabulary = [{"rank": rank, "token_bytes": piece} for rank, piece in enumerate(PIECES_BASE64)]
    tekken = {"config": {"default_num_special_tokens": CONTROLS}, "vocab": vocabulary}
    (folder / "tekken.json").write_text(json.dumps(tekken))
    return model.eval()


def oracle_logits(model, samples, said, delay=DELAY, task=IN_ENGLISH):
    """The logits that transformers gives at each token of `said`, given the tokens before it."""
    if model.config.model_type == "voxtral":
        extract = transformers.WhisperFeatureExtractor(feature_size=128)
        features = extract(samples, sampling_rate=16000, return_tensors="pt").input_features
        prompt, extra = [1, 3, 25, *[24] * 375, *task], {}
    else:
        padded = np.pad(samples, (32 * 1280, -len(samples) % 1280 + (delay + 11) * 1280))
        extract = transformers.VoxtralRealtimeFeatureExtractor()
        features = extract(padded, sampling_rate=16000, return_tensors="pt").input_features
        prompt, extra = [1, *[PADDING] * (32 + delay)], {"num_delay_tokens": delay}
        assert len(prompt) + len(said) >= len(padded) // 1280  # a token for every 80 ms
        features = features[..., : 8 * (len(prompt) + len(said) - 1)]
    with torch.no_grad():
        logits = model(torch.tensor([prompt + said[:-1]]), features, **extra).logits[0]
    return logits[len(prompt) - 1 :].numpy()


_TO_VOXTRAL_CPP = [
    (r"audio_tower\.(embedder\.)?conv1", "enc.conv0"),
    (r"audio_tower\.(embedder\.)?conv2", "enc.conv1"),
    (r"audio_tower\.embed_positions\.weight", "enc.pos_embedding"),
    (r"audio_tower\.(layer_)?norm", "enc.norm"), (r"audio_tower\.layers", "enc.blk"),
    (r"multi.*linear_1", "adapter.0"), (r"multi.*linear_2", "adapter.2"),
    (r"^.*embed_tokens", "tok_embeddings"), (r"^.*lm_head", "output"),
    (r"^.*model\.norm", "norm"), (r"^.*model\.layers", "dec.blk"),
    (r"self_attn_layer_norm|input_layernorm", "attn_norm"),
    (r"final_layer_norm|post_attention_layernorm", "ffn_norm"),
    (r"self_attn\.(.)(ut)?_proj", r"attn_\1"), (r"mlp\.gate_proj|fc1", "ffn_w1"),
    (r"mlp\.down_proj|fc2", "ffn_w2"), (r"mlp\.up_proj", "ffn_w3"),
    (r"ada_rms_norm\.linear1", "ada0"), (r"ada_rms_norm\.linear2", "ada2"),
]  # fmt: skip


def write_for_voxtral_cpp(folder, config, path, matrix_type=gguf.GGMLQuantizationType.F32):
    """Writes the model in voxtral.cpp's GGUF dialect, with none of Earful's code."""
    writer = gguf.GGUFWriter(path, config.model_type)
    numbers = {"format_version": 1, "audio.num_mel_bins": 128, "vocab_size": FIRST_WORD + WORDS}
    head_widths = {}
    for side, own in (("encoder", config.audio_config), ("decoder", config.text_config)):
        heads = own.num_attention_heads
        head_widths[side[:3]] = getattr(own, "head_dim", own.hidden_size // heads)
        sizes = {
            "dim": own.hidden_size, "n_layers": own.num_hidden_layers, "n_heads": heads,
            "head_dim": head_widths[side[:3]], "hidden_dim": own.intermediate_size,
            "n_kv_heads": getattr(own, "num_key_value_heads", heads),
            "norm_eps": getattr(own, "rms_norm_eps", 1e-5),
            "rope_theta": float(getattr(own, "rope_parameters", {}).get("rope_theta", 1e6)),
            "sliding_window": getattr(own, "sliding_window", 0),
        }  # fmt: skip
        numbers |= {f"{side}.{key}": value for key, value in sizes.items()}
    for key, value in (numbers | {"tokenizer.num_special_tokens": CONTROLS}).items():
        (writer.add_int32 if isinstance(value, int) else writer.add_float32)(
            f"voxtral.{key}", value
        )
    writer.add_array("voxtral.tokenizer.vocab_token_bytes_b64", PIECES_BASE64)
    writer.add_array("voxtral.tokenizer.special_token_ranks", [1, 2])
    writer.add_array("voxtral.tokenizer.special_token_strings", ["<s>", "</s>"])
    for shard in folder.glob("*.safetensors"):
        for name, values in load_file(shard).items():
            for rename in _TO_VOXTRAL_CPP:
                name = re.sub(*rename, name)
            has_rope = config.model_type != "voxtral" or name.startswith("dec")
            if has_rope and re.search(r"attn_[qk]\.", name):
                halves = values.reshape(-1, 2, head_widths[name[:3]] // 2, *values.shape[1:])
                values = halves.swapaxes(1, 2).reshape(values.shape)
            if values.ndim == 2 and "pos_" not in name:
                writer.add_tensor(name, gguf.quantize(values, matrix_type), raw_dtype=matrix_type)
            else:
                writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
