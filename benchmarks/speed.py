"""Earful over HTTP with its default settings, beside its peers, interleaved in one run."""

import argparse
import contextlib
import functools
import json
import statistics
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.common import machine, peers
from benchmarks.common.chart import draw_chart
from benchmarks.common.measure import exit_if_missed, expect, report, timed_clients
from benchmarks.common.onnx_asr_peer import run_onnx_asr
from earful.host.resources import usable_cores
from harness import corpus
from harness.audio import wav
from harness.models.voice_model import embedding_model
from harness.server import Server, peak_memory_mib

CORES = usable_cores()
BASELINE = "baseline"
LEAST_RATIO = 0.95  # to a peer or the baseline
LEAST_RATIOS = {("onnx-asr", "throughput"): 1.5}


@dataclass(frozen=True)
class Workload:
    name: str
    clips: list
    clients: int
    fields: dict = field(default_factory=dict)


def long_recording(sentence_count, folder):
    chapters, joined = corpus.clips("chapters")[:sentence_count], Path(folder, "chapters.wav")
    joined.write_bytes(wav(corpus.joined_samples(chapters)))
    seconds, text = sum(c.seconds for c in chapters), " ".join(c.text for c in chapters)
    return corpus.Clip(joined, seconds, "en", text)


def workloads(arguments, folder):
    clips = corpus.clips("clips", arguments.clips)
    long = [long_recording(arguments.sentences, folder)]
    known = [
        Workload("latency", clips, 1),
        Workload("throughput", clips, 8),
        Workload("long", long, 1),
        Workload("speakers", long, 1, {"diarize": True}),
    ]
    return [workload for workload in known if workload.name in arguments.workloads]


@contextlib.contextmanager
def earful_runner(start_server, model, workload):
    """The server stays up for all runs, so that the runs that are compared lie close in time.

    `auto` is told no language, as by most of its users.
    """
    flags = ("--speaker-model", embedding_model()) if workload.fields else ()
    fields = workload.fields | ({} if model == "auto" else {"language": "en"})
    with start_server("--model", model, *flags) as server:

        def transcribe(clip):
            return server.transcribe(clip.path, **fields)["text"]

        def run():
            result = timed_clients(transcribe, workload.clips, workload.clients)
            peak_mib = peak_memory_mib(server.process.pid)
            return result | {"start_up_s": server.start_up_s, "peak_mib": peak_mib}

        transcribe(corpus.clips("clips")[0])  # warm-up
        yield run


