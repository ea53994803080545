"""Who said it: diarization error, words given to the wrong speaker, cost, and growth with length.

python -m benchmarks.speakers meetings conversations growth --conversations FOLDER
"""

import argparse
import functools
import time
import tracemalloc
from collections import Counter
from dataclasses import replace
from pathlib import Path

import jiwer
import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

import earful
from benchmarks.measure import expect, report, run_parts
from earful.speakers.loading import open_voice_models
from earful.speakers.stretches import StretchFinder
from earful.speakers.turns import find_voices
from harness import corpus
from harness.audio import RATE, read_samples
from harness.voice_model import embedding_model

_COLLAR_S = 0.5  # pyannote.metrics counts both sides of a boundary
_REPLAY_NOISE = 0.015  # for each number of an embedding, so that no two rounds are the same


@functools.cache
def _transcriber(model, speaker_model):
    return earful.Transcriber(model, threads=1, speaker_model=speaker_model)


def _speaker_model(arguments):
    return arguments.speaker_model or str(embedding_model())


def _recordings(folder):
    """Those that have an RTTM file beside them."""
    paths = sorted(folder.iterdir()) if folder and folder.is_dir() else []
    found = [p for p in paths if p.suffix in (".wav", ".flac") and p.with_suffix(".rttm").exists()]
    if not found:
        raise SystemExit(f"no recordings with RTTM files in {folder}; see docs/speakers.md")
    return found


def _annotation(turns):
    annotation = Annotation()
    for track, (start_s, end_s, speaker) in enumerate(turns):
        annotation[Segment(start_s, end_s), track] = str(speaker)
    return annotation


def _true_turns(path):
    rows = [line.split() for line in path.with_suffix(".rttm").read_text().splitlines()]
    return [(float(row[3]), float(row[3]) + float(row[4]), row[7]) for row in rows]


def _with_cpu_s(call, *arguments, **options):
    began_s = time.process_time()
    return call(*arguments, **options), time.process_time() - began_s


def wrong_words(path, segments, true_speaker_of):
    """Of the words that align with a word of the true text: whether each has a wrong speaker."""
    rows = [line.split("\t") for line in path.with_suffix(".tsv").read_text().splitlines()[1:]]
    said = [(word, row[0]) for row in rows for word in corpus.normalized(row[3]).split()]
    heard = [(word, s.speaker) for s in segments for word in corpus.normalized(s.text).split()]
    aligned = jiwer.process_words(*(" ".join(word for word, _ in side) for side in (said, heard)))
    return [
        true_speaker_of.get(heard[chunk.hyp_start_idx + index][1]) != speaker
        for chunk in aligned.alignments[0]
        if chunk.type in ("equal", "substitute")
        for index, (_, speaker) in enumerate(said[chunk.ref_start_idx : chunk.ref_end_idx])
    ]


def _score(name, folder, arguments):
    transcriber = _transcriber(arguments.model, _speaker_model(arguments))
    metric, totals = DiarizationErrorRate(collar=_COLLAR_S), Counter()
    for path in _recordings(folder):
        transcript, cpu_s = _with_cpu_s(transcriber.transcribe, path, diarize=True)
        _, plain_cpu_s = _with_cpu_s(transcriber.transcribe, path)
        truth = _annotation(_true_turns(path))
        found = _annotation((turn.start, turn.end, turn.speaker) for turn in transcript.turns)
        error = metric(truth, found, uem=Timeline([Segment(0, transcript.duration)]))
        counts = len(found.labels()), len(truth.labels())
        report(f"  {path.stem}", f"{error:.1%}, {counts[0]} of {counts[1]} speakers")
        totals.update(files=1, counted=counts[0] == counts[1])
        totals.update(audio_s=transcript.duration, added_cpu_s=cpu_s - plain_cpu_s)
        if path.with_suffix(".tsv").exists():
            wrong = wrong_words(path, transcript.segments, metric.optimal_mapping(truth, found))
            totals.update(words=len(wrong), wrong_words=sum(wrong))
    kinds = ("missed detection", "false alarm", "confusion")
    shares = ", ".join(f"{kind} {metric[kind] / metric['total']:.1%}" for kind in kinds)
    report(f"{name}: diarization error", f"{abs(metric):.1%} ({shares})")
    report(f"{name}: speakers counted right", f"{totals['counted']} of {totals['files']}")
    cost = totals["added_cpu_s"] / totals["audio_s"]
    report(f"{name}: added CPU seconds for each second of audio", f"{cost:.3f}")
    expect(cost <= 0.04, f"{name}: at most 0.04 added CPU seconds for each second")
    return abs(metric), totals


