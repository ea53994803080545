"""Writes cues as SRT or WebVTT, so that no player takes their text for markup."""

import html
import re
from collections.abc import Iterable

from earful.formats.cues import Cue

# SRT has no escapes, so characters that would start markup are written in their full-width form.
_SRT_MARKUP = re.compile(r"<(?=\s*[/!?A-Za-z])|<\s*$|[{}\\]|(?<=--)>")
# Many players read SSA overrides such as {\an8} in WebVTT too.
_SSA_MARKUP = {ord(character): f"&#{ord(character)};" for character in "{}\\"}
_TO_FULL_WIDTH = 0xFEE0


def srt(cues: Iterable[Cue], first_number: int = 1) -> str:
    blocks = []
    for number, cue in enumerate(cues, first_number):
        text = "\n".join(_SRT_MARKUP.sub(_full_width, line) for line in cue.lines)
        label = _SRT_MARKUP.sub(_full_width, cue.speaker or "")
        blocks.append(f"{number}\n{_times(cue, ',')}\n{label}{text}\n\n")
    return "".join(blocks)


def vtt(cues: Iterable[Cue]) -> str:
    blocks = ["WEBVTT\n\n"]
    for cue in cues:
        voice = f"<v {_escaped(cue.speaker)}>" if cue.speaker else ""
        text = _escaped("\n".join(cue.lines))
        blocks.append(f"{_times(cue, '.')}\n{voice}{text}\n\n")
    return "".join(blocks)


def _escaped(text: str) -> str:
    return html.escape(text, quote=False).translate(_SSA_MARKUP)


def _full_width(match: re.Match[str]) -> str:
    return chr(ord(match[0][0]) + _TO_FULL_WIDTH) + match[0][1:]


def _times(cue: Cue, decimal_mark: str) -> str:
    def clock(time_s: float) -> str:
        seconds, milliseconds = divmod(round(time_s * 1000), 1000)
        hours, minutes = divmod(seconds // 60, 60)
        return f"{hours:02}:{minutes:02}:{seconds % 60:02}{decimal_mark}{milliseconds:03}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"
