"""Parakeet on onnx-asr, with the weights that Earful uses, exported to ONNX in int8."""

import json
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from benchmarks.common.measure import timed_clients
from earful.models.parakeet.checkpoint import read_parakeet
from earful.models.store.cache import cache_root
from earful.models.store.locate import locate
from earful.pipeline.windowing import Windower
from earful.request.options import Options
from earful.request.settings import EngineSettings
from harness.audio import read_samples
from harness.server import peak_memory_mib


def run_onnx_asr(paths, clients, threads, workers):
    """In a process of its own. It gets its audio decoded, and cut as Earful cuts it, for free."""
    folder = cache_root(None) / "benchmark" / "parakeet-onnx"
    if not (folder / "config.json").exists():
        _in_process(_export, locate("parakeet"), folder)
    return _in_process(_run, folder, [_windows_of(p) for p in paths], clients, threads, workers)


def _in_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _windows_of(path):
    windower = Windower(Options(), EngineSettings())
    pieces = windower.push(read_samples(path)[None]) + windower.finish()
    return [piece.window.samples for piece in pieces]


def _run(folder, recordings, clients, threads, workers):
    import onnx_asr
    import onnxruntime

    began = time.monotonic()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model = onnx_asr.load_model(
        "nemo-conformer-tdt", folder, quantization="int8", sess_options=options
    )
    start_up_s = time.monotonic() - began
    model.recognize(recordings[0][0])  # warm-up
    with ThreadPoolExecutor(workers) as pool:
        result = timed_clients(
            lambda windows: " ".join(pool.map(model.recognize, windows)), recordings, clients
        )
    return result | {"start_up_s": start_up_s, "peak_mib": peak_memory_mib(os.getpid())}


def _export(source, folder):
    """The names of files, inputs and outputs are those that onnx-asr expects of a NeMo model."""
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from transformers import ParakeetForTDT

    model = ParakeetForTDT.from_pretrained(source, attn_implementation="eager").eval()

    class Part(torch.nn.Module):
        def __init__(self, forward):
            super().__init__()
            self.model, self.forward = model, forward

    def encode(features, lengths):  # one recording at a time needs no mask
        frames = model.get_audio_features(features.transpose(1, 2)).pooler_output
        return frames.transpose(1, 2), (lengths + 7) // 8

    def decode(frame, token, token_count, hidden, cells):
        decoder = model.decoder
        summary, states = decoder.lstm(decoder.embedding(token), (hidden, cells))
        logits = model.joint(decoder.decoder_projector(summary), frame.transpose(1, 2))
        return logits, *states, token_count + 0

    def write(name, forward, inputs, outputs, dynamic_axes=None):
        with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
            exact = Path(scratch, "model.onnx")
            torch.onnx.export(
                Part(forward).eval(), tuple(inputs.values()), str(exact), input_names=list(inputs),
                output_names=outputs, dynamic_axes=dynamic_axes, opset_version=17, dynamo=False,
            )  # fmt: skip
            # ONNX Runtime's convolutions are slower in int8, so they stay as they are.
            target, kinds = folder / f"{name}-model.int8.onnx", ["MatMul", "LSTM"]
            quantize_dynamic(exact, target, op_types_to_quantize=kinds, per_channel=True)

    checkpoint = read_parakeet(source)
    sizes, vocabulary = checkpoint.dimensions, checkpoint.vocabulary
    folder.mkdir(parents=True, exist_ok=True)
    audio = {"audio_signal": torch.randn(1, sizes.mel_bins, 400), "length": torch.tensor([400])}
    in_time = {"audio_signal": {2: "features"}, "outputs": {2: "frames"}}
    write("encoder", encode, audio, ["outputs", "encoded_lengths"], in_time)
    states = torch.zeros(sizes.predictor_layers, 1, sizes.predictor_width)
    step = {
        "encoder_outputs": torch.zeros(1, sizes.predictor_width, 1),
        "targets": torch.tensor([[0]]),
        "target_length": torch.tensor([1]),
        "input_states_1": states,
        "input_states_2": states.clone(),
    }
    write("decoder_joint", decode, step, ["outputs", "output_states_1", "output_states_2", "count"])
    pieces = [piece.replace(" ", "▁") or "<unk>" for piece in vocabulary.pieces[: vocabulary.blank]]
    lines = (f"{piece} {token}\n" for token, piece in enumerate([*pieces, "<blk>"]))
    (folder / "vocab.txt").write_text("".join(lines), "utf-8")
    (folder / "config.json").write_text(json.dumps({"features_size": sizes.mel_bins}))
