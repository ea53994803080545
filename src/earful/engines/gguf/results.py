"""transcribe-cpp's results as our segments."""

import math
import statistics

from earful.engines import judgements
from earful.engines.gguf.pieces import Splitter
from earful.host.transcribe_cpp import library
from earful.text.words import compression_ratio, spaced
from earful.transcript import Segment, Skipped, Word
from earful.window import Window, WindowResult


def whole_window(
    text: str, language: str | None, window: Window, splitter: Splitter
) -> list[Segment]:
    """For a model that times nothing: the text lasts as long as the window's speech."""
    return [_segment(text, *window.tightened(0.0, window.duration_s), language, splitter)]


def timed_segments(
    result: library.Result, language: str | None, window: Window, splitter: Splitter
) -> list[Segment]:
    def seconds(time_ms: int) -> float:
        return min(max(0.0, time_ms / 1000), window.duration_s)

    def word(found: library.Word) -> Word:
        tokens = result.tokens[found.first_token : found.first_token + found.n_tokens]
        known = [token.p for token in tokens if not math.isnan(token.p)]  # some families give none
        probability = statistics.fmean(known or [1.0])
        return Word(spaced(found.text), seconds(found.t0_ms), seconds(found.t1_ms), probability)

    segments = []
    for found in result.segments:
        own = result.words[found.first_word : found.first_word + found.n_words]
        words = tuple(map(word, own))
        start_s, end_s = window.tightened(seconds(found.t0_ms), seconds(found.t1_ms))
        text = "".join(word.text for word in words) or found.text
        segments.append(_segment(text, start_s, end_s, language, splitter, words))
    return segments


def evidence(
    segments: list[Segment], window: Window, language: str | None, has_looped: bool = False
) -> WindowResult:
    said = tuple(segment for segment in segments if segment.text)
    spans = [(segment.start, segment.end) for segment in said]
    gaps = judgements.uncovered(window.speech, spans, window.duration_s) if said else ()
    # The library stops a loop, but without timestamps it cannot tell how much speech was left.
    looped = Skipped(*window.tightened(0.0, window.duration_s), judgements.LOOPED)
    dropped = (looped,) if has_looped and not gaps else ()
    return WindowResult(said, language, gaps=gaps, dropped=dropped)


def _segment(
    text: str,
    start_s: float,
    end_s: float,
    language: str | None,
    splitter: Splitter,
    words: tuple[Word, ...] = (),
) -> Segment:
    text = spaced(text.strip())
    tokens, ratio = splitter.split(text), compression_ratio(text)
    return Segment(text, start_s, end_s, tokens, words, language, compression_ratio=ratio)
