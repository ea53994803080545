"""Finds the recordings that a command line names, and gives each its own output files."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from earful.audio.files.names import may_be_recording
from earful.errors import OptionError, quoted
from earful.transcript import Format

log = logging.getLogger(__name__)

STANDARD_INPUT = "-"
_URL = re.compile(r"(https?://)(?:[^/?#]*@)?([^?#]*)", re.IGNORECASE)
SUFFIXES = {
    "text": ".txt", "srt": ".srt", "vtt": ".vtt", "tsv": ".tsv", "markdown": ".md", "json": ".json",
    "verbose_json": ".verbose.json", "diarized_json": ".diarized.json", "rttm": ".rttm",
    "docx": ".docx",
}  # fmt: skip
FORMATS_BY_EXTENSION = {"txt": "text", "md": "markdown"}
FormatName = Literal[Format, "txt", "md"]


@dataclass(frozen=True)
class Input:
    source: str
    outputs: dict[str, Path]  # the file for each format; empty if the result is printed


def is_url(source: str) -> bool:
    return _URL.match(source) is not None


def label_of(source: str) -> str:
    """A URL loses its password and its query, which may be secrets."""
    return unquote(match[1] + match[2]) if (match := _URL.match(source)) else source


def format_of_file(output: str | None) -> str | None:
    """The format that the name's extension stands for, or None if it names a folder."""
    if not output or os.path.isdir(output):
        return None
    fitting = [format for format, suffix in SUFFIXES.items() if output.lower().endswith(suffix)]
    return max(fitting, key=len, default=None)  # verbose_json before json


def plan_inputs(
    operands: Sequence[str], output_dir: str | None, formats: Sequence[str]
) -> list[Input]:
    """Names each input's output files, mirroring the tree of a folder that is given.

    Where two inputs would get the same output, both move on to a longer name: first with their
    extension, then with their folder, then with their whole path, and at last with a number.
    """
    found = {
        Path(source).absolute(): (source, name) for o in operands for source, name in _found(o)
    }
    sources = [source for source, _ in found.values()]
    if not output_dir:
        return [Input(source, {}) for source in sources]
    is_file = format_of_file(output_dir) is not None
    if is_file:
        _check_single_output(output_dir, operands, formats)
    candidates = [
        [name.with_suffix(""), name, Path(_real(path).parent.name) / name, _whole(path)]
        for path, name in ((Path(label_of(s)).absolute(), name) for s, name in found.values())
    ]

    def outputs(stem: Path) -> dict[str, Path]:
        return {f: Path(output_dir, "" if is_file else f"{stem}{SUFFIXES[f]}") for f in formats}

    while True:
        planned = [outputs(own[0]) for own in candidates]
        uses = Counter(_folded(path) for own in planned for path in own.values())
        clashing = [
            i for i, own in enumerate(planned) if any(uses[_folded(p)] > 1 for p in own.values())
        ]
        if not clashing:
            break
        for index in clashing:
            candidates[index] = candidates[index][1:] or [Path(f"{candidates[index][0]}.{index}")]
    real_inputs = {_real(path) for path in found}
    for path in (path for own in planned for path in own.values()):
        if _real(path) in real_inputs:
            raise OptionError(f"the output {quoted(path, 200)} would overwrite an input")
    return [Input(source, own) for source, own in zip(sources, planned, strict=True)]


def _check_single_output(output: str, operands: Sequence[str], formats: Sequence[str]) -> None:
    is_single = len(operands) == len(formats) == 1 and not os.path.isdir(operands[0])
    if not (is_single and output.lower().endswith(Path(f"a{SUFFIXES[formats[0]]}").suffix)):
        raise OptionError(
            f"{quoted(output, 200)} names one {format_of_file(output)} file, which takes one "
            "recording and no other format. End the name of a folder with /"
        )


def _found(operand: str) -> Iterator[tuple[str, Path]]:
    """Each recording's path, and its name below the output folder."""
    path = Path(label_of(operand))
    if operand == STANDARD_INPUT or not operand or is_url(operand) or not path.is_dir():
        yield operand, _name_of(operand, path)
        return
    names = (file.relative_to(path) for file in _visible_files(path, set()))
    recordings = list(filter(may_be_recording, names))
    if not recordings:
        raise OptionError(f"the folder {quoted(operand, 200)} holds no recordings")
    yield from ((str(path / name), name) for name in recordings)


def _name_of(operand: str, path: Path) -> Path:
    if operand == STANDARD_INPUT:
        return Path("stdin")
    return Path(path.name if path.name.strip(".") else "audio")


def _visible_files(path: Path, seen: set[Path]) -> Iterator[Path]:
    """Follows links, but enters each folder once."""
    try:
        if path.is_file():
            yield path
        elif path.is_dir() and _real(path) not in seen:
            seen.add(_real(path))
            for child in sorted(path.iterdir()):
                yield from () if child.name.startswith(".") else _visible_files(child, seen)
    except OSError as error:
        log.warning("%s was left out: %s", quoted(path, 200), error.strerror)


def _real(path: Path) -> Path:
    """Like `Path.resolve`, but a link that points to itself raises nothing."""
    return Path(os.path.realpath(path))


def _whole(path: Path) -> Path:
    return Path(*_real(path).parts[1:])


def _folded(path: Path) -> str:
    """The path as a file system compares it if it ignores case and Unicode normalization."""
    return unicodedata.normalize("NFC", str(path)).casefold()
