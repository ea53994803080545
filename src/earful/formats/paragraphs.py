"""Groups segments into paragraphs, for people who read a transcript."""

from collections.abc import Iterable

from earful.formats.breaks import columns
from earful.text.sentences import ends_sentence
from earful.transcript import Segment

# After a sentence, this pause ends even the shortest paragraph. The longer a paragraph grows, the
# shorter the pause that ends it, until at the usual length the end of any sentence does.
_PAUSE_S = 2.0
_USUAL_COLUMNS = 700
# Past either of these, a paragraph ends even within a sentence.
_LONG_PAUSE_S = 5.0
_MAX_COLUMNS = 1400


def paragraphs(segments: Iterable[Segment]) -> list[list[Segment]]:
    """No break depends on later text, so a growing transcript keeps its earlier paragraphs."""
    found: list[list[Segment]] = []
    length = 0
    for segment in segments:
        if not found or _breaks_between(found[-1][-1], segment, length):
            found.append([])
            length = 0
        found[-1].append(segment)
        length += columns(segment.text)
    return found


def _breaks_between(before: Segment, after: Segment, length: int) -> bool:
    pause_s = max(0.0, after.start - before.end)
    if before.speaker != after.speaker or pause_s >= _LONG_PAUSE_S or length >= _MAX_COLUMNS:
        return True
    is_long_enough = pause_s >= _PAUSE_S * (1 - length / _USUAL_COLUMNS)
    return is_long_enough and ends_sentence(before.text, after.text, before.language)


def player_time(time_s: float) -> str:
    """As players show it: 2:07, or 1:02:07."""
    minutes, seconds = divmod(int(time_s), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
