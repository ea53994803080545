"""Memory, time and drift as recordings grow. Each repeats one sentence at known times."""

import argparse
import tempfile
import wave
from pathlib import Path

import numpy as np

from benchmarks.common.measure import expect, report, run_parts, timed
from harness import spoken
from harness.audio import RATE, pcm16
from harness.server import TRANSCRIPTIONS, Server, peak_memory_mib


def transcribe_repeats(model, minutes, period_s, **fields):
    sentence = spoken.samples("garden")
    period = pcm16(np.pad(sentence, (RATE, round(period_s * RATE) - RATE - len(sentence))))
    count = int(minutes * 60 / period_s)
    with tempfile.TemporaryDirectory() as folder, Server("--model", model) as server:
        path = Path(folder, "long.wav")
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            for _ in range(count):
                file.writeframes(period)
        with path.open("rb") as file:
            reply, spent_s = timed(
                lambda: server.http.post(TRANSCRIPTIONS, files={"file": file}, data=fields)
            )
        return reply.json(), count, spent_s, peak_memory_mib(server.process.pid)


def growth(arguments):
    peaks_mib, costs_s = [], []
    for minutes in (30, 300):
        reply, count, spent_s, peak_mib = transcribe_repeats("tiny", minutes, arguments.period)
        heard = reply["text"].count("garden")
        report(
            f"tiny, {minutes} min",
            f"{peak_mib:.0f} MiB, {spent_s:.0f} s, {heard} of {count} sentences",
        )
        expect(heard == count, f"each sentence of {minutes} minutes is heard once")
        peaks_mib.append(peak_mib)
        costs_s.append(spent_s / minutes)
    expect(peaks_mib[1] < 1.15 * peaks_mib[0], "ten times the audio takes under 15% more memory")
    expect(costs_s[1] < 1.5 * costs_s[0], "a minute of the long recording takes under 50% longer")


def drift(arguments):
    reply, count, _, _ = transcribe_repeats(
        "base", 60, arguments.period, timestamp_granularities="word"
    )
    starts_s = [word["start"] for word in reply["words"] if word["word"] == "garden"]
    offsets_s = np.array(starts_s) % arguments.period
    report("base, 1 h: sentences heard", f"{len(starts_s)} of {count}")
    for name, part in (("first", offsets_s[:20]), ("last", offsets_s[-20:])):
        report(
            f"a word's place in its period, {name} 20",
            f"{part.mean():.3f} s, spread {np.ptp(part):.3f} s",
        )
    expect(len(starts_s) == count, "each sentence of an hour is heard once")
    drift_s = abs(offsets_s[-20:].mean() - offsets_s[:20].mean())
    expect(drift_s < 0.05, "word times drift by under 50 ms in an hour")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--period", type=float, default=20.0, help="seconds between sentences")
    run_parts(parser, {"growth": growth, "drift": drift})