def meetings(arguments):
    folder = corpus.corpus_folder()
    error, _ = _score("meetings", folder and folder / "meetings", arguments)
    expect(error <= 0.21, "a diarization error of at most 21% on meetings")


def conversations(arguments):
    error, totals = _score("conversations", arguments.conversations, arguments)
    wrong = totals["wrong_words"] / totals["words"]
    report("conversations: words with the wrong speaker", f"{wrong:.1%} of {totals['words']}")
    expect(error <= 0.07, "a diarization error of at most 7% on conversations")
    expect(wrong <= 0.06, "at most 6% of words with the wrong speaker")
    expect(totals["counted"] * 6 >= totals["files"] * 4, "4 in 6 conversations counted right")


def _finished(steps):
    while True:
        try:
            next(steps)
        except StopIteration as finished:
            return finished.value


def _listen(samples, rounds, models):
    """The stretches of that many rounds, with each round's CPU time and peak memory."""
    finder, costs = StretchFinder(models.segmenter, models.embedder), []
    for _ in range(rounds):
        tracemalloc.reset_peak()
        began_s = time.process_time()
        for first in range(0, len(samples), RATE):
            _finished(finder.push(samples[first : first + RATE]))
        costs.append((time.process_time() - began_s, tracemalloc.get_traced_memory()[1] / 2**20))
    _finished(finder.finish())
    return finder.stretches, costs


def _replayed(stretches, period_s, times):
    noise = np.random.default_rng(0)
    for index in range(times):
        for each in stretches:
            vector = each.embedding + noise.normal(0, _REPLAY_NOISE, each.embedding.shape)
            yield replace(
                each,
                start=each.start + index * period_s,
                end=each.end + index * period_s,
                embedding=(vector / np.linalg.norm(vector)).astype(np.float32),
                view=each.view + index * 10**9,
            )


def growth(arguments):
    """The models hear the longest conversation, repeated to 30 minutes.

    They see only 10 s at a time, so their cost cannot depend on the length. The steps that see the
    whole recording also get 5 hours: those embeddings ten times over, with a little noise.
    """
    path = max(_recordings(arguments.conversations), key=lambda path: path.stat().st_size)
    samples, models = read_samples(path), open_voice_models(_speaker_model(arguments), True)
    round_s = len(samples) / RATE
    rounds = round(1800 / round_s)
    tracemalloc.start()
    heard, costs = _listen(samples, rounds, models)
    for label, (cpu_s, peak_mib) in (("first", costs[0]), ("last", costs[-1])):
        report(
            f"listening, {label} {round_s:.0f} s of {rounds * round_s:.0f} s",
            f"{cpu_s / round_s:.3f} CPU s for each second, peak {peak_mib:.1f} MiB",
        )
    expect(costs[-1][1] < costs[0][1] + 5, "flat memory while listening")
    cpu_s_by_times = {}
    for times in (1, 10):
        tracemalloc.clear_traces()
        stretches = list(_replayed(heard, rounds * round_s, times))
        voices, cpu_s_by_times[times] = _with_cpu_s(_finished, find_voices(stretches, 1, None))
        peak_mib = tracemalloc.get_traced_memory()[1] / 2**20
        starts_s = np.arange(rounds * times) * round_s
        truth = _annotation((at + a, at + b, s) for at in starts_s for a, b, s in _true_turns(path))
        found = _annotation(voices.turns)
        ends = Timeline([Segment(0, round_s), Segment(starts_s[-1], starts_s[-1] + round_s)])
        error = DiarizationErrorRate(collar=_COLLAR_S)(truth.crop(ends), found.crop(ends), uem=ends)
        report(
            f"grouping {len(starts_s) * round_s / 3600:.1f} h",
            f"{cpu_s_by_times[times]:.2f} CPU s, peak {peak_mib:.1f} MiB, {len(found.labels())} of "
            f"{len(truth.labels())} speakers, error {error:.1%} in the first and last rounds",
        )
        expect(len(found.labels()) == len(truth.labels()), "no speakers are added by length")
        expect(error <= 0.07, "the speakers at the end are those of the start")
    expect(cpu_s_by_times[10] <= 15 * cpu_s_by_times[1], "grouping time in proportion to length")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--speaker-model", help="by default, the tests' export of CAM++")
    parser.add_argument("--conversations", type=Path, help="a folder of WAV, RTTM and TSV files")
    run_parts(parser, {"meetings": meetings, "conversations": conversations, "growth": growth})
