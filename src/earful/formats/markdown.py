"""Writes a transcript as paragraphs of Markdown, in which no viewer takes its text for markup."""

import re

from earful.formats.cues import one_line
from earful.formats.paragraphs import paragraphs, player_time
from earful.transcript import Transcript, text_of

# Each line starts with our own label, so only what is markup within a line needs an escape.
_MARKUP = re.compile(r"[\\`*_\[\]<~$]|&(?=#?\w+;)")


def markdown(transcript: Transcript, title: str) -> str:
    heading = re.sub("#$", r"\\#", _escaped(title))  # or a last # would close the heading
    blocks = [f"# {heading}\n"] if heading else []
    for paragraph in paragraphs(transcript.segments):
        first = paragraph[0]
        speaker = f" {_escaped(first.speaker)}:" if first.speaker else ""
        blocks.append(f"**[{player_time(first.start)}]{speaker}** {_escaped(text_of(paragraph))}\n")
    return "\n".join(blocks)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text).strip())
