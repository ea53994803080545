"""Reads segments out of decoded tokens."""

from earful.engines.networks.whisper.features import SECONDS_PER_POSITION
from earful.engines.whisper.search.hypotheses import Hypothesis
from earful.models.whisper.vocabulary import Vocabulary
from earful.transcript import Segment, Token
from earful.window import Window


def read_segments(
    found: Hypothesis, vocabulary: Vocabulary, window: Window, end_s: float
) -> list[tuple[Segment, range]]:
    """Each segment, with the places of its tokens in `found`. None goes on past `end_s`.

    If the decoder ran out of room in its last segment, that one is left out, unless it is the only
    one.
    """
    segments: list[tuple[Segment, range]] = []
    start_s = 0.0
    tokens: list[Token] = []

    def close(stop: int, stop_s: float) -> None:
        text = vocabulary.decode(token.id for token in tokens)
        if text.strip() and (start_s < window.duration_s or not segments):
            start, end = window.tightened(min(start_s, end_s), min(stop_s, end_s))
            places = range(stop - len(tokens), stop)
            segments.append((Segment(text, start, end, tuple(tokens)), places))
        tokens.clear()

    for place, (token, logprob) in enumerate(zip(found.tokens, found.logprobs, strict=True)):
        if token < vocabulary.end:
            tokens.append(Token(token, vocabulary.pieces[token], logprob))
        else:
            time_s = (token - vocabulary.first_timestamp) * SECONDS_PER_POSITION
            close(place, time_s)
            start_s = time_s
    if found.ending != "length" or not segments:
        close(len(found.tokens), end_s)
    return segments
