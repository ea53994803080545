"""Reads segments out of decoded tokens, and finds the speech that they leave out."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from earful.engines.whisper.features import SECONDS_PER_POSITION
from earful.engines.whisper.search.hypotheses import Hypothesis
from earful.models.whisper.vocabulary import Vocabulary
from earful.text import compression_ratio
from earful.transcript import Segment, Token
from earful.window import Span, Window


def read_segments(found: Hypothesis, vocabulary: Vocabulary, window: Window) -> list[Segment]:
    """A last segment that the decoder did not finish is left out, unless it is the only one."""
    segments: list[Segment] = []
    start_s = 0.0
    tokens: list[Token] = []

    def close(end_s: float) -> None:
        text = vocabulary.decode(token.id for token in tokens)
        if text.strip() and (start_s < window.duration_s or not segments):
            start, end = window.tightened(min(start_s, window.duration_s), end_s)
            segments.append(Segment(text, start, end, tuple(tokens)))
        tokens.clear()

    for token, logprob in zip(found.tokens, found.logprobs, strict=True):
        if token < vocabulary.end:
            tokens.append(Token(token, vocabulary.pieces[token], logprob))
        else:
            time_s = (token - vocabulary.first_timestamp) * SECONDS_PER_POSITION
            close(min(time_s, window.duration_s))
            start_s = time_s
    if found.ending == "end" or not segments:
        close(window.duration_s)
    return segments


def before_repetition(segments: Sequence[Segment], max_ratio: float) -> list[Segment]:
    """The segments up to the first that repeats an earlier one, if the whole is repetitive.

    The decoder may be copying itself, or the speaker may be. Decoding the rest afresh is right
    in both cases.
    """
    if joined_ratio(segments) > max_ratio:
        for count in range(1, len(segments)):
            earlier = {segment.text for segment in segments[:count]}
            if segments[count].text in earlier or joined_ratio(segments[: count + 1]) > max_ratio:
                return list(segments[:count])
    return list(segments)


def joined_ratio(segments: Sequence[Segment]) -> float:
    return compression_ratio("".join(segment.text for segment in segments))


def uncovered(window: Window, covered: Iterable[Span], min_speech_s: float) -> tuple[Span, ...]:
    """The stretches between `covered` spans that hold at least this much speech."""
    edges = [(0.0, 0.0), *sorted(covered), (window.duration_s, window.duration_s)]
    gaps = ((before[1], after[0]) for before, after in itertools.pairwise(edges))
    return tuple(gap for gap in gaps if window.speech_s(*gap) >= min_speech_s)


def with_scores(
    segments: Sequence[Segment], found: Hypothesis, temperature: float, no_speech_prob: float
) -> list[Segment]:
    """As in OpenAI's replies, the scores are those of the whole window."""
    ratio = joined_ratio(segments)
    return [
        replace(
            segment,
            temperature=temperature,
            avg_logprob=found.avg_logprob,
            compression_ratio=ratio,
            no_speech_prob=no_speech_prob,
        )
        for segment in segments
    ]
