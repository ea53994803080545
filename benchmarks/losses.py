"""Sentences lost without notice under music and noise, and words invented where nobody speaks.

A sentence is lost if over half of its words have no counterpart in the text, right or wrong. It is
lost silently unless the reply's `skipped` names at least half a second of it.
"""

import argparse
import contextlib
import functools
import tempfile
from pathlib import Path

from benchmarks.common import peers
from benchmarks.common.measure import exit_if_missed, expect, report
from earful.text.words import split_words
from harness import corpus, mixtures
from harness.audio import RATE, wav
from harness.server import Server

NOTICE_S = 0.5


def over_http(server, response_format, samples, vad):
    body = server.transcribe(wav(samples), response_format=response_format, vad=vad)
    return body["text"], [(span["start"], span["end"]) for span in body.get("skipped", ())]


@contextlib.contextmanager
def earful(arguments):
    with Server("--model", arguments.model) as server:
        yield functools.partial(over_http, server, arguments.format)


@contextlib.contextmanager
def baseline(arguments):
    with tempfile.TemporaryDirectory() as folder:
        serve = peers.earful_at(arguments.baseline, Path(folder))
        with serve("--model", arguments.model) as server:
            yield functools.partial(over_http, server, arguments.format)


@contextlib.contextmanager
def faster_whisper(arguments):
    """Greedy, as Earful is, and otherwise with its defaults."""
    from faster_whisper import WhisperModel

    model = WhisperModel(peers.faster_whisper_folder(arguments.model), "cpu", compute_type="int8")

    def transcribe(samples, vad):
        segments, _ = model.transcribe(samples, beam_size=1, best_of=1, vad_filter=vad)
        return "".join(segment.text for segment in segments), []

    yield transcribe


def lost_sentences(mixture, text, skipped):
    """How many were lost, and how many of those silently."""
    missing = corpus.missing_sentences(mixture.sentences, text)
    lost = [
        (start_s, start_s + clip.seconds)
        for clip, start_s in zip(mixture.sentences, mixture.starts_s, strict=True)
        if corpus.normalized(clip.text) in missing
    ]
    noticed_s = [
        sum(max(0, min(end_s, last_s) - max(start_s, first_s)) for first_s, last_s in skipped)
        for start_s, end_s in lost
    ]
    return len(lost), sum(seconds < NOTICE_S for seconds in noticed_s)


def silent_losses(name, transcribe, recordings):
    texts, counts = [], []
    for mixture in recordings:
        text, skipped = transcribe(mixture.samples, vad=True)
        texts.append(text)
        counts.append(lost_sentences(mixture, text, skipped))
    lost, silently = map(sum, zip(*counts, strict=True))
    total = sum(len(mixture.sentences) for mixture in recordings)
    references = [" ".join(clip.text for clip in mixture.sentences) for mixture in recordings]
    report(f"{name}: sentences lost, of {total}", f"{lost} ({lost / total:.1%})")
    report(f"{name}: sentences lost silently", f"{silently} ({silently / total:.1%})")
    report(f"{name}: word errors", f"{corpus.error_rate(references, texts):.1f}%")
    return silently


def invented_words(name, transcribe, sounds, vad):
    texts = [transcribe(samples, vad=vad)[0] for samples in sounds]
    count = sum(any(map(str.isalnum, word)) for text in texts for word in split_words(text))
    hours = sum(map(len, sounds)) / RATE / 3600
    label = f"{name}: words invented per hour, speech detection {'on' if vad else 'off'}"
    report(label, f"{count / hours:.0f} ({count} in {60 * hours:.0f} minutes)")
    return count


if __name__ == "__main__":
    programs = {"earful": earful, "faster-whisper": faster_whisper, "baseline": baseline}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--format", default="verbose_json", choices=["json", "verbose_json"])
    parser.add_argument("--sentences", type=int, default=8, help="for each background and level")
    parser.add_argument(
        "--programs", nargs="*", default=["earful", "faster-whisper"], choices=list(programs)[:2]
    )
    parser.add_argument("--baseline", metavar="COMMIT", help="an earlier commit to compare with")
    arguments = parser.parse_args()
    recordings = list(mixtures.speech_over_backgrounds(arguments.sentences))
    sounds = list(mixtures.without_speech().values())
    lost, invented = {}, {}
    for name in arguments.programs + ["baseline"] * bool(arguments.baseline):
        with programs[name](arguments) as transcribe:
            lost[name] = silent_losses(name, transcribe, recordings)
            invented[name] = sum(invented_words(name, transcribe, sounds, v) for v in (True, False))
    for other in lost.keys() - {"earful"} if "earful" in lost else ():
        expect(lost["earful"] <= lost[other], f"no more sentences lost silently than {other}")
        expect(invented["earful"] <= invented[other], f"no more words invented than {other}")
    exit_if_missed()
