"""Who said it: diarization error, words given to the wrong speaker, cost, and growth with length.

python -m benchmarks.speakers growth meetings conversations --conversations FOLDER
"""

import argparse
import asyncio
import functools
import io
import os
import tempfile
import time
import wave
from collections import Counter
from pathlib import Path

import jiwer
import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

import earful
from benchmarks.common.measure import expect, report, run_parts
from earful.pipeline.settling import SpeakerPlan
from earful.pipeline.survey import Survey
from earful.pools.base import Account
from earful.request.settings import EngineSettings
from harness import corpus
from harness.audio import RATE, pcm16, read_samples, wav
from harness.models.voice_model import embedding_model
from harness.server import peak_memory_mib

_COLLAR_S = 0.5  # pyannote.metrics counts both sides of a boundary
_STARTS_S = (0, 0.6, 1.3, 1.9, 2.6, 3.2, 3.9, 4.5)  # spread over the 5 s between two views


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


def _wrong_words(path, segments, true_speaker_of):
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
            wrong = _wrong_words(path, transcript.segments, metric.optimal_mapping(truth, found))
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
    errors = [_error_from(folder / "meetings", start_s, arguments) for start_s in _STARTS_S]
    report(
        f"meetings: the mean from {len(errors)} different starts",
        f"{np.mean(errors):.1%} ({min(errors):.1%} to {max(errors):.1%})",
    )


def _error_from(folder, start_s, arguments):
    """A later start moves every view. On so little audio, that alone changes the error."""
    metric = DiarizationErrorRate(collar=_COLLAR_S)
    for path in _recordings(folder):
        samples = read_samples(path)
        file = io.BytesIO(wav(samples[int(start_s * RATE) :]))
        turns = asyncio.run(_surveyed(file, _speaker_model(arguments))).turns
        found = _annotation((start_s + start, start_s + end, who) for start, end, who in turns)
        heard = Timeline([Segment(start_s, len(samples) / RATE)])
        metric(_annotation(_true_turns(path)), found, uem=heard)
    return abs(metric)


def conversations(arguments):
    error, totals = _score("conversations", arguments.conversations, arguments)
    wrong = totals["wrong_words"] / totals["words"]
    report("conversations: words with the wrong speaker", f"{wrong:.1%} of {totals['words']}")
    expect(error <= 0.07, "a diarization error of at most 7% on conversations")
    expect(wrong <= 0.06, "at most 6% of words with the wrong speaker")
    expect(totals["counted"] * 6 >= totals["files"] * 4, "4 in 6 conversations counted right")


async def _surveyed(file, speaker_model):
    settings = EngineSettings(speaker_model=speaker_model)
    survey = Survey(
        file, earful.Options(), SpeakerPlan(None, True, 1, None, ()), settings, Account()
    )
    await survey.prepare(may_download=True)
    return await survey.voices()


def _write_repeated(file, samples, times):
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, RATE, 0, "NONE", ""))
        for _ in range(times):
            writer.writeframes(samples)


def growth(arguments):
    """Finds the voices, without the words, in all the conversations joined and repeated.

    It runs first, since peak memory is the whole process's.
    """
    samples, turns = b"", []
    for path in _recordings(arguments.conversations):
        at_s = len(samples) / 2 / RATE
        turns += [(at_s + start_s, at_s + end_s, who) for start_s, end_s, who in _true_turns(path)]
        samples += pcm16(read_samples(path))
    round_s, costs, peaks_mib = len(samples) / 2 / RATE, [], []
    for hours in (0.5, 5):
        rounds = round(hours * 3600 / round_s)
        with tempfile.TemporaryFile() as file:
            _write_repeated(file, samples, rounds)
            Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
            voices, cpu_s = _with_cpu_s(asyncio.run, _surveyed(file, _speaker_model(arguments)))
        costs.append(cpu_s / (rounds * round_s))
        peaks_mib.append(peak_memory_mib(os.getpid()))
        starts_s = np.arange(rounds) * round_s
        truth = _annotation((at + a, at + b, who) for at in starts_s for a, b, who in turns)
        found = _annotation(voices.turns)
        ends = Timeline([Segment(0, round_s), Segment(starts_s[-1], starts_s[-1] + round_s)])
        error = DiarizationErrorRate(collar=_COLLAR_S)(truth.crop(ends), found.crop(ends), uem=ends)
        report(
            f"{rounds * round_s / 60:.0f} minutes",
            f"{costs[-1]:.4f} CPU s for each second, peak {peaks_mib[-1]:.0f} MiB, "
            f"{len(found.labels())} of {len(truth.labels())} speakers, "
            f"error {error:.1%} in the first and last rounds together",
        )
        expect(error <= 0.07, "the speakers at the end are those of the start")
    expect(costs[1] <= 1.25 * costs[0], "time in proportion to the length")
    expect(peaks_mib[1] <= peaks_mib[0] + 64, "at most 64 MiB more for 5 hours than for 30 minutes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--speaker-model", help="by default, the tests' export of CAM++")
    parser.add_argument("--conversations", type=Path, help="a folder of WAV, RTTM and TSV files")
    run_parts(parser, {"growth": growth, "meetings": meetings, "conversations": conversations})
