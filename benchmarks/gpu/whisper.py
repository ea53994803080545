"""Whisper, in large-v3-turbo's shape. The weights are random, so each window's length is forced."""

import itertools

import numpy as np
import torch
from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration

from benchmarks.common.measure import expect, report, timed
from benchmarks.gpu.common import NEAR_TIE, run_windows, utterances
from earful.engines.networks.whisper.features import log_mel
from earful.engines.networks.whisper.fold import plan_fold
from earful.engines.whisper.engine import WhisperEngine
from earful.engines.whisper.parameters import parameters_of
from earful.engines.whisper.rows import Rows
from earful.engines.whisper.runtime import Feed, Traits
from earful.kernels.interface import Pick
from earful.kernels.torch.operations import TorchOperations
from earful.models.whisper.checkpoint import Checkpoint, Dimensions
from earful.models.whisper.vocabulary import Vocabulary, standard_controls
from earful.request.options import Options
from earful.window import SAMPLE_RATE, Window

TURBO = Dimensions(128, 1280, 32, 20, 5120, 4, 20, 5120, 448, 51866)
SMALL = Dimensions(128, 64, 2, 2, 256, 2, 2, 256, 448, 51866)
CONTROLS = standard_controls(TURBO.vocabulary_size)
END = CONTROLS["endoftext"]
OPENING = [CONTROLS[name] for name in ("startoftranscript", "en", "transcribe", "notimestamps")]
TOKENS_PER_S = 3.5


def random_model(sizes):
    config = WhisperConfig(
        vocab_size=sizes.vocabulary_size, num_mel_bins=sizes.mel_bins, d_model=sizes.width,
        encoder_layers=sizes.encoder_layers, decoder_layers=sizes.decoder_layers,
        encoder_attention_heads=sizes.encoder_heads, decoder_attention_heads=sizes.decoder_heads,
        encoder_ffn_dim=sizes.encoder_hidden, decoder_ffn_dim=sizes.decoder_hidden,
    )  # fmt: skip
    torch.manual_seed(1)
    model = WhisperForConditionalGeneration(config).eval().requires_grad_(False)
    for name, values in model.named_parameters():
        if values.ndim > 1:  # strong positions keep the output varied
            values.normal_(std=1.5 if "positions" in name else values[0].numel() ** -0.5)
    tensors = {name: values.numpy() for name, values in model.model.state_dict().items()}
    pieces = [b" ", *(f" w{token}".encode() for token in range(1, END))]
    vocabulary = Vocabulary(pieces, CONTROLS, sizes.vocabulary_size, True, [1])
    shapes = {name: values.shape for name, values in tensors.items()}
    return model, Checkpoint(sizes, vocabulary, (), shapes, tensors.__getitem__)


def token_count(sample_count):
    return round(TOKENS_PER_S * sample_count / SAMPLE_RATE)


def their_features(model, clips):
    extract = WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)
    device = "cuda" if model.device.type == "cuda" else "cpu"
    found = extract(clips, sampling_rate=SAMPLE_RATE, return_tensors="pt", device=device)
    return found.input_features.to(model.device, model.dtype)


def on_device(checkpoint, device, dtype):
    """All that `Rows` needs but its size."""
    operations = TorchOperations(device, dtype)
    weights = {name: operations.prepare(own) for name, own in parameters_of(checkpoint)}
    return checkpoint, Traits(), operations, weights


def agrees_with_oracle(model, network, dtype):
    clips, runtime = utterances(4), Rows(*network, 4)
    encodings = []
    for row, clip in enumerate(clips):
        fold = plan_fold(len(clip), enabled=False)
        features = log_mel(clip, model.config.num_mel_bins, fold.convolved_positions)
        encodings.append(runtime.encode(features, fold, row))
    list(itertools.zip_longest(*encodings))
    said, position = [list(OPENING) for _ in clips], 0
    for _ in range(32):
        choice = Pick(range(END))
        feeds = [Feed(row, position, own[position:], choice) for row, own in enumerate(said)]
        position = len(said[0])
        for own, answer in zip(said, runtime.decode(feeds), strict=True):
            own += answer.tokens
    said = torch.tensor(said, device=model.device)
    logits = model(their_features(model, clips), decoder_input_ids=said).logits[:, 3:-1, :END]
    gaps = (logits.amax(2) - logits.gather(2, said[:, 4:, None])[..., 0]) / logits.std()
    report(
        f"Whisper, {dtype}: tokens that float32 transformers also picks",
        f"{(gaps == 0).sum()} of {gaps.numel()}, {len(said.unique())} distinct, "
        f"worst gap {gaps.max():.4f}",
    )
    return gaps.max() <= NEAR_TIE[dtype] and len(said.unique()) > 20


class ForcedLengths(Rows):
    """Does all the work, then swaps the chosen token for one that neither loops nor ends early."""

    def decode(self, feeds):
        answers = super().decode(feeds)
        for index, feed in enumerate(feeds):
            if feed.choice:
                said = feed.position + len(feed.tokens) - len(OPENING)
                is_done = said >= token_count(self._held[feed.row].audio_positions * 320)
                answers[index] = answers[index]._replace(tokens=[END if is_done else 97 * said + 2])
        return answers


def run_ours(engine, clips, in_flight):
    options = Options(temperature_inc=0, compression_ratio_threshold=99)
    return run_windows(engine, [Window(clip, options, language="en") for clip in clips], in_flight)


def run_theirs(model, clips, in_flight):
    """A bare greedy loop, which costs less than `generate`. A batch runs to its longest window."""
    for start in range(0, len(clips), in_flight):
        batch = clips[start : start + in_flight]
        encoded = model.model.encoder(their_features(model, batch))
        fed, cache = torch.tensor([OPENING] * len(batch), device=model.device), None
        for _ in range(1 + max(token_count(len(clip)) for clip in batch)):
            found = model(encoder_outputs=encoded, decoder_input_ids=fed, past_key_values=cache)
            fed, cache = found.logits[:, -1:].argmax(2), found.past_key_values
            fed.cpu()  # a real loop looks for the end token


def run(device, dtypes, is_small):
    sizes, in_flight, count = (SMALL, 4, 8) if is_small else (TURBO, 64, 512)
    model, checkpoint = random_model(sizes)
    networks = [on_device(checkpoint, device, dtype) for dtype in dtypes]
    agreements = [
        agrees_with_oracle(model.to(device), *pair) for pair in zip(networks, dtypes, strict=True)
    ]
    model.to(dtypes[-1])
    engine = WhisperEngine(checkpoint, ForcedLengths(*networks[-1], in_flight), fold=True)
    clips = utterances(count)
    audio_s, ratios = sum(map(len, clips)) / SAMPLE_RATE, []
    for turn in ("warm-up", 1, 2, 3):
        tokens, ours_s = timed(run_ours, engine, clips, in_flight)
        _, theirs_s = timed(run_theirs, model, clips, in_flight)
        ratios.append(theirs_s / ours_s)
        speeds = f"ours {audio_s / ours_s:.0f}, transformers {audio_s / theirs_s:.0f}"
        report(f"Whisper, run {turn}, {tokens} tokens: times real time", speeds)
    report(
        f"Whisper, {in_flight} windows in flight: times transformers",
        f"{np.median(ratios[1:]):.2f}",
    )
    expect(all(agreements), "Whisper's tokens are the oracle's")