def in_best_layout(name, run, workload, most_workers):
    """The peer's run with the threads and workers that suit it best."""
    layouts = [(CORES // n, n) for n in range(1, most_workers + 1) if CORES % n == 0]
    paths = [clip.path for clip in workload.clips]
    if len(layouts) > 1:
        trial = paths[: 4 * min(CORES, workload.clients)]
        layouts.sort(key=lambda layout: run(trial, workload.clients, *layout)["wall_s"])
    report(f"{workload.name}: {name}'s threads and workers", layouts[0])
    return functools.partial(run, paths, workload.clients, *layouts[0])


def summary(result, workload):
    return {
        "p50_s": float(np.percentile(result["latencies_s"], 50)),
        "p95_s": float(np.percentile(result["latencies_s"], 95)),
        "times_real_time": sum(clip.seconds for clip in workload.clips) / result["wall_s"],
        "word_errors_percent": corpus.clips_error_rate(workload.clips, result["texts"]),
        "peak_mib": result["peak_mib"],
        "start_up_s": result["start_up_s"],
    }


def runners_for(model, workload, arguments, servers, running):
    paths = [clip.path for clip in workload.clips]
    runners = {
        name: running.enter_context(earful_runner(start, model, workload))
        for name, start in servers.items()
    }
    is_long = workload.name == "long"
    if workload.fields:  # no peer tells speakers apart
        return runners
    if "faster-whisper" in arguments.peers:
        whisper = "small" if model == "auto" else model
        run = functools.partial(peers.run_faster_whisper, whisper, batched=is_long)
        runners["faster-whisper"] = in_best_layout(
            "faster-whisper", run, workload, workload.clients
        )
    if "onnx-asr" in arguments.peers and model in ("auto", "parakeet"):
        most_workers = CORES if is_long else workload.clients
        runners["onnx-asr"] = in_best_layout("onnx-asr", run_onnx_asr, workload, most_workers)
    if arguments.whisper_server:
        runners["whisper-server"] = lambda: peers.run_whisper_server(
            arguments.whisper_server, model, paths, workload.clients, CORES
        )
    return runners


def compare(model, workload, runners, run_count, peak_gops):
    runs = {name: [] for name in runners}
    for number in range(run_count):
        for name in list(runners)[:: -1 if number % 2 else 1]:
            runs[name].append(summary(runners[name](), workload))
    measure, sign = ("p50_s", -1) if workload.name == "latency" else ("times_real_time", 1)
    ratios = {
        name: [
            round((ours[measure] / theirs[measure]) ** sign, 2)
            for ours, theirs in zip(runs["earful"], runs[name], strict=True)
        ]
        for name in list(runs)[1:]
    }
    medians = {
        name: {key: round(statistics.median(run[key] for run in own), 3) for key in own[0]}
        for name, own in runs.items()
    }
    wall_s = sum(c.seconds for c in workload.clips) / medians["earful"]["times_real_time"]
    return {
        "model": model,
        "workload": workload.name,
        "recordings": len(workload.clips),
        "ratio": {name: round(statistics.median(own), 2) for name, own in ratios.items()},
        "ratios": ratios,
        "share_of_peak": round(machine.needed_gop(model, workload.clips) / wall_s / peak_gops, 2),
        "medians": medians,
    }


def judge(found):
    label = f"{found['model']}, {found['workload']}"
    for name, ratio in found["ratio"].items():
        report(f"{label}: times {name}", f"{ratio} {found['ratios'][name]}")
        least = LEAST_RATIOS.get((name, found["workload"]), LEAST_RATIO)
        expect(ratio >= least, f"{label}: {least} times {name}")
    report(f"{label}: share of the integer peak", found["share_of_peak"])
    for name, medians in found["medians"].items():
        print(f"    {name}: {medians}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["auto"])
    parser.add_argument(
        "--workloads", nargs="+", default=["latency", "throughput", "long"], help="or speakers"
    )
    parser.add_argument("--clips", type=int, help="use only this many, spread over the set")
    parser.add_argument("--sentences", type=int, help="join only this many into the long recording")
    parser.add_argument("--baseline", help="a commit to compare with")
    parser.add_argument("--peers", nargs="*", default=["onnx-asr", "faster-whisper"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--whisper-server", help="a native build of whisper.cpp's server")
    parser.add_argument("--output", type=Path, default=Path("build/speed.json"))
    arguments = parser.parse_args()
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    results = {"machine": machine.describe(), "comparisons": []}
    report("machine", results["machine"])
    peak_gops = results["machine"]["peak_gops"]
    with tempfile.TemporaryDirectory() as folder:
        servers = {"earful": Server}
        if arguments.baseline:
            servers[BASELINE] = peers.earful_at(arguments.baseline, Path(folder))
        for model in arguments.models:
            for start_server in servers.values():
                start_server("--model", model).close()  # start-up is measured from a warm cache
            for workload in workloads(arguments, folder):
                with contextlib.ExitStack() as running:
                    runners = runners_for(model, workload, arguments, servers, running)
                    found = compare(model, workload, runners, arguments.runs, peak_gops)
                judge(found)
                results["comparisons"].append(found)
                arguments.output.write_text(json.dumps(results, indent=2) + "\n")
    if arguments.peers:
        draw_chart(results, arguments.output.with_suffix(".svg"))
    exit_if_missed()


if __name__ == "__main__":
    main()
