"""How the default model's speed grows with cores, and what would hold it back on many."""

import argparse
import asyncio
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common.measure import expect, report, run_parts, timed, timed_clients
from benchmarks.speed import long_recording
from earful.pipeline.source import FileSource
from earful.request.options import Options
from earful.request.settings import EngineSettings
from harness import corpus
from harness.server import Server

CORES = sorted(os.sched_getaffinity(0))
SAMPLES_A_SECOND = 500


def pinned(core_count):
    server = Server(preexec_fn=lambda: os.sched_setaffinity(0, CORES[-core_count:]))
    server.transcribe(corpus.clips("clips")[0].path)  # warm-up
    return server


def gain(arguments):
    """All cores over one. The servers take turns, so that a slow spell hits both."""
    with tempfile.TemporaryDirectory() as folder, pinned(1) as one, pinned(len(CORES)) as every:
        path = long_recording(arguments.sentences, folder).path
        runs = [[timed(s.transcribe, path) for s in (one, every)] for _ in range(arguments.runs)]
    ratios = [round(slow_s / fast_s, 2) for (_, slow_s), (_, fast_s) in runs]
    report(f"{len(CORES)} cores over one", f"{statistics.median(ratios)} {ratios}")
    expect(statistics.median(ratios) >= 0.95 * len(CORES), "each core adds 95% of the first")
    expect(all(slow == fast for (slow, _), (fast, _) in runs), "the replies are the same")


def share_under_pythons_lock(server, work):
    """py-spy looks at the server from outside, and counts how often some thread holds the lock."""
    command = [Path(sys.executable).with_name("py-spy"), "record", "--gil", "--nonblocking"]
    flags = ["-r", SAMPLES_A_SECOND, "-p", server.process.pid, "-f", "raw", "-o", os.devnull]
    with subprocess.Popen(list(map(str, command + flags)), stdout=subprocess.PIPE) as spy:
        spy.stdout.readline()
        _, wall_s = timed(work)
        spy.send_signal(2)
        held, unreadable = re.search(rb"Samples: (\d+) Errors: (\d+)", spy.stdout.read()).groups()
    # A sample is unreadable if Python changed its stack meanwhile, and so held the lock.
    return (int(held) + int(unreadable)) / SAMPLES_A_SECOND / wall_s, wall_s


async def reading_cpu_s(path):
    with path.open("rb") as file:
        source, began_s = FileSource(file, Options(), EngineSettings()), time.process_time()
        while not source.has_ended:
            await source.read()
        return time.process_time() - began_s


def report_share(label, share):
    """By Amdahl's law. It knows nothing of memory bandwidth, or of cores that share a cache."""
    gains = ", ".join(f"{1 / (share + (1 - share) / cores):.1f}" for cores in (8, 16))
    report(f"{label}; predicted gain of 8 and 16 cores", f"{share:.1%}; {gains}")


def serial(arguments):
    """The share of the time on one core that no second core could take over."""
    paths = [clip.path for clip in corpus.clips("clips", arguments.clips)]
    with tempfile.TemporaryDirectory() as folder, pinned(1) as server:
        long = long_recording(arguments.sentences, folder).path
        for label, own, clients in (
            ("one client", paths, 1),
            ("8 clients", paths, 8),
            ("long", [long], 1),
        ):
            share, wall_s = share_under_pythons_lock(
                server,
                lambda own=own, clients=clients: timed_clients(server.transcribe, own, clients),
            )
            report_share(f"{label}: under Python's lock", share)
        expect(share <= 0.02, "at most 2% of a long recording is serial")
        reading_s = min(asyncio.run(reading_cpu_s(long)) for _ in range(3))
    report("long: the cores that its one reader can feed", f"{wall_s / reading_s:.0f}")
    expect(wall_s / reading_s > 16, "reading does not cap 16 cores")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=24)
    parser.add_argument("--sentences", type=int, default=40, help="in the long recording")
    parser.add_argument("--runs", type=int, default=5)
    run_parts(parser, {"gain": gain, "serial": serial})
