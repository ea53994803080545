"""Real speech from the folder that EARFUL_CORPUS names, and scoring against its transcripts."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

import jiwer
import numpy as np
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

from harness.audio import read_samples


@dataclass(frozen=True)
class Clip:
    path: Path
    seconds: float
    language: str
    text: str


def corpus_folder():
    folder = os.environ.get("EARFUL_CORPUS")
    return Path(folder) if folder and Path(folder).is_dir() else None


def clips(name, count=None):
    """The clips of the subfolder `name`: all of them, or `count` spread evenly over it."""
    if corpus_folder() is None:
        raise SystemExit("set EARFUL_CORPUS to a folder of speech; see docs/development.md")
    folder = corpus_folder() / name
    rows = [line.split("\t") for line in (folder / "manifest.tsv").read_text().splitlines()[1:]]
    found = [Clip(folder / row[0], float(row[1]), row[2], row[-1]) for row in sorted(rows)]
    if not found:  # or a check of every clip would pass without checking any
        raise SystemExit(f"{folder / 'manifest.tsv'} lists no clips")
    count = min(count or len(found), len(found))
    return [found[index * len(found) // count] for index in range(count)]


def joined_samples(parts):
    return np.concatenate([read_samples(clip.path) for clip in parts])


_english = functools.cache(EnglishTextNormalizer)


def normalized(text, language="en"):
    """The text as it is scored. In Japanese and Chinese, each character counts as a word."""
    text = _english()(text) if language == "en" else BasicTextNormalizer()(text)
    return " ".join("".join(text.split()) if language in ("ja", "zh") else text.split())


def error_rate(references, texts, languages=None):
    """Word errors in percent."""
    languages = languages or ["en"] * len(texts)
    wanted, heard = (list(map(normalized, side, languages)) for side in (references, texts))
    return 100 * jiwer.wer(wanted, heard)


def clips_error_rate(parts, texts):
    return error_rate([c.text for c in parts], texts, [c.language for c in parts])


def missing_sentences(parts, text):
    """The sentences of `parts` that lose more than half their words when aligned with `text`."""
    sentences = [normalized(clip.text).split() for clip in parts]
    aligned = jiwer.process_words(" ".join(map(" ".join, sentences)), normalized(text))
    deleted = {
        index
        for chunk in aligned.alignments[0]
        if chunk.type == "delete"
        for index in range(chunk.ref_start_idx, chunk.ref_end_idx)
    }
    missing, first = [], 0
    for words in sentences:
        if len(deleted & set(range(first, first + len(words)))) > len(words) / 2:
            missing.append(" ".join(words))
        first += len(words)
    return missing
