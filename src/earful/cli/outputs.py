"""Keeps the outputs that exist, and keeps a half-copied recording from getting any."""

import asyncio
import contextlib
import os
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from earful.audio.decode import SEEMS_TRUNCATED
from earful.cli.inputs import STANDARD_INPUT, Input, label_of
from earful.errors import EarfulError, quoted
from earful.host.files import staged
from earful.transcript import Transcript

_STILL_S = 2.0  # a file is taken for whole once it has not changed for this long
_STALLED_COPY_S = 60.0  # or for this long, if its header says that there is more


def report(source: str, message: object) -> None:
    print(f"earful: {quoted(label_of(source), 200)}: {message}", file=sys.stderr)


def report_if_stale(source: str, output: Path) -> None:
    with contextlib.suppress(OSError):
        if output.stat().st_mtime < os.path.getmtime(source):
            report(source, f"warning: it is newer than {quoted(output, 200)}, which was kept")


def without_existing(each: Input, is_expected: bool) -> Input:
    """The input with only the outputs that it lacks."""
    missing = {format: path for format, path in each.outputs.items() if not os.path.lexists(path)}
    for path in (path for format, path in each.outputs.items() if format not in missing):
        report_if_stale(each.source, path)
        if not is_expected:
            report(each.source, f"{quoted(path, 200)} exists: give --overwrite or --skip-existing")
    return Input(each.source, missing)


def save(content: bytes, path: Path, overwrites: bool) -> None:
    with staged(path) as draft:
        draft.write_bytes(content)
        if not overwrites and os.path.lexists(path):
            raise EarfulError(f"{quoted(path, 200)} has appeared meanwhile, and was kept")


async def unless_growing(
    source: str, transcribe: Callable[[], Awaitable[Transcript]]
) -> Transcript:
    """The transcript of a part of a file would be kept for good, since its output then exists."""
    if source == STANDARD_INPUT or not os.path.isfile(source):
        return await transcribe()
    first = os.stat(source)
    age_s = abs(time.time() - first.st_mtime)  # a file server's clock may be ahead

    def has_changed() -> bool:
        now = os.stat(source)
        return (now.st_size, now.st_mtime_ns) != (first.st_size, first.st_mtime_ns)

    await asyncio.sleep(_STILL_S - age_s)
    if not has_changed():
        transcript = await transcribe()
        is_partial = any(SEEMS_TRUNCATED in warning for warning in transcript.warnings)
        if not has_changed() and not (is_partial and age_s < _STALLED_COPY_S):
            return transcript
    raise EarfulError("it is still being written, so it was left for the next run")
