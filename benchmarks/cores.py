"""How the default model's speed grows with cores, and what would hold it back on many."""

import argparse
import asyncio
import contextlib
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
SAMPLES_A_SECOND = 1000


def pinned(cores, takes_turns=True):
    """Unless its threads take turns, each keeps the core until it has to wait."""

    def pin():
        os.sched_setaffinity(0, cores)
        if not takes_turns:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))

    server = Server(preexec_fn=pin)
    server.transcribe(corpus.clips("clips")[0].path)  # warm-up
    return server


def gain(arguments):
    """All cores over one. The servers take turns, so that a slow spell hits them all.

    Cores may share their caches and their memory bus, or be halves of one core. A server for each
    core, with a recording of its own, shows how much the machine itself can gain.
    """
    ours, machines = [], []
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        every, *singles = (running.enter_context(pinned(own)) for own in [CORES, *zip(CORES)])
        path = long_recording(arguments.sentences, folder).path
        for run in range(arguments.runs):
            reply, every_s = timed(every.transcribe, path)
            single_reply, one_s = timed(singles[run % len(singles)].transcribe, path)
            together = timed_clients(lambda s: s.transcribe(path), singles, len(singles))
            ours.append(round(one_s / every_s, 2))
            machines.append(round(sum(one_s / each for each in together["latencies_s"]), 2))
            expect(reply == single_reply, "the replies are the same")
    report(f"{len(CORES)} cores over one", f"{statistics.median(ours)} {ours}")
    report("the same for a server on each core", f"{statistics.median(machines)} {machines}")
    expect(statistics.median(ours) >= 0.95 * len(CORES), "each core adds 95% of the first")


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
    """The share of the time on one core that no second core could take over. It needs root.

    A thread that lost the core while it held Python's lock would seem to use the lock meanwhile.
    """
    paths = [clip.path for clip in corpus.clips("clips", arguments.clips)]
    with tempfile.TemporaryDirectory() as folder, pinned(CORES[-1:], takes_turns=False) as server:
        long = long_recording(arguments.sentences, folder).path
        for label, own, clients in (
            ("one client", paths, 1),
            ("8 clients", paths, 8),
            ("long", [long] * arguments.runs, 1),
        ):
            share, wall_s = share_under_pythons_lock(
                server,
                lambda own=own, clients=clients: timed_clients(server.transcribe, own, clients),
            )
            report_share(f"{label}: under Python's lock", share)
        expect(share <= 0.02, "at most 2% of a long recording is serial")
        reading_s = min(asyncio.run(reading_cpu_s(long)) for _ in range(3))
    fed_cores = wall_s / arguments.runs / reading_s
    report("long: the cores that its one reader can feed", f"{fed_cores:.0f}")
    expect(fed_cores > 16, "reading does not cap 16 cores")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=24)
    parser.add_argument("--sentences", type=int, default=40, help="in the long recording")
    parser.add_argument("--runs", type=int, default=5)
    run_parts(parser, {"gain": gain, "serial": serial})
