"""transcribe-cpp's results as our segments."""

from earful.engines import judgements
from earful.engines.gguf.pieces import Splitter
from earful.host.transcribe_cpp import library
from earful.text import compression_ratio, spaced
from earful.transcript import Segment, Word
from earful.window import Window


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

    segments = []
    for found in result.segments:
        own = result.words[found.first_word : found.first_word + found.n_words]
        words = tuple(Word(spaced(w.text), seconds(w.t0_ms), seconds(w.t1_ms), 1.0) for w in own)
        start_s, end_s = window.tightened(seconds(found.t0_ms), seconds(found.t1_ms))
        text = "".join(word.text for word in words) or found.text
        segments.append(_segment(text, start_s, end_s, language, splitter, words))
    return segments


def really_said(segments: list[Segment], window: Window) -> tuple[Segment, ...]:
    if judgements.is_invented(sum(len(segment.tokens) for segment in segments), window.speech_s()):
        return ()
    return tuple(segment for segment in segments if segment.text)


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
