"""--model auto against the models that it chooses between, and the cost of unloading."""

import argparse
import functools
import re
import statistics
import time
from collections import Counter

import numpy as np

from benchmarks.common.measure import expect, report, run_parts, timed, timed_clients
from harness import corpus, races, spoken
from harness.audio import read_samples, silence, wav
from harness.server import Server, wait_until

ASIAN = ("ja", "zh")
POINTS_BEHIND = {"clips": 0.3, "languages": 1.0, "spontaneous": 1.0}
CLIENTS = 8


def asian_clips():
    return [clip for clip in corpus.clips("languages") if clip.language in ASIAN]


def replies_to(server, clips, **fields):
    return timed_clients(lambda clip: server.post(clip.path, **fields), clips, CLIENTS)["texts"]


def error_rate(clips, replies):
    references = [re.sub(r"\[.*?\]", "", clip.text) for clip in clips]  # tags are not words
    texts = [reply.json()["text"] for reply in replies]
    return corpus.error_rate(references, texts, [clip.language for clip in clips])


def choices_in(replies):
    return dict(Counter(reply.headers["x-earful-model"] for reply in replies))


def accuracy(arguments):
    """No language is given."""
    sets = {name: corpus.clips(name, arguments.clips) for name in POINTS_BEHIND}
    asian = asian_clips()
    rates, asian_texts = {name: {} for name in sets}, {}
    for model in ("auto", "parakeet", "small"):
        with Server("--model", model) as server:
            for name, clips in sets.items():
                european = [clip for clip in clips if clip.language not in ASIAN]
                replies = replies_to(server, european)
                rate = rates[name][model] = error_rate(european, replies)
                report(f"{name}, {model}", f"{rate:.2f}% {choices_in(replies)}")
            asian_texts[model] = [server.transcribe(clip.path)["text"] for clip in asian]
    for name, points in POINTS_BEHIND.items():
        behind = rates[name]["auto"] - min(rates[name]["parakeet"], rates[name]["small"])
        expect(behind <= points, f"{name}: within {points} points of the better model")
    is_same = asian_texts["auto"] == asian_texts["small"]
    report("Japanese and Chinese are as small gives them", is_same)
    expect(is_same, "Japanese and Chinese come out as small gives them")


def changes(arguments):
    """Recordings of three clips, in which the language changes twice."""
    english = corpus.clips("clips", 12)
    others = [
        next(clip for clip in corpus.clips("languages") if clip.language == code)
        for code in ("de", "es", "fr", "pt", *ASIAN)
    ]
    for model in ("auto", "small"):
        with Server("--model", model) as server:
            for pause_s in (0.5, 3):
                references, texts = [], []
                for clips in zip(english[::2], others, english[1::2], strict=True):
                    parts = [p for c in clips for p in (read_samples(c.path), silence(pause_s))]
                    texts.append(server.transcribe(wav(np.concatenate(parts)))["text"])
                    references.append(" ".join(clip.text for clip in clips))
                rate = corpus.error_rate(references, texts, ["zh"] * len(texts))
                report(f"character errors, pauses of {pause_s} s, {model}", f"{rate:.1f}%")


def throughput(arguments):
    """The runs take turns, so that a machine that slows down affects all alike."""
    clips = corpus.clips("clips", arguments.clips)
    audio_s = sum(clip.seconds for clip in clips)
    with Server("--model", "parakeet") as parakeet, Server("--model", "auto") as auto:
        auto.transcribe(clips[0].path, beam_size=2)  # loads Whisper
        for server in (parakeet, auto):
            replies_to(server, clips[:CLIENTS])
        for fields, least_share in (({}, 0.75), ({"language": "en"}, 0.95)):
            wall_s = {parakeet: 0.0, auto: 0.0}
            replies = {parakeet: [], auto: []}
            for third in (clips[0::3], clips[1::3], clips[2::3]):
                for server in (parakeet, auto):
                    own, spent_s = timed(functools.partial(replies_to, server, third, **fields))
                    wall_s[server] += spent_s
                    replies[server] += own
            speeds = [audio_s / wall_s[server] for server in (auto, parakeet)]
            share, label = speeds[0] / speeds[1], f"language {'given' if fields else 'detected'}"
            figures = f"{speeds[0]:.1f} and {speeds[1]:.1f}: {share:.0%}"
            report(f"times real time of auto and parakeet, {label}", figures)
            sent = [*clips[0::3], *clips[1::3], *clips[2::3]]
            rates = (f"{error_rate(sent, replies[server]):.2f}%" for server in (auto, parakeet))
            report("  their word errors", " and ".join(rates))
            report("  auto's choices", choices_in(replies[auto]))
            expect(share >= least_share, f"{label}: {least_share:.0%} of Parakeet's throughput")


def wait_for_unload(server):
    wait_until(lambda: server.metric("models_in_memory") == 0)
    time.sleep(1)  # the model counts as gone while its memory is still being given back


def resident_mib(server):
    return server.usage.memory_info().rss / 2**20


def memory(arguments):
    """Against a server that offers only tiny, and has had no request."""
    with Server("--on-demand", "tiny") as server:
        empty_mib = resident_mib(server)
    report("MiB of a server with no model loaded", f"{empty_mib:.0f}")
    clips = [*corpus.clips("languages", 6), *asian_clips()]
    for model in ("small", "auto"):
        with Server("--model", model, "--idle-unload", 2) as server:
            for _ in range(3):
                replies_to(server, clips)
                loaded_mib = resident_mib(server)
                wait_for_unload(server)
            left_mib = resident_mib(server)
        report(
            f"MiB when loaded, and after being loaded and unloaded three times, {model}",
            f"{loaded_mib:.0f}, {left_mib:.0f}",
        )
        expect(left_mib <= empty_mib + 100, f"{model}: an unload leaves at most 100 MiB")


def wait(arguments):
    """A whole request for one sentence, with the model's files in the system's cache."""
    clip = spoken.PATHS["garden"]
    for model in ("small", "auto"):
        with Server("--model", model, "--idle-unload", 1) as server:
            cold_s, warm_s = [], []
            for _ in range(3):
                wait_for_unload(server)
                cold_s.append(timed(server.transcribe, clip)[1])
                warm_s.append(timed(server.transcribe, clip)[1])
        figures = f"{statistics.median(cold_s):.2f}, {statistics.median(warm_s):.2f}"
        report(f"seconds for a request after an unload and for the next, {model}", figures)
        expect(model != "small" or max(cold_s) < 2, "small answers within 2 s after an unload")


def race(arguments):
    with Server("--model", "tiny", "--idle-unload", 0.01) as server:
        statuses = races.race_unloads(server, spoken.PATHS["yes"], 300, 0.01)
        report(f"statuses amid {races.count_unloads(server)} unloads of tiny", dict(statuses))
    expect(statuses.keys() == {200}, "every request that races an unload is served")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, help="use only this many of each set")
    parts = (accuracy, changes, throughput, memory, wait, race)
    run_parts(parser, {part.__name__: part for part in parts})
