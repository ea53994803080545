"""Both Voxtral models at full size with random weights: our engine against the GGUF engine.

Each serves the same Q4_K_M file through HTTP. The two models need 18 GB of disk.
"""

import argparse
import base64
import contextlib
import json
import tempfile
import time
from pathlib import Path

from websockets.sync.client import connect

from benchmarks.common.measure import expect, report, run_parts, timed, timed_clients
from benchmarks.common.voxtral_sizes import PUBLISHED, shrunk
from benchmarks.models.voxtral_weights import WORDS_A_CLIP, WORDS_A_WINDOW, write_model
from earful.models.voxtral.layout import ARCHITECTURES, OFFLINE, REALTIME
from harness import spoken
from harness.audio import RATE, pcm16, wav
from harness.floods import requests
from harness.server import TRANSCRIPTIONS, Server, peak_memory_mib

CLIENTS = 8
CLIPS = [spoken.samples(name) for name in (spoken.SENTENCES * 2)[:CLIENTS]]
WINDOW_S = 29.9
# The GGUF engine takes one window after another, so the first minute gives its rate. Its three
# windows are as long, on average, as the whole recording's.
RECORDING_S = {"own": 240, "gguf": 60}
LEAST_GAIN = {REALTIME: 4, OFFLINE: 2}
MOST_GIB, MOST_S_AFTER_HANG_UP = 7, 2
LIVE_BLOCK_S = 0.08
REST_S = 6  # past the moment when an idle worker forgets what it has computed
SHORT_ROUTES = {REALTIME: TRANSCRIPTIONS, OFFLINE: "/v1/audio/translations"}  # see voxtral_weights


def speech(seconds):
    return spoken.in_a_row(spoken.SENTENCES * 20, 0.3)[: int(seconds * RATE)]


@contextlib.contextmanager
def serving(layout, engine, folder):
    model = Path(folder, f"{layout.architecture}-{layout.decoder.width}-Q4_K_M.gguf")
    if not model.exists():
        model.parent.mkdir(parents=True, exist_ok=True)
        write_model(layout, model.with_suffix(".partial"))
        model.with_suffix(".partial").rename(model)
    flags = ("--model", model, "--engine", engine, "--gpu", "none")
    with Server(*flags, "--cache-dir", model.parent / "cache") as server:
        yield server
        expect("Traceback" not in server.log, f"{layout.architecture}: no error in the log")


def peak_gib(server):
    return peak_memory_mib(server.process.pid) / 1024


def first_start(arguments):
    for kind in arguments.models:
        for engine in ("own", "gguf"):
            with serving(PUBLISHED[kind], engine, arguments.folder) as server:
                figures = f"{server.start_up_s:.0f} s, {peak_gib(server):.1f} GiB"
                report(f"{kind}, {engine}: first start", figures)
                expect(peak_gib(server) < MOST_GIB, f"{kind}: converts in {MOST_GIB} GiB")


