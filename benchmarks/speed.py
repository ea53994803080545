"""Earful over HTTP with its default settings, beside its peers, interleaved in one run."""

import argparse
import json
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import machine, peers
from benchmarks.chart import draw_chart
from benchmarks.measure import report, timed_clients
from earful.host.resources import usable_cores
from harness import corpus
from harness.audio import wav
from harness.server import Server, peak_memory_mib

CORES = usable_cores()
PEER = "faster-whisper"


@dataclass(frozen=True)
class Workload:
    name: str
    clips: list
    clients: int


def workloads(arguments, folder):
    clips, chapters = corpus.clips("clips", arguments.clips), corpus.clips("chapters")
    joined = Path(folder, "chapters.wav")
    joined.write_bytes(wav(corpus.joined_samples(chapters)))
    seconds, text = sum(c.seconds for c in chapters), " ".join(c.text for c in chapters)
    long = [corpus.Clip(joined, seconds, "en", text)]
    known = [
        Workload("latency", clips, 1),
        Workload("throughput", clips, 8),
        Workload("long", long, 1),
    ]
    return [workload for workload in known if workload.name in arguments.workloads]


def run_earful(model, workload):
    with Server("--model", model) as server:

        def transcribe(clip):
            return server.transcribe(clip.path, language="en")["text"]

        transcribe(corpus.clips("clips")[0])  # warm-up
        result = timed_clients(transcribe, workload.clips, workload.clients)
        peak_mib = peak_memory_mib(server.process.pid)
        return result | {"start_up_s": server.start_up_s, "peak_mib": peak_mib}


def best_layout(model, workload):
    """faster-whisper's threads and workers. One client can use only one worker."""
    if workload.clients == 1:
        return CORES, 1
    paths = [clip.path for clip in workload.clips[: 2 * min(CORES, workload.clients)]]
    layouts = [(CORES // n, n) for n in range(1, workload.clients + 1) if CORES % n == 0]
    trials = {
        layout: peers.run_faster_whisper(model, paths, workload.clients, *layout)
        for layout in layouts
    }
    return min(layouts, key=lambda layout: trials[layout]["wall_s"])


def summary(result, workload):
    return {
        "p50_s": float(np.percentile(result["latencies_s"], 50)),
        "p95_s": float(np.percentile(result["latencies_s"], 95)),
        "times_real_time": sum(clip.seconds for clip in workload.clips) / result["wall_s"],
        "word_errors_percent": corpus.clips_error_rate(workload.clips, result["texts"]),
        "peak_mib": result["peak_mib"],
        "start_up_s": result["start_up_s"],
    }


def compare(model, workload, arguments, peak_gflops):
    layout, paths = best_layout(model, workload), [clip.path for clip in workload.clips]
    runners = {
        "earful": lambda: run_earful(model, workload),
        PEER: lambda: peers.run_faster_whisper(
            model, paths, workload.clients, *layout, batched=workload.name == "long"
        ),
    }
    if arguments.whisper_server:
        runners["whisper-server"] = lambda: peers.run_whisper_server(
            arguments.whisper_server, model, paths, workload.clients, CORES
        )
    runs = {name: [] for name in runners}
    for number in range(arguments.runs):
        for name in list(runners)[:: -1 if number % 2 else 1]:
            runs[name].append(summary(runners[name](), workload))
    measure, sign = ("p50_s", -1) if workload.name == "latency" else ("times_real_time", 1)
    pairs = zip(runs["earful"], runs[PEER], strict=True)
    ratios = [(ours[measure] / theirs[measure]) ** sign for ours, theirs in pairs]
    medians = {
        name: {key: round(statistics.median(run[key] for run in own), 3) for key in own[0]}
        for name, own in runs.items()
    }
    wall_s = sum(c.seconds for c in workload.clips) / medians["earful"]["times_real_time"]
    return {
        "model": model,
        "workload": workload.name,
        "recordings": len(paths),
        "ratio": round(statistics.median(ratios), 2),
        "ratios": [round(ratio, 2) for ratio in ratios],
        "share_of_peak": round(
            machine.needed_gflop(model, workload.clips) / wall_s / peak_gflops, 2
        ),
        "peer_threads_and_workers": layout,
        "medians": medians,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["base", "small"])
    parser.add_argument("--workloads", nargs="+", default=["latency", "throughput", "long"])
    parser.add_argument("--clips", type=int, help="use only this many, spread over the set")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--whisper-server", help="a native build of whisper.cpp's server")
    parser.add_argument("--output", type=Path, default=Path("build/speed.json"))
    arguments = parser.parse_args()
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    results = {"machine": machine.describe(), "comparisons": []}
    report("machine", results["machine"])
    with tempfile.TemporaryDirectory() as folder:
        for model in arguments.models:
            Server("--model", model).close()  # start-up is measured from a warm cache
            for workload in workloads(arguments, folder):
                found = compare(model, workload, arguments, results["machine"]["peak_gflops"])
                results["comparisons"].append(found)
                report(
                    f"{model}, {workload.name}: times {PEER}", f"{found['ratio']} {found['ratios']}"
                )
                for name, medians in found["medians"].items():
                    print(f"    {name}: {medians}", flush=True)
                arguments.output.write_text(json.dumps(results, indent=2) + "\n")
    draw_chart(results, arguments.output.with_suffix(".svg"))


if __name__ == "__main__":
    main()
