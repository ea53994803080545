"""Reads segments out of decoded tokens."""

from collections.abc import Sequence
from dataclasses import replace

from earful.engines.whisper.features import SECONDS_PER_POSITION
from earful.engines.whisper.search.hypotheses import Hypothesis
from earful.models.whisper.vocabulary import Vocabulary
from earful.text import compression_ratio
from earful.transcript import Segment, Token, text_of
from earful.window import Window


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


def with_scores(
    segments: Sequence[Segment], found: Hypothesis, temperature: float, no_speech_prob: float
) -> list[Segment]:
    """As in OpenAI's replies, the scores are those of the whole window."""
    ratio = compression_ratio(text_of(segments))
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
