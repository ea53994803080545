"""The default model on what users say to it: numbers, their own terms and short commands."""

import argparse
import csv
import re
import tempfile
from pathlib import Path

from benchmarks.common import peers
from benchmarks.common.measure import expect, report, run_parts, timed, timed_clients
from harness import corpus, numerals
from harness.audio import wav
from harness.server import Server

CLIENTS = 8
UNRELATED_PROMPT = "Notes on Kubernetes, Grafana and kubectl, with Siobhan and Dr. Nguyen."
# Word errors in percent that must not be passed. They hold for the avx2 kernels.
MOST_ERRORS = {"clips": 3.23, "languages": 4.50, "spontaneous": 9.37, "chapters": 1.90}
FRENCH_NUMBERS = {"3": "trois", "5": "cinq", "10": "dix", "80": "quatre vingts"}


def replies_to(server, clips, fields=lambda clip: {}):
    return timed_clients(lambda c: server.transcribe(c.path, **fields(c)), clips, CLIENTS)["texts"]


def error_rate(server, clips, **fields):
    references = [re.sub(r"\[.*?\]", "", clip.text) for clip in clips]  # tags are not words
    texts = [reply["text"] for reply in replies_to(server, clips, lambda _: fields)]
    return corpus.error_rate(references, texts, [clip.language for clip in clips])


def written_numbers(arguments):
    paths, wanted = zip(*numerals.callers(), strict=True)
    with Server() as server:
        share = numerals.percent_right(wanted, [server.transcribe(path)["text"] for path in paths])
    report(f"callers whose numerals are right, of {len(paths)}", f"{share:.0f}%")
    expect(share >= 85, "85% of callers get their numerals")
    spoken, wanted = zip(*numerals.sentence_pairs(), strict=True)
    texts = list(map(numerals.written, spoken))  # these have no audio
    share, changed = (
        numerals.percent_right(wanted, texts),
        sum(map(numerals.value_changed, wanted, texts)),
    )
    report("numbers.tsv: numerals right, and values changed", f"{share:.1f}%, {changed}")
    expect(share >= 90 and not changed, "90% of numbers.tsv is right, and no value changes")


def terms(arguments):
    """Each request has the terms of all the callers."""
    folder = corpus.corpus_folder() / "callers"
    with (folder / "manifest.tsv").open(newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        spoken = {folder / row["file"]: row["terms"].split(",") for row in rows if row["terms"]}
    listed = list(dict.fromkeys(term for own in spoken.values() for term in own))
    with Server() as server:
        for field in ("keywords", "prompt"):
            hints = {field: ", ".join(listed)}
            texts = {path: server.transcribe(path, **hints)["text"] for path in spoken}
            right = [term in texts[path] for path, own in spoken.items() for term in own]
            unspoken = sum(
                t in texts[p] and t not in own for p, own in spoken.items() for t in listed
            )
            report(
                f"terms right by {field}, and terms not spoken",
                f"{sum(right)} of {len(right)}, {unspoken}",
            )
            expect(sum(right) >= 0.75 * len(right) and not unspoken, f"75% of terms by {field}")


def unrelated_prompt(arguments):
    clips = corpus.clips("clips", arguments.clips)
    with Server() as server:
        plain, hinted = (error_rate(server, clips, prompt=text) for text in ("", UNRELATED_PROMPT))
    report("word errors without and with an unrelated prompt", f"{plain:.2f}%, {hinted:.2f}%")
    expect(hinted - plain <= 0.3, "an unrelated prompt adds at most 0.3 points")


def commands(arguments):
    """With the language given. A number may be in digits or in words."""

    def as_scored(text, language):
        text = corpus.normalized(
            text.replace("%", " %" if language == "en" else " pourcent"), language
        )
        words = " ".join(FRENCH_NUMBERS.get(word, word) for word in text.split())
        return words.replace("pour cent", "pourcent").replace("vingt ", "vingts ")

    clips = corpus.clips("commands")
    with Server() as server:
        replies = replies_to(server, clips, lambda clip: {"language": clip.language})
    pairs = zip(clips, replies, strict=True)
    right = sum(as_scored(c.text, c.language) == as_scored(r["text"], c.language) for c, r in pairs)
    lost = sum(not reply["text"] and not reply.get("skipped") for reply in replies)
    report("commands wholly right, and lost silently", f"{right} of {len(clips)}, {lost}")
    expect(right >= 0.75 * len(clips) and not lost, "75% of commands are right, and none is lost")


def word_errors(arguments):
    """No language is given. Japanese and Chinese are left out of `languages`."""
    with Server() as server:
        for name, most in MOST_ERRORS.items():
            clips = [clip for clip in corpus.clips(name) if clip.language not in ("ja", "zh")]
            if name == "chapters":
                text = server.transcribe(wav(corpus.joined_samples(clips)))["text"]
                rate = corpus.error_rate([" ".join(clip.text for clip in clips)], [text])
            else:
                rate = error_rate(server, clips)
            report(f"word errors, {name}", f"{rate:.2f}%")
            expect(round(rate, 2) <= most, f"{name}: at most {most}% word errors")
        music = sorted((corpus.corpus_folder() / "nonspeech").glob("*.ogg"))
        words = sum(len(server.transcribe(path)["text"].split()) for path in music)
    report(f"words in {len(music)} pieces of music", words)
    expect(music and not words, "music gives no text")


def throughput(arguments):
    """Against `auto` of --baseline. The servers take turns, so that a slow spell hits both."""
    clips = corpus.clips("clips", arguments.clips)
    with tempfile.TemporaryDirectory() as folder:
        start_baseline = peers.earful_at(arguments.baseline, Path(folder))
        with Server() as ours, start_baseline("--model", "auto") as baseline:
            wall_s = {ours: 0.0, baseline: 0.0}
            for quarter in range(4):
                for server in list(wall_s)[:: -1 if quarter % 2 else 1]:
                    wall_s[server] += timed(replies_to, server, clips[quarter::4])[1]
    share = wall_s[baseline] / wall_s[ours]
    report(f"throughput, as a share of that of {arguments.baseline}", f"{share:.0%}")
    expect(share >= 0.95, "throughput is within 5%")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, help="for the prompt and throughput, only this many")
    parser.add_argument("--baseline", default="6f14962", help="a commit to compare throughput with")
    parts = (written_numbers, terms, unrelated_prompt, commands, word_errors, throughput)
    run_parts(parser, {part.__name__: part for part in parts})
