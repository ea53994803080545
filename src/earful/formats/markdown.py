"""Writes a transcript as paragraphs of Markdown, in which no viewer takes its text for markup."""

import re

from earful.formats.cues import one_line
from earful.formats.paragraphs import paragraphs
from earful.transcript import Transcript, text_of

# Each line starts with our own label, so only what is markup within a line needs an escape.
_MARKUP = re.compile(r"[\\`*_\[\]<~$]|&(?=#?\w+;)")


def markdown(transcript: Transcript) -> str:
    blocks = []
    for paragraph in paragraphs(transcript.segments):
        first = paragraph[0]
        speaker = f" {_escaped(first.speaker)}:" if first.speaker else ""
        blocks.append(f"**[{_clock(first.start)}]{speaker}** {_escaped(text_of(paragraph))}\n")
    return "\n".join(blocks)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text).strip())


def _clock(time_s: float) -> str:
    """As players show it: 2:07, or 1:02:07."""
    minutes, seconds = divmod(int(time_s), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