def transcribe(kind, server, samples):
    """Checks that the words are all there, so that no engine is fast by leaving work out."""
    seconds = len(samples) / RATE
    route = SHORT_ROUTES[kind] if seconds < WINDOW_S / 2 else TRANSCRIPTIONS
    least = 11 * seconds if kind == REALTIME else WORDS_A_WINDOW * -(-seconds // 30)
    least = least if route == TRANSCRIPTIONS else WORDS_A_CLIP
    text = server.transcribe(wav(samples), route=route)["text"]
    words = text.lower().count("w")
    expect(words >= least, f"{kind}: {least:.0f} words in {seconds} s, not {text!r}")


def appended(samples):
    audio = base64.b64encode(pcm16(samples)).decode()
    return json.dumps({"type": "input_audio.append", "audio": audio})


def live(server):
    url = f"ws://127.0.0.1:{server.port}/v1/audio/transcriptions/realtime"
    return connect(url, proxy=None, max_queue=None, max_size=None)


def final_text(socket):
    socket.send(json.dumps({"type": "input_audio.flush"}))
    return next(e["text"] for e in map(json.loads, socket) if e["type"] == "transcription.done")


def live_turn_s(server):
    """From the end of a clip that was sent as it was spoken, to its final text."""
    with live(server) as socket:
        for start in range(0, len(CLIPS[0]), block := int(LIVE_BLOCK_S * RATE)):
            socket.send(appended(CLIPS[0][start : start + block]))
            time.sleep(LIVE_BLOCK_S)
        return timed(final_text, socket)[1]


def after_hang_up_s(server, working_s):
    """For how long the server still computes, when a client leaves this far into a window."""
    with requests(server, 1, wav(speech(WINDOW_S))):
        time.sleep(working_s)
    began_s = busy_until_s = time.perf_counter()
    cpu_s = server.cpu_s()
    while time.perf_counter() < busy_until_s + 0.5:
        time.sleep(0.05)
        if cpu_s < (cpu_s := server.cpu_s()) - 0.015:
            busy_until_s = time.perf_counter()
    return busy_until_s - began_s


def measured(kind, engine, folder):
    def note(label, value):
        report(f"{kind}, {engine}: {label}", f"{value:.2f}")
        return value

    with serving(PUBLISHED[kind], engine, folder) as server:
        note("a later start, s", server.start_up_s)
        server.transcribe(wav(spoken.samples("yes")), route=SHORT_ROUTES[kind])  # maps the weights
        time.sleep(REST_S)
        clip_s = note("one short clip, s", timed(transcribe, kind, server, CLIPS[0])[1])
        wall_s = timed_clients(lambda clip: transcribe(kind, server, clip), CLIPS, CLIENTS)[
            "wall_s"
        ]
        clients = note("8 clients, times real time", sum(map(len, CLIPS)) / RATE / wall_s)
        _, wall_s = timed(transcribe, kind, server, speech(RECORDING_S[engine]))
        recording = note("a long recording, times real time", RECORDING_S[engine] / wall_s)
        if kind == REALTIME:
            note("a live turn, s from its end to its text", live_turn_s(server))
        gib = note("peak memory, GiB", peak_gib(server))
        if engine == "own":  # once in the encoder, and twice in the decoder
            stop_s = note(
                "compute after a hang-up, s", max(after_hang_up_s(server, s) for s in (1, 5, 9))
            )
            expect(stop_s < MOST_S_AFTER_HANG_UP, f"{kind}: stops in {MOST_S_AFTER_HANG_UP} s")
            expect(gib < MOST_GIB, f"{kind}: serves in {MOST_GIB} GiB")
    return {"one short clip": 1 / clip_s, "8 clients": clients, "a long recording": recording}


def against_gguf(arguments):
    for kind in arguments.models:
        ours, theirs = (measured(kind, engine, arguments.folder) for engine in ("own", "gguf"))
        for load in ours:
            gain, least = ours[load] / theirs[load], 1 if "clip" in load else LEAST_GAIN[kind]
            report(f"{kind}: {load}, times the GGUF engine", f"{gain:.2f}")
            expect(gain >= least, f"{kind}: {load} at {least} times the GGUF engine")


def long_turn(arguments):
    """A live turn of an hour, on a tiny Realtime. Only the turn's own text may add up."""
    minute = speech(60)
    with (
        serving(shrunk(PUBLISHED[REALTIME]), "own", arguments.folder) as server,
        live(server) as socket,
    ):
        memory_mib = {}
        for minutes in range(1, 61):
            for start in range(0, len(minute), RATE):
                socket.send(appended(minute[start : start + RATE]))
            socket.send(json.dumps({"type": "session.update", "session": {}}))
            next(e for e in map(json.loads, socket) if e["type"] == "session.updated")
            memory_mib[minutes] = server.usage.memory_info().rss / 2**20
        words = len(final_text(socket).split())
    figures = f"{memory_mib[5]:.0f}, {memory_mib[60]:.0f}"
    report(f"a turn of {words} words: MiB after 5 and after 60 minutes", figures)
    expect(words > 11 * 3600, "the turn of an hour has all its words")
    expect(memory_mib[60] - memory_mib[5] < words / 1024, "a turn grows by under 1 KiB a word")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--models", nargs="+", choices=ARCHITECTURES, default=ARCHITECTURES)
        parser.add_argument("--folder", default=scratch, help="keeps the files for a later run")
        run_parts(parser, {part.__name__: part for part in (first_start, against_gguf, long_turn)})
