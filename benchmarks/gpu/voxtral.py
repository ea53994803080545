"""Both Voxtral models. Two layers of full width are checked, and repeated to the full depth."""

import re
from dataclasses import replace

import numpy as np
import torch
import transformers

from benchmarks.common.measure import expect, report
from benchmarks.common.voxtral_sizes import BYTES, CONTROLS, PUBLISHED, pieces_of, shrunk
from benchmarks.gpu.common import (
    NEAR_TIE,
    prepared,
    report_speeds,
    results_of,
    token_ids,
    utterances,
)
from earful.engines.voxtral.engine import VoxtralEngine
from earful.engines.voxtral.parameters import parameters_of
from earful.models.voxtral.checkpoint import Checkpoint
from earful.request.options import Options
from earful.window import SAMPLE_RATE, Window

CHECKED_LAYERS = 2
TOKENS_PER_S = 3.5  # at which 3B is stopped; Realtime writes one for every position


def config_of(stack):
    return {
        "num_hidden_layers": CHECKED_LAYERS, "hidden_size": stack.width,
        "intermediate_size": stack.hidden, "num_attention_heads": stack.heads,
        "rope_parameters": {"rope_type": "default", "rope_theta": stack.rope_theta},
    }  # fmt: skip


def random_model(layout, device):
    audio, text = config_of(layout.encoder), config_of(layout.decoder)
    text |= {
        "num_key_value_heads": layout.decoder.kv_heads, "head_dim": layout.decoder.head_width,
        "vocab_size": layout.vocabulary_size,
    }  # fmt: skip
    torch.manual_seed(1)
    with device:
        if layout.is_realtime:
            audio["head_dim"] = layout.encoder.head_width
            config = transformers.VoxtralRealtimeConfig(audio_config=audio, text_config=text)
            model = transformers.VoxtralRealtimeForConditionalGeneration(config)
        else:
            config = transformers.VoxtralConfig(
                audio_config=audio, text_config=text, audio_token_id=24, tie_word_embeddings=False
            )
            model = transformers.VoxtralForConditionalGeneration(config)
    # Versions of transformers differ in these prefixes.
    tensors = {
        re.sub(r"^model\.|(?<=language_model\.)model\.|^language_model\.(?=lm_head)", "", name): own
        for name, own in model.named_parameters(remove_duplicate=False)
    }
    for name, values in tensors.items():
        if values.ndim > 1 and not (layout.is_realtime and "lm_head" in name):
            values.normal_(std=1 if "embed_" in name else values[0].numel() ** -0.5)
    tensors["lm_head.weight"][: CONTROLS + BYTES] *= 0.01  # so that it says only words
    tensors["language_model.norm.weight"][::2] *= -1  # or a tied output would repeat its input
    return model.eval(), tensors


def checkpoint_of(layout, tensors):
    def tensor(name):
        source = re.sub(
            r"(?<=layers\.)\d+", lambda at: str(int(at[0]) % CHECKED_LAYERS), names[name]
        )
        return tensors[source].cpu().numpy().copy()

    names = {each.own: each.hugging_face for each in layout.tensor_names()}
    return Checkpoint(layout, pieces_of(layout), (), tensor)


def oracle_logits(model, is_realtime, clip, said):
    if is_realtime:
        clip = np.pad(clip, (32 * 1280, -len(clip) % 1280 + 17 * 1280))
        extract = transformers.VoxtralRealtimeFeatureExtractor()
        prompt, extra, frames = [1, *[32] * 38], {"num_delay_tokens": 6}, 8 * (38 + len(said))
    else:
        extract = transformers.WhisperFeatureExtractor(feature_size=128)
        prompt, extra, frames = [1, 3, 25, *[24] * 375, 4, 34], {}, None
    features = extract(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
    tokens = torch.tensor([prompt + said[:-1]], device=model.device)
    logits = model(tokens, features[..., :frames].to(model.device), **extra).logits
    return logits[0, len(prompt) - 1 :]


def windows_of(layout, count):
    def limit(clip):
        return 0 if layout.is_realtime else round(TOKENS_PER_S * len(clip) / SAMPLE_RATE)

    return [Window(clip, Options(max_tokens=limit(clip))) for clip in utterances(count)]


def check(layout, model, tensors, device, dtype):
    stacks = {
        side: replace(getattr(layout, side), layers=CHECKED_LAYERS)
        for side in ("encoder", "decoder")
    }
    checkpoint, windows = checkpoint_of(replace(layout, **stacks), tensors), windows_of(layout, 2)
    engine = VoxtralEngine(checkpoint, *prepared(parameters_of(checkpoint), device, dtype), 2)
    gaps, distinct = [], set()
    for window, said in zip(windows, map(token_ids, results_of(engine, windows, 2)), strict=True):
        logits = oracle_logits(model, layout.is_realtime, window.samples, said)
        gaps += ((logits.amax(1) - logits[range(len(said)), said]) / logits.std()).tolist()
        distinct |= set(said)
    report(
        f"{layout.architecture}, {dtype}: tokens that float32 transformers also picks",
        f"{gaps.count(0)} of {len(gaps)}, {len(distinct)} distinct, worst gap {max(gaps):.4f}",
    )
    is_same = max(gaps) <= NEAR_TIE[dtype] and len(distinct) > 10
    expect(is_same, f"the tokens of {layout.architecture} in {dtype} are the oracle's")


def run(device, dtypes, is_small):
    for published in PUBLISHED.values():
        layout, rows, count = (shrunk(published), 2, 2) if is_small else (published, 16, 64)
        model, tensors = random_model(layout, device)
        for dtype in dtypes:
            check(layout, model, tensors, device, dtype)
        checkpoint = checkpoint_of(layout, tensors)
        network = prepared(parameters_of(checkpoint), device, dtypes[-1])
        engine = VoxtralEngine(checkpoint, *network, rows)
        report_speeds(layout.architecture, engine, windows_of(layout, count))
        del model, tensors, checkpoint, network, engine
