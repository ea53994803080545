"""Calls made of corpus speech, in which it is known when each sentence ends and who says it."""

import itertools
import random
from collections import Counter, defaultdict
from typing import NamedTuple

import jiwer
import numpy as np

from harness import corpus
from harness.audio import read_samples
from harness.realtime import RATE

_OVERLAP_SHARE = 0.25  # of the changes of speaker


class Sentence(NamedTuple):
    clip: corpus.Clip
    samples: np.ndarray
    words: list  # as the file route times them
    text: str  # as the file route writes it
    file_s: float  # how long that took


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def in_a_row(sentences, pause_s):
    """The samples, and the time of each sentence's last word."""
    parts = [np.append(each.samples, silence(pause_s)) for each in sentences]
    starts_s = np.cumsum([0, *map(len, parts)]) / RATE
    ends_s = [at_s + each.words[-1]["end"] for at_s, each in zip(starts_s, sentences, strict=False)]
    return np.concatenate(parts), ends_s


def with_hesitation(sentence, after_words, pause_s, transcribe):
    """Up to one of `after_words` near the middle, a pause, and a second more. Or None.

    The model's times can be off by a short word, so a cut counts only if `transcribe` finds the
    next word at the start of what follows it.
    """
    pairs = list(itertools.pairwise(sentence.words))[1:-1]
    pairs.sort(key=lambda pair: abs(pair[1]["start"] - len(sentence.samples) / RATE / 2))
    for word, following in (pair for pair in pairs if pair[0]["word"].strip() in after_words):
        first, step = round(RATE * word["start"]), RATE // 50
        between = sentence.samples[first : round(RATE * following["start"]) + step]
        at = first + int(np.convolve(np.abs(between), np.ones(step), "valid").argmin()) + step // 2
        rest = transcribe(np.append(silence(0.3), sentence.samples[at:]))
        if rest.lower().startswith(following["word"].lower().strip(" .,;:?!")):
            parts = sentence.samples[:at], silence(pause_s), sentence.samples[at : at + RATE]
            return np.concatenate(parts)
    return None


def conversation(speaker_count, turn_count, seed):
    """The samples, and each turn's speaker and text. Some turns overlap."""
    dice, by_speaker = random.Random(seed), defaultdict(list)
    for clip in corpus.clips("clips"):
        by_speaker[clip.path.stem.partition("-")[0]].append(clip)
    talkative = sorted(name for name, own in by_speaker.items() if len(own) >= 6)
    speakers = dice.sample(talkative, speaker_count)
    samples, turns, speaker = silence(1), [], None
    while len(turns) < turn_count and (
        others := [name for name in speakers if name != speaker and by_speaker[name]]
    ):
        speaker = dice.choice(others)
        clip = by_speaker[speaker].pop()
        own = read_samples(clip.path, RATE)
        # A clip has about 0.4 s of silence at each end.
        gap_s = (
            dice.uniform(-1.3, -0.8) if dice.random() < _OVERLAP_SHARE else dice.uniform(-0.6, 0.6)
        )
        start = max(0, len(samples) + round(gap_s * RATE))
        samples = np.pad(samples, (0, start + len(own) - len(samples)))
        samples[start:] += own * (0.45 / np.abs(own).max())
        turns.append((speaker, clip.text))
    return samples, turns


def wrong_speakers(said, heard):
    """How many words have the wrong label, and how many were compared. Both are (who, text) pairs.

    Each label stands for one speaker at most, and each speaker has one label.
    """
    sides = [
        [(who, word) for who, text in side for word in corpus.normalized(text).split()]
        for side in (said, heard)
    ]
    aligned = jiwer.process_words(*(" ".join(word for _, word in side) for side in sides))
    pairs = Counter(
        (sides[0][chunk.ref_start_idx + at][0], sides[1][chunk.hyp_start_idx + at][0])
        for chunk in aligned.alignments[0]
        if chunk.type in ("equal", "substitute")
        for at in range(chunk.ref_end_idx - chunk.ref_start_idx)
    )
    labels, right = {}, 0
    for (speaker, label), count in pairs.most_common():
        if speaker not in labels and label not in labels.values():
            labels[speaker], right = label, right + count
    return pairs.total() - right, pairs.total()
