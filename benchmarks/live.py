"""Live transcription of real speech at its natural pace, through OpenAI's SDK."""

import argparse
import asyncio
import bisect
import itertools
import math
from functools import cache, partial

import numpy as np

from benchmarks.common.measure import expect, report, run_parts, timed
from harness import calls, corpus, realtime, spoken
from harness.audio import read_samples, wav
from harness.models.voice_model import embedding_model
from harness.server import Server, peak_memory_mib

COMMIT_AFTER_S = 0.2
BETWEEN_SENTENCES_S = 1.5
HESITATION_S = 1.3
CANNOT_END_A_SENTENCE = ("a", "an", "the", "my", "your", "their", "and", "but", "of", "to", "with")
WITHOUT_INTERIM = {"transcription": {"interim_results": False}}
SEMANTIC_VAD = {"turn_detection": {"type": "semantic_vad"}}
# The session, and the longest median wait: so many seconds, and this share of a file's time.
WAYS = {
    "commit": ({"turn_detection": None}, 0.2, 0.4),
    "server_vad": ({}, 0.5, 0.25),
    "semantic_vad": (SEMANTIC_VAD, 0.8, 0),
    "without_interim": ({"turn_detection": None} | WITHOUT_INTERIM, math.inf, 0),
}


def read_sentences(server, count):
    """Of 5 to 11 s, spread evenly over the corpus, with what the file route makes of them."""

    def as_file(clip):
        reply, file_s = timed(lambda: server.transcribe(clip.path, timestamp_granularities="word"))
        samples = read_samples(clip.path, realtime.RATE)
        return calls.Sentence(clip, samples, reply["words"], reply["text"], file_s)

    clips = [clip for clip in corpus.clips("clips") if 5 <= clip.seconds <= 11]
    as_file(clips[0])  # the first request is slower
    return [as_file(clips[index * len(clips) // count]) for index in range(count)]


async def call(server, sentences, session, delay_s=0.0, packet_ms=20):
    """Each sentence's wait from its last word to its last final text, and all the events."""
    samples, ends_s = calls.in_a_row(sentences, BETWEEN_SENTENCES_S)
    commits = session.get("turn_detection", "server_vad") is None
    commits_s = [end_s + COMMIT_AFTER_S for end_s in ends_s if commits]
    await asyncio.sleep(delay_s)
    events = await realtime.speak(
        server, samples, commits_s=commits_s, packet_ms=packet_ms, **session
    )
    expect(not realtime.of_kind(events, "failed"), "no turn fails")
    finals = [(at_s, e) for at_s, e in realtime.of_kind(events, "completed") if e.transcript]
    if not commits:  # a sentence may have several turns, and a turn several sentences
        stops = {e.item_id: e.audio_end_ms for _, e in realtime.of_kind(events, "speech_stopped")}
        stops_s = [stops[event.item_id] / 1000 for _, event in finals]
        last = (bisect.bisect(stops_s, end_s - 0.3) for end_s in ends_s)
        finals = [finals[min(index, len(finals) - 1)] for index in last]
    return [at_s - end_s for (at_s, _), end_s in zip(finals, ends_s, strict=True)], events


def waits(arguments):
    with Server("--model", arguments.model) as server:
        sentences = read_sentences(server, arguments.sentences)
        file_s = np.median([each.file_s for each in sentences])
        report("T, the median time of a sentence as a file", f"{file_s:.2f} s")
        for way in arguments.ways:
            session, fixed_s, share = WAYS[way]
            waits_s, _ = asyncio.run(call(server, sentences, session))
            wait_s = np.median(waits_s)
            report(
                f"{way}: last word to final text (median, longest)",
                f"{wait_s:.2f} s, {max(waits_s):.2f} s",
            )
            expect(wait_s <= fixed_s + share * file_s, f"{way}: {fixed_s} s + {share} T")


def cost(arguments):
    """The files are timed before and after each call, since a machine's speed drifts."""
    with Server("--model", arguments.model) as server:
        sentences = read_sentences(server, arguments.sentences)

        def cpu_s(work):
            began_s = server.cpu_s()
            work()
            return server.cpu_s() - began_s

        def as_files():
            for sentence in sentences:
                server.transcribe(sentence.clip.path)

        for way, packet_ms in itertools.product(arguments.ways, arguments.packets_ms):
            calling = call(server, sentences, WAYS[way][0], packet_ms=packet_ms)
            works = as_files, as_files, partial(asyncio.run, calling), as_files, as_files
            files_s = list(map(cpu_s, works))
            ratio = files_s.pop(2) / np.median(files_s)
            report(f"{way}, packets of {packet_ms} ms: CPU time over that of files", f"{ratio:.1f}")
            most = 2 if way == "without_interim" else 6
            expect(ratio <= most, f"{way}, {packet_ms} ms: at most {most} times that of files")


def callers(arguments):
    """Each says the same sentences in another order, and begins a little later."""
    with Server("--model", arguments.model) as server:
        sentences = read_sentences(server, arguments.sentences)

        async def together(count):
            orders = itertools.cycle(
                sentences[at:] + sentences[:at] for at in range(len(sentences))
            )
            session = WAYS["commit"][0]
            each = (call(server, next(orders), session, 7 * at / count) for at in range(count))
            return np.median([waits_s for waits_s, _ in await asyncio.gather(*each)])

        @cache
        def wait_s(count):
            median_s = asyncio.run(together(count))
            report(f"{count} callers: the median wait", f"{median_s:.2f} s")
            return median_s

        def has_doubled(count):
            return wait_s(count) >= 2 * wait_s(1)

        too_many = next(filter(has_doubled, (4**power for power in itertools.count(1))))
        most = bisect.bisect(range(too_many), False, too_many // 4 + 1, key=has_doubled) - 1
    report("callers before the median wait doubles", most)


def accuracy(arguments):
    """One caller with server_vad, since the final text is joined from decodes made on the way."""
    with Server("--model", arguments.model) as server:
        sentences = read_sentences(server, arguments.clips)
        _, events = asyncio.run(call(server, sentences, {}))
    deltas = itertools.groupby(realtime.of_kind(events, "delta"), lambda pair: pair[1].item_id)
    texts = {
        "files": " ".join(each.text for each in sentences),
        "finals": realtime.final_text(events),
        "joined deltas": " ".join("".join(e.delta for _, e in turn) for _, turn in deltas),
    }
    said = " ".join(each.clip.text for each in sentences)
    rates = {label: corpus.error_rate([said], [text]) for label, text in texts.items()}
    for label, rate in rates.items():
        report(f"word errors in {len(said.split())} words, {label}", f"{rate:.2f}%")
    expect(rates["finals"] <= rates["files"] + 0.5, "finals are within 0.5 points of files")


def hesitations(arguments):
    """Turns are judged in the audio's own time, so this need not be sent at its natural pace."""
    with Server("--model", arguments.model) as server:
        sentences = read_sentences(server, arguments.clips)

        def text_of(samples):
            return server.transcribe(wav(samples, rate=realtime.RATE))["text"]

        whole = []
        for sentence in sentences:
            samples = calls.with_hesitation(sentence, CANNOT_END_A_SENTENCE, HESITATION_S, text_of)
            if samples is not None:
                events = asyncio.run(
                    realtime.speak(server, samples, False, **SEMANTIC_VAD, **WITHOUT_INTERIM)
                )
                # A clip may hold two sentences, so only an end at this pause counts.
                paused_at_s = len(samples) / realtime.RATE - 1 - HESITATION_S
                stops = realtime.of_kind(events, "speech_stopped")
                lags_s = (event.audio_end_ms / 1000 - paused_at_s for _, event in stops)
                whole.append(not any(-0.5 < lag_s < HESITATION_S for lag_s in lags_s))
    report(
        f"turns that stay whole with a pause of {HESITATION_S} s", f"{sum(whole)} of {len(whole)}"
    )
    expect(np.mean(whole) >= 0.7, "70% of hesitant turns stay whole")


def speakers(arguments):
    wrong = total = 0
    session = {"transcription": {"diarize": True, "interim_results": False}}
    with Server("--model", arguments.model, "--speaker-model", embedding_model()) as server:
        for count in (2, 3, 4):
            samples, said = calls.conversation(count, turn_count=14, seed=count)
            events = asyncio.run(realtime.speak(server, samples, paced=False, **session))
            heard = [(e.speaker, e.text) for _, e in realtime.of_kind(events, "segment")]
            own_wrong, own_total = calls.wrong_speakers(said, heard)
            wrong, total = wrong + own_wrong, total + own_total
            report(
                f"{count} speakers, {len(samples) / realtime.RATE:.0f} s: labels, wrong words",
                f"{len(dict(heard))}, {own_wrong} of {own_total}",
            )
    report("words on the wrong speaker", f"{wrong / total:.1%} of {total}")
    expect(wrong / total <= 0.08, "at most 8% of words on the wrong speaker")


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
    parser.add_argument("--model", default="auto")
    parser.add_argument("--sentences", type=int, default=8, help="for waits, cost and callers")
    parser.add_argument("--clips", type=int, default=40, help="for accuracy and hesitations")
    parser.add_argument(
        "--ways", nargs="+", choices=WAYS, default=list(WAYS), help="for waits and cost"
    )
    parser.add_argument("--packets-ms", type=int, nargs="+", default=[100, 20], help="for cost")
    parts = (waits, cost, callers, accuracy, hesitations, speakers, memory)
    run_parts(parser, {part.__name__: part for part in parts})
