"""Live transcription of real speech at its natural pace, through OpenAI's SDK."""

import argparse
import asyncio
import difflib

import numpy as np

from benchmarks.common.measure import expect, report, run_parts
from harness import corpus, realtime, spoken
from harness.audio import read_samples, wav
from harness.server import Server, peak_memory_mib

ENGLISH = {"transcription": {"language": "en"}}
WORD_TARGET_S, FINAL_TARGET_S = 1.5, 1.0
MAX_EXTRA_ERRORS = 2.5  # in points, of the final texts over the file route


def talk(clips):
    """The clips' samples, joined with a second of silence after each."""
    pause = np.zeros(realtime.RATE, np.float32)
    return np.concatenate([x for c in clips for x in (read_samples(c.path, realtime.RATE), pause)])


def bare(word):
    return "".join(filter(str.isalnum, word)).lower()


def word_delays_s(events, timed_words):
    """Seconds from each word's end, as the file route times it, to the delta that holds it."""
    said = [(bare(w), at) for at, e in realtime.of_kind(events, "delta") for w in e.delta.split()]
    matcher = difflib.SequenceMatcher(
        None, [word for word, _ in said], [bare(word["word"]) for word in timed_words], False
    )
    pairs = ((m.a + i, m.b + i) for m in matcher.get_matching_blocks() for i in range(m.size))
    return [said[a][1] - timed_words[b]["end"] for a, b in pairs]


def final_delays_s(events):
    """Seconds from the first moment at which a turn's end can be detected to its final text."""
    ends = {e.item_id: e.audio_end_ms / 1000 for _, e in realtime.of_kind(events, "speech_stopped")}
    detectable_after_s = 0.5 - 0.3  # the pause that ends a turn, less the padding in audio_end_ms
    finals = realtime.of_kind(events, "completed")
    return [at - ends[e.item_id] - detectable_after_s for at, e in finals if e.item_id in ends]


def delays(arguments):
    clips = corpus.clips("clips")
    with Server("--model", arguments.model) as server:
        talks = [talk(clips[first::36]) for first in range(max(arguments.streams))]
        timed = [
            server.transcribe(wav(t, rate=realtime.RATE), timestamp_granularities="word")["words"]
            for t in talks
        ]

        async def together(count):
            return await asyncio.gather(
                *(realtime.speak(server, t, **ENGLISH) for t in talks[:count])
            )

        for count in arguments.streams:
            streams = asyncio.run(together(count))
            words = [d for pair in zip(streams, timed, strict=False) for d in word_delays_s(*pair)]
            finals = [delay for events in streams for delay in final_delays_s(events)]
            word_s, final_s = np.median(words), np.median(finals)
            keeps_up = word_s <= WORD_TARGET_S and final_s <= FINAL_TARGET_S
            report(
                f"{count} streams: word to delta, end of speech to final (p50, p95)",
                f"{word_s:.2f} s, {np.percentile(words, 95):.2f} s; "
                f"{final_s:.2f} s, {np.percentile(finals, 95):.2f} s; "
                + ("keeps up" if keeps_up else "late"),
            )
            # The higher counts are there to find the machine's limit, so they may be late.
            expect(keeps_up or count > min(arguments.streams), f"{count} streams keep up")
            has_failed = any(realtime.of_kind(events, "failed") for events in streams)
            expect(not has_failed, f"no turn fails with {count} streams")


def accuracy(arguments):
    clips = corpus.clips("clips", arguments.clips)
    with Server("--model", arguments.model) as server:

        async def run():
            speakers = asyncio.Semaphore(4)

            async def speak(clip):
                async with speakers:
                    return await realtime.speak(server, talk([clip]), **ENGLISH)

            return await asyncio.gather(*map(speak, clips))

        streams = asyncio.run(run())
        from_files = [server.transcribe(clip.path, language="en")["text"] for clip in clips]

    def joined_deltas(events):
        by_turn = {}
        for _, event in realtime.of_kind(events, "delta"):
            by_turn[event.item_id] = by_turn.get(event.item_id, "") + event.delta
        return " ".join(by_turn.values())

    rates = {}
    for label, texts in (
        ("file route", from_files),
        ("live finals", list(map(realtime.final_text, streams))),
        ("live deltas, joined", list(map(joined_deltas, streams))),
    ):
        rates[label] = corpus.clips_error_rate(clips, texts)
        report(f"word errors in {len(clips)} clips, {label}", f"{rates[label]:.2f}%")
    expect(
        rates["live finals"] < rates["file route"] + MAX_EXTRA_ERRORS,
        f"live finals are within {MAX_EXTRA_ERRORS} points of the file route",
    )


def memory(arguments):
    """A sentence every 20 s, sent as fast as the server takes it."""
    sentence = read_samples(spoken.PATHS["garden"], realtime.RATE)
    period = np.pad(sentence, (0, 20 * realtime.RATE - len(sentence)))
    peaks_mib = []
    for minutes in (10, 120):
        with Server("--model", "tiny") as server:
            events = asyncio.run(realtime.speak(server, np.tile(period, 3 * minutes), paced=False))
            heard = realtime.final_text(events).count("garden")
            peak_mib = peak_memory_mib(server.process.pid)
            report(
                f"tiny, {minutes} min", f"{peak_mib:.0f} MiB, {heard} of {3 * minutes} sentences"
            )
        expect(heard == 3 * minutes, f"each sentence of {minutes} minutes is heard once")
        peaks_mib.append(peak_mib)
    expect(peaks_mib[1] < 1.15 * peaks_mib[0], "two hours take under 15% more memory than 10 min")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--clips", type=int, default=90)
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 4, 6, 8])
    run_parts(parser, {"delays": delays, "accuracy": accuracy, "memory": memory})
