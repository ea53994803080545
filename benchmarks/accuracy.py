"""Word errors and word times on real speech, through HTTP."""

import argparse
import atexit
import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import peers
from benchmarks.common.measure import report, run_parts, timed_clients
from earful.host.resources import usable_cores
from harness import corpus
from harness.audio import read_samples, wav
from harness.server import Server

UNMODIFIED = ("--no-fold", "--precision", "float32", "--no-vad")


def server_at(commit):
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return peers.earful_at(commit, Path(folder))


def error_rate(server, clips, **fields):
    texts = timed_clients(lambda clip: server.transcribe(clip.path, **fields)["text"], clips, 8)[
        "texts"
    ]
    return f"{corpus.clips_error_rate(clips, texts):.2f}%"


def short_sets(arguments, label, flags, sets=("clips", "languages", "spontaneous")):
    """The language is detected, as it is by default."""
    with arguments.serve("--model", arguments.model, *flags) as server:
        for name in sets:
            report(f"{name}, {label}", error_rate(server, corpus.clips(name, arguments.clips)))


def nonspeech(arguments):
    with arguments.serve("--model", arguments.model) as server:
        for fields in ({}, {"prompt": "Welcome to the meeting."}):
            texts = [server.transcribe(c.path, **fields)["text"] for c in corpus.clips("nonspeech")]
            report(f"nonspeech, {'with a' if fields else 'no'} prompt", texts)


def long_recording(arguments, runners):
    chapters = corpus.clips("chapters")
    reference = " ".join(clip.text for clip in chapters)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "chapters.wav")
        path.write_bytes(wav(corpus.joined_samples(chapters)))
        for label, transcribe in runners.items():
            text = transcribe(path)
            rate, missing = (
                corpus.error_rate([reference], [text]),
                corpus.missing_sentences(chapters, text),
            )
            report(f"chapters, {label}", f"{rate:.2f}%, {len(missing)} sentences missing")


def chapters(arguments):
    with arguments.serve("--model", arguments.model) as server:

        def runner(format):
            return lambda path: server.transcribe(path, language="en", response_format=format)[
                "text"
            ]

        long_recording(
            arguments, {"plain": runner("json"), "with timestamps": runner("verbose_json")}
        )


def peer_chapters(arguments):
    def runner(batched):
        layout = (1, usable_cores(), 1, batched, not batched)  # each with its default timestamps
        return lambda path: peers.run_faster_whisper(arguments.model, [path], *layout)["texts"][0]

    long_recording(
        arguments,
        {"faster-whisper batched": runner(True), "faster-whisper sequential": runner(False)},
    )


def word_times(arguments):
    """faster-whisper aligns our words against the same audio."""
    from faster_whisper import WhisperModel
    from faster_whisper.audio import pad_or_trim
    from faster_whisper.tokenizer import Tokenizer

    peer = WhisperModel(peers.faster_whisper_folder(arguments.model), "cpu", compute_type="float32")
    tokenizer = Tokenizer(peer.hf_tokenizer, True, "transcribe", "en")
    gaps_s = []
    with arguments.serve("--model", arguments.model) as server:
        for clip in (c for c in corpus.clips("clips", arguments.clips or 30) if c.seconds < 30):
            reply = server.transcribe(clip.path, route="/inference", response_format="verbose_json")
            tokens = [token for segment in reply["segments"] for token in segment["tokens"]]
            features = peer.feature_extractor(read_samples(clip.path))[:, :-1]
            encoded = peer.encode(pad_or_trim(features))
            theirs = peer.find_alignment(tokenizer, [tokens], encoded, features.shape[1])[0]
            ours = [word for segment in reply["segments"] for word in segment["words"]]
            starts, ends = _edges_by_letter(theirs)
            for own, reference in zip(_edges_by_letter(ours), (starts, ends), strict=True):
                gaps_s += [abs(time_s - reference[letter]) for letter, time_s in own.items()]
    share = 100 * np.mean(np.round(gaps_s, 3) <= 0.2)
    report(
        f"word starts and ends within 200 ms of faster-whisper's, of {len(gaps_s)}", f"{share:.1f}%"
    )


def _edges_by_letter(words):
    """Keyed by the letters so far, since the two split words at hyphens differently."""
    starts, ends, letters = {}, {}, 0
    for word in words:
        if count := sum(character.isalnum() for character in word["word"]):
            starts[letters], ends[letters + count] = word["start"], word["end"]
            letters += count
    return starts, ends


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--clips", type=int, help="use only this many of each set")
    parser.add_argument(
        "--commit", dest="serve", type=server_at, default=Server, metavar="COMMIT",
        help="measure an earlier commit",
    )  # fmt: skip
    parts = {
        "defaults": functools.partial(short_sets, label="defaults", flags=()),
        "no-vad": functools.partial(
            short_sets, label="--no-vad", flags=["--no-vad"], sets=["clips"]
        ),
        "unmodified": functools.partial(short_sets, label="unmodified", flags=UNMODIFIED),
        "nonspeech": nonspeech,
        "chapters": chapters,
        "peer-chapters": peer_chapters,
        "word-times": word_times,
    }
    run_parts(parser, parts)
