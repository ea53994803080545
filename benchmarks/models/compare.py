"""Speed and memory of each model on the same clips, through HTTP, for choosing between them."""

import argparse
import statistics

from benchmarks.common.measure import report, timed_clients
from harness import corpus
from harness.server import Server, peak_memory_mib

CLIENTS = 8


def measure(model, clips):
    with Server("--model", model) as server:

        def transcribe(clip):
            return server.transcribe(clip.path)["text"]

        transcribe(clips[0])  # warm-up
        latencies_s = timed_clients(transcribe, clips[::3], 1)["latencies_s"]
        wall_s = timed_clients(transcribe, clips, CLIENTS)["wall_s"]
        peak_mib = peak_memory_mib(server.process.pid)
    rate = sum(clip.seconds for clip in clips) / wall_s
    report(
        f"{model}: median latency, times real time with {CLIENTS} clients, peak memory",
        f"{statistics.median(latencies_s):.2f} s, {rate:.1f}, {peak_mib:.0f} MiB",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", nargs="+", default=["tiny", "base", "small", "turbo", "parakeet"]
    )
    parser.add_argument("--clips", type=int, default=24)
    arguments = parser.parse_args()
    clips = corpus.clips("clips", arguments.clips)
    report("median length of a clip", f"{statistics.median(c.seconds for c in clips[::3]):.1f} s")
    for model in arguments.models:
        measure(model, clips)
