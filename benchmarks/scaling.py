"""Times a long file on one Ray replica and on two, each with one core.

It also measures the CPU time that the front end spends on the file.
"""

import argparse
import statistics
import subprocess
import sys

from benchmarks.common.measure import exit_if_missed, expect, report, timed
from earful.models.store.locate import locate
from harness import cluster, corpus
from harness.audio import RATE, wav
from harness.server import Server

MIN_SPEED_UP = 1.4


def measure(address, model, replicas, audio):
    counts = ["--ray-min-replicas", replicas, "--ray-max-replicas", replicas]
    with Server("--model", model, "--ray", address, *counts) as server:
        server.transcribe(corpus.clips("clips")[0].path)
        cpu_s = server.cpu_s()
        reply, wall_s = timed(lambda: server.transcribe(audio, language="en"))
        front_end_s = server.cpu_s() - cpu_s
        missing = corpus.missing_sentences(corpus.clips("chapters"), reply["text"])
        expect(not missing, f"no sentence is missing with {replicas} replicas")
        server.process.terminate()
        server.process.wait()
    return wall_s, front_end_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if not cluster.is_isolated():
        locate(arguments.model)
        sys.exit(subprocess.call(cluster.isolated("-m", "benchmarks.scaling", *sys.argv[1:])))
    samples = corpus.joined_samples(corpus.clips("chapters"))
    audio, audio_s, ratios = wav(samples), len(samples) / RATE, []
    with cluster.two_nodes() as address:
        for _ in range(arguments.runs):
            runs = {count: measure(address, arguments.model, count, audio) for count in (1, 2)}
            for count, (wall_s, front_end_s) in runs.items():
                report(
                    f"{count} replicas: times real time; audio seconds for a front-end CPU second",
                    f"{audio_s / wall_s:.1f}; {audio_s / front_end_s:.0f}",
                )
            ratios.append(runs[1][0] / runs[2][0])
    report(
        "two replicas, times one",
        f"{statistics.median(ratios):.2f} {[round(r, 2) for r in ratios]}",
    )
    expect(
        statistics.median(ratios) >= MIN_SPEED_UP,
        f"two replicas are at least {MIN_SPEED_UP} times as fast as one",
    )
    exit_if_missed()


if __name__ == "__main__":
    main()
