"""Both Voxtral models at full size, from conversion to serving, with random weights.

It prints one Markdown table. Each model needs about 20 GB of disk and 15 CPU minutes.
"""

import argparse
import base64
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from websockets.sync.client import connect

from benchmarks.common.measure import expect, run_parts, timed
from earful.models.voxtral.layout import ARCHITECTURES, REALTIME
from harness import realtime, spoken
from harness.audio import RATE, pcm16, read_samples, wav
from harness.floods import requests
from harness.server import Server, peak_memory_mib, wait_until

MAX_CONVERSION_GIB = 8
REST_S = 6  # past the moment when idle workers give their memory back
WINDOW_S, LONG_S = 29.9, 62
TO_Q4_K_M = ("--type", "Q4_K_M", "--overwrite")
QUANTIZED = "Q4_K_M.gguf"


def row(kind, label, wall_s, cpu_s, memory):
    print(f"| {kind} | {label} | {wall_s:.1f} | {cpu_s:.1f} | {memory} |", flush=True)


def speech(seconds):
    return wav(spoken.in_a_row(spoken.SENTENCES * 4, 0.3)[: int(seconds * RATE)])


def run_earful(kind, label, *words):
    began_s = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "earful", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    peak_gib = usage.ru_maxrss / 2**20
    row(kind, label, time.perf_counter() - began_s, sum(usage[:2]), f"{peak_gib:.1f}")
    expect(status == 0, f"{kind}, {label}: succeeds")
    expect(peak_gib < MAX_CONVERSION_GIB, f"{kind}, {label}: under {MAX_CONVERSION_GIB} GiB")


def run_writer(call):
    """In a process of its own, since a child's peak memory starts from its parent's."""
    code = f"from pathlib import PosixPath; from benchmarks.models.voxtral_weights import *; {call}"
    subprocess.run([sys.executable, "-c", code], check=True)


def memory_of(server):
    """The peak counts the mapped weights once for each worker, although they are held once."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    own_gib = int(status.split("RssAnon:")[1].split()[0]) / 2**20
    return f"{peak_memory_mib(server.process.pid) / 1024:.1f}; now {own_gib:.1f} beside the weights"


@contextlib.contextmanager
def serving(kind, label, model, *flags):
    with Server("--model", model, "--cache-dir", model.parent / "cache", *flags) as server:
        row(kind, label, server.start_up_s, sum(server.usage.cpu_times()[:4]), memory_of(server))
        yield server
        expect("Traceback" not in server.log, f"{kind}: no error in the log")


@contextlib.contextmanager
def measuring(kind, label, server):
    began_s, cpu_s = time.perf_counter(), server.cpu_s()
    yield
    row(kind, label, time.perf_counter() - began_s, server.cpu_s() - cpu_s, memory_of(server))


def expect_words(kind, text, seconds):
    """Random weights say 'w17 w4 ...': Realtime 12.5 times a second, and 3B 90 times a window."""
    least = 11 * seconds if kind == REALTIME else 89 * -(-seconds // 30)
    expect(text.count("w") >= least, f"{kind}: {least:.0f} words in {seconds} s, not {text!r}")


def checkpoint(kind, folder):
    if not (folder / "hub").exists():
        run_writer(f"write_hugging_face_folder({kind!r}, {folder / 'hub'!r})")
    return folder / "hub"


def model_to_serve(kind, folder):
    """Without the part `quantize`, which takes longest, the checkpoint is served as Q8_0."""
    return folder / QUANTIZED if (folder / QUANTIZED).exists() else checkpoint(kind, folder)


def quantize(kind, folder):
    source, target = checkpoint(kind, folder), folder / QUANTIZED
    run_earful(kind, "`earful quantize` to Q4_K_M", "quantize", source, target, *TO_Q4_K_M)


def convert(kind, folder):
    with serving(kind, "First start from safetensors, as Q8_0", checkpoint(kind, folder)) as server:
        peak_gib = peak_memory_mib(server.process.pid) / 1024
    expect(peak_gib < MAX_CONVERSION_GIB, f"{kind}: converts in {MAX_CONVERSION_GIB} GiB")


def rewrite(kind, folder):
    ours, theirs, back = folder / QUANTIZED, folder / "theirs.gguf", folder / "back.gguf"
    run_writer(f"write_for_voxtral_cpp({ours!r}, {theirs!r})")
    run_earful(kind, "Rewriting voxtral.cpp's file", "quantize", theirs, back, *TO_Q4_K_M)
    expect(back.stat().st_size == ours.stat().st_size, f"{kind}: the rewrite loses no tensor")
    theirs.unlink()
    back.replace(ours)  # so that the later parts serve a file that has been through both
    with serving(kind, "First start from Q4_K_M", ours):
        pass


def serve(kind, folder):
    with serving(kind, "A later start", model_to_serve(kind, folder)) as server:
        with measuring(kind, "A 30 s window", server):
            expect_words(kind, server.transcribe(speech(WINDOW_S), vad="false")["text"], WINDOW_S)
        with measuring(kind, "A live turn of 3 s, from its commit", server):
            expect_words(kind, live_turn(server), 2)
        hang_up(kind, server)
        with measuring(kind, "Idle", server):
            time.sleep(REST_S)


def live_turn(server):
    pcm = pcm16(read_samples(spoken.PATHS["garden"], realtime.RATE))
    with connect(f"ws://127.0.0.1:{server.port}/v1/realtime", proxy=None) as socket:
        for message in (
            {"type": "session.update", "session": {"turn_detection": None}},
            {"type": "input_audio_buffer.append", "audio": base64.b64encode(pcm).decode()},
            {"type": "input_audio_buffer.commit"},
        ):
            socket.send(json.dumps(message))
        return next(e["transcript"] for e in map(json.loads, socket) if "transcript" in e)


def hang_up(kind, server):
    with requests(server, 1, speech(WINDOW_S), vad="false"):
        cpu_s = server.cpu_s()
        wait_until(lambda: server.cpu_s() > cpu_s + 2)
    cpu_s = server.cpu_s()
    _, wall_s = timed(wait_until_quiet, server)
    spent_s = server.cpu_s() - cpu_s
    row(kind, "From a hang-up early in a window until CPU use stops", wall_s, spent_s, "")


def wait_until_quiet(server):
    cpu_s = 0
    while cpu_s < (cpu_s := server.cpu_s()) - 0.011:
        time.sleep(0.25)


def two_workers(kind, folder):
    model = model_to_serve(kind, folder)
    with (
        serving(kind, "A start with two workers", model, "--workers", 2) as server,
        measuring(kind, f"A recording of {LONG_S} s on two workers", server),
    ):
        expect_words(kind, server.transcribe(speech(LONG_S))["text"], LONG_S - 3)


def for_each_model(part):
    def run(arguments):
        for kind in arguments.models:
            (folder := Path(arguments.folder, kind)).mkdir(parents=True, exist_ok=True)
            part(kind, folder)

    return run


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--models", nargs="+", choices=ARCHITECTURES, default=ARCHITECTURES)
        parser.add_argument("--folder", default=scratch, help="keeps the files for later parts")
        print("| Model | Step | Seconds | CPU seconds | Peak GiB |\n|---|---|---|---|---|")
        parts = (quantize, convert, rewrite, serve, two_workers)
        run_parts(parser, {part.__name__: for_each_model(part) for part in parts})
