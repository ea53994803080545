"""Parakeet, in the shape of parakeet-tdt-0.6b-v3."""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import ParakeetForTDT, ParakeetTDTConfig

from benchmarks.common.measure import expect, report
from benchmarks.gpu.common import prepared, report_speeds, utterances
from earful.engines.parakeet.encoder import Encoder
from earful.engines.parakeet.engine import ParakeetEngine
from earful.engines.parakeet.features import log_mel
from earful.engines.parakeet.parameters import parameters_of
from earful.models.parakeet.checkpoint import read_parakeet
from earful.window import Window

ENCODER = {
    "num_mel_bins": 128, "subsampling_conv_channels": 256, "hidden_size": 1024,
    "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 8,
    "scale_input": False, "attention_bias": False, "convolution_bias": False,
}  # fmt: skip
SMALL = {"subsampling_conv_channels": 8, "hidden_size": 64, "intermediate_size": 96}
MOST_ERROR = {torch.float32: 0.002, torch.float16: 0.03}  # of the encoder's frames, relative


def random_model(folder, is_small):
    encoder = ENCODER | (SMALL | {"num_hidden_layers": 2} if is_small else {})
    size, width = (64, 32) if is_small else (8193, 640)
    config = ParakeetTDTConfig(
        encoder_config=encoder, vocab_size=size, blank_token_id=size - 1, decoder_hidden_size=width
    )
    torch.manual_seed(1)
    model = ParakeetForTDT(config).eval()
    for name, values in model.named_parameters():
        if values.ndim > 1:
            values.normal_(std=(3 if "subsampling" in name else 1) * values[0].numel() ** -0.5)
    model.joint.head.bias[size + 3] = 100  # a token every third frame, about as in real speech
    model.save_pretrained(folder)
    vocabulary = {f"▁w{token}": token for token in range(size - 1)}
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    return model, read_parakeet(folder)


def worst_error(model, checkpoint, network):
    """The oracle gets our features, since its own need a library that a GPU's machine may lack."""
    features = [log_mel(network[0], clip, checkpoint.dimensions.mel_bins) for clip in utterances(3)]
    encoding = Encoder(checkpoint.dimensions, *network).encode(features)
    try:
        while True:
            next(encoding)
    except StopIteration as finished:
        found = finished.value
    errors = []
    for own, ours in zip(features, found, strict=True):
        encoded = model.get_audio_features(torch.tensor(own[None], device=model.device))
        theirs = encoded.pooler_output[0].cpu().numpy()
        errors.append(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
    return np.max(errors)


def run(device, dtypes, is_small):
    with tempfile.TemporaryDirectory() as folder:
        model, checkpoint = random_model(Path(folder), is_small)
        networks = [prepared(parameters_of(checkpoint), device, dtype) for dtype in dtypes]
        for dtype, network in zip(dtypes, networks, strict=True):
            error = worst_error(model.to(device), checkpoint, network)
            report(f"Parakeet, {dtype}: the encoder's error against transformers", f"{error:.5f}")
            expect(error < MOST_ERROR[dtype], f"Parakeet's frames in {dtype} are the oracle's")
    rows, count = (4, 4) if is_small else (64, 512)
    engine = ParakeetEngine(checkpoint, *networks[-1], rows)
    report_speeds("Parakeet", engine, [Window(clip) for clip in utterances(count)])
