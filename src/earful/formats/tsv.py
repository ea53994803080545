"""Writes a row for each segment, with times in milliseconds, as OpenAI's Whisper command does."""

from earful.formats.cues import one_line
from earful.transcript import Transcript

# At the start of a cell, these begin a formula or a quoted field. A space before them does not.
_SPECIAL_STARTS = ("=", "+", "-", "@", '"')


def tsv(transcript: Transcript) -> str:
    has_speakers = any(segment.speaker for segment in transcript.segments)
    rows = [["start", "end", "text", "speaker"]]
    for segment in transcript.segments:
        times = (str(round(1000 * time_s)) for time_s in (segment.start, segment.end))
        rows.append([*times, _cell(segment.text), _cell(segment.speaker or "")])
    return "".join("\t".join(row if has_speakers else row[:-1]) + "\n" for row in rows)


def _cell(text: str) -> str:
    text = one_line(text).strip()
    return f" {text}" if text.startswith(_SPECIAL_STARTS) else text
