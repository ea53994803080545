"""Made-up transcripts, for what no model says on demand."""

import itertools

from earful.transcript import Segment, Transcript, Word
from harness import spoken

WORD_S = 0.3


def said(text, start_s, speaker=None, doubtful=()):
    words = tuple(
        Word(
            f" {word}",
            round(start_s + number * WORD_S, 3),
            round(start_s + (number + 1) * WORD_S, 3),
            0.2 if word in doubtful else 0.9,
        )
        for number, word in enumerate(text.split())
    )
    return Segment(f" {text}", start_s, words[-1].end, words=words, speaker=speaker)


def conversation(hours):
    """Two people who say about 10,000 words an hour, of which one in 35 is doubtful."""
    segments, start_s = [], 0.0
    for number, name in enumerate(itertools.cycle(spoken.SENTENCES)):
        if start_s >= hours * 3600:
            break
        speaker = "AB"[number // 5 % 2]
        segments.append(said(spoken.TEXTS[name], start_s, speaker, ["warm", "slowly"]))
        start_s = round(segments[-1].end + 0.5, 3)
    return Transcript(tuple(segments), start_s, "en")
