"""Parakeet's accuracy and memory through HTTP, each against its target."""

import argparse
import functools
import re

import numpy as np

from benchmarks.common.measure import expect, report, run_parts, timed_clients
from earful.models.parakeet.vocabulary import EUROPEAN_LANGUAGES
from earful.models.store.locate import locate
from harness import corpus
from harness.audio import read_samples, wav
from harness.server import Server, peak_memory_mib

CLIENTS = 8
MAX_MEMORY_MIB = 1.3 * 1024
UNSPOKEN_KEYWORDS = 500


def serving(arguments):
    return Server("--model", arguments.model)


def texts_of(server, clips, **fields):
    def transcribe(clip):
        return server.transcribe(clip.path, **fields)["text"]

    return timed_clients(transcribe, clips, CLIENTS)["texts"]


def check_memory(server, load):
    peak_mib = peak_memory_mib(server.process.pid)
    report(f"peak memory, {load}", f"{peak_mib:.0f} MiB")
    expect(peak_mib <= MAX_MEMORY_MIB, f"at most 1.3 GiB of memory with {load}")


def word_errors(arguments, name, target):
    """No language is given. A target holds only for the whole set."""
    clips = [c for c in corpus.clips(name, arguments.clips) if c.language in EUROPEAN_LANGUAGES]
    with serving(arguments) as server:
        replies = timed_clients(lambda clip: server.transcribe(clip.path), clips, CLIENTS)["texts"]
        rate = corpus.clips_error_rate(clips, [reply["text"] for reply in replies])
        warned = sum(bool(reply.get("warnings")) for reply in replies)
        report(f"word errors, {len(clips)} of `{name}`", f"{rate:.2f}%, {warned} with a warning")
        expect(arguments.clips or rate <= target, f"at most {target}% word errors on {name}")
        check_memory(server, f"{CLIENTS} clients")


def chapters(arguments):
    parts = corpus.clips("chapters")
    with serving(arguments) as server:
        text = server.transcribe(wav(corpus.joined_samples(parts)))["text"]
        rate = corpus.error_rate([" ".join(clip.text for clip in parts)], [text])
        missing = corpus.missing_sentences(parts, text)
        report("word errors, `chapters` joined", f"{rate:.2f}%, {len(missing)} sentences missing")
        expect(rate <= 2.4 and not missing, "at most 2.4% on chapters, and no sentence missing")
        check_memory(server, "one long recording")


def music(arguments):
    with serving(arguments) as server:
        for vad in (True, False):
            texts = texts_of(server, corpus.clips("nonspeech"), vad=vad)
            report(f"text for music, speech detection {'on' if vad else 'off'}", texts)
            expect(not any(texts), "music gives no text")


def keywords(arguments):
    """All clips get one list: the words misheard in any of them, and 500 that nobody says."""

    def words(text):
        return set(re.findall(r"[a-z']+", text.lower()))

    clips = corpus.clips("clips", arguments.clips)
    spoken = [words(clip.text) for clip in clips]
    others = words(" ".join(clip.text for clip in corpus.clips("chapters"))).difference(*spoken)
    unspoken = sorted(others, key=lambda word: word[::-1])[:: len(others) // UNSPOKEN_KEYWORDS]
    with serving(arguments) as server:
        began_s = server.cpu_s()
        plain = texts_of(server, clips)
        plain_s = server.cpu_s() - began_s
        misheard = [
            {word for word in said - words(text) if len(word) > 4}
            for said, text in zip(spoken, plain, strict=True)
        ]
        listed = set(unspoken[:UNSPOKEN_KEYWORDS]).union(*misheard)
        boosted = texts_of(server, clips, keywords=",".join(sorted(listed)))
        extra_cpu = (server.cpu_s() - began_s) / plain_s - 2
    mended = sum(len(wrong & words(text)) for wrong, text in zip(misheard, boosted, strict=True))
    rows = zip(boosted, plain, spoken, strict=True)
    put_in = [w for new, old, said in rows for w in (words(new) & listed) - words(old) - said]
    before, after = (corpus.clips_error_rate(clips, texts) for texts in (plain, boosted))
    report(
        f"{len(listed)} keywords: misheard ones mended", f"{mended} of {sum(map(len, misheard))}"
    )
    report("keywords written where they were not spoken", f"{len(put_in)} {put_in}")
    report("word errors without and with keywords", f"{before:.2f}%, {after:.2f}%")
    report("extra CPU time with keywords", f"{extra_cpu:+.1%}")
    expect(after <= before, "keywords add no word errors")


def oracle(arguments):
    """The real weights against `transformers`. It needs about 6 GB of memory."""
    from harness.models.parakeet_oracle import Oracle, Ours

    folder = locate(arguments.model)
    clips = [read_samples(clip.path) for clip in corpus.clips("clips", arguments.clips or 3)]
    expected = list(map(Oracle(folder).run, clips))
    for label, max_error, settings in (
        ("float32, numpy", 1e-3, {"precision": "float32"}),
        ("float32, PyTorch", 1e-3, {"precision": "float32", "engine": "torch"}),
        ("int8", 0.15, {}),
    ):
        pairs = list(zip(Ours(folder, gpu="none", **settings).run(*clips), expected, strict=True))
        error = max(np.linalg.norm(a[0] - b[0]) / np.linalg.norm(b[0]) for a, b in pairs)
        same = sum(ours[1] == theirs[1] for ours, theirs in pairs)
        report(
            f"{label}: encoder's error; clips with the same tokens and times",
            f"{error:.1e}; {same} of {len(pairs)}",
        )
        expect(error < max_error and (label == "int8" or same == len(pairs)), f"{label} matches")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="parakeet")
    parser.add_argument("--clips", type=int, help="use only this many of each set")
    parts = {
        "clips": functools.partial(word_errors, name="clips", target=3.6),
        "languages": functools.partial(word_errors, name="languages", target=5.3),
        "chapters": chapters,
        "music": music,
        "keywords": keywords,
        "oracle": oracle,
    }
    run_parts(parser, parts)
