"""Fairness, cancellation and leaks under load. Everything is bounded and stays on loopback."""

import argparse
import contextlib
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.measure import report, run_parts, timed
from harness import corpus, spoken
from harness.audio import RATE, silence, wav
from harness.raw_client import open_upload
from harness.server import Server, wait_until


def an_hour():
    return wav(np.resize(corpus.joined_samples(corpus.clips("chapters")), 3600 * RATE))


def fairness(arguments):
    clip = min(corpus.clips("clips"), key=lambda clip: abs(clip.seconds - 7))
    with Server("--model", "base") as server:

        def median_latency_s():
            latencies = []
            for pause_s in np.linspace(0.1, 0.9, 11):
                time.sleep(pause_s)
                latencies.append(timed(server.transcribe, clip.path)[1])
            return np.median(latencies)

        idle_s = median_latency_s()
        with open_upload(server, an_hour()):
            wait_until(lambda: server.metric("windows_running") > 2)
            health_s, done = [], threading.Event()

            def poll_health():
                while not done.wait(0.05):
                    health_s.append(timed(server.http.get, "/health")[1])

            with ThreadPoolExecutor(1) as poller:
                poller.submit(poll_health)
                try:
                    busy_s = median_latency_s()
                finally:
                    done.set()
        hung_up_at_s, cpu_s = time.monotonic(), 0
        while cpu_s < (cpu_s := server.cpu_s()) - 0.011:
            time.sleep(0.25)
        quiet_after_s = time.monotonic() - hung_up_at_s
        time.sleep(7)  # past the moment when idle workers give their memory back
        cpu_s = server.cpu_s()
        time.sleep(5)
        report(
            "7 s clip, idle and beside a 1 h file",
            f"{idle_s:.2f} s, {busy_s:.2f} s: {busy_s / idle_s:.2f} times",
        )
        report("/health meanwhile, p99", f"{1000 * np.percentile(health_s, 99):.0f} ms")
        report("CPU use stops after the hang-up within", f"{quiet_after_s:.2f} s")
        report("CPU use when idle, of one core", f"{100 * (server.cpu_s() - cpu_s) / 5:.1f}%")


def soak(arguments):
    sentences = ["hello", "train", "river", "yes"]
    audio = {name: wav(spoken.samples(name), silence(0.1)) for name in sentences}
    spooled = wav(*[spoken.samples("story"), silence(0.5)] * 8)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server("--model", "tiny", "--tmp-dir", folder) as server,
    ):

        def text_of(name, format):
            reply = server.post(audio[name], response_format=format)
            return reply.status_code, reply.text

        formats = ["json", "text", "srt", "verbose_json"]
        when_idle = {(name, format): text_of(name, format) for name in audio for format in formats}

        def act(number):
            dice = random.Random(number)
            name, roll = dice.choice(sentences), dice.random()
            if number % (arguments.requests // 10) == 1:
                return f"swap {server.http.post('/load', data={'model': 'tiny'}).status_code}"
            if roll < 0.2:
                with (
                    contextlib.suppress(OSError),
                    open_upload(server, spooled, share=dice.choice([0.5, 1])),
                ):
                    time.sleep(dice.random())
                return "hang-up"
            if roll < 0.4:
                return f"bad file {server.post(dice.randbytes(dice.randrange(2000))).status_code}"
            format = dice.choice(formats)
            status, text = text_of(name, format)
            is_same = (status, text) == when_idle[name, format]
            return f"speech {status}, {'as when idle' if is_same else 'DIFFERENT'}"

        def settled(numbers):
            with ThreadPoolExecutor(64) as clients:
                outcomes = Counter(clients.map(act, numbers))
            server.close_connections()
            wait_until(
                lambda: (
                    server.metric("models_in_memory") == 1 and not server.metric("windows_running")
                )
            )
            time.sleep(7)
            usage = server.usage
            level = f"{usage.memory_info().rss / 2**20:.0f} MiB, {usage.num_fds()} descriptors"
            files = len(list(Path(folder).iterdir()))
            return outcomes, f"{level}, {usage.num_threads()} threads, {files} files"

        report("warm", settled(range(128))[1])
        outcomes, level = settled(range(arguments.requests))
        report("afterwards", level)
        report("outcomes", dict(sorted(outcomes.items())))
        report("replies with status 500", server.metric("requests_total", status="500"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=2000)
    run_parts(parser, {"fairness": fairness, "soak": soak})
