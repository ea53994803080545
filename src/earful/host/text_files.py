"""Reads the text files that users save: lists, scripts and transcripts."""

import json
import os
from pathlib import Path

from earful.errors import OptionError, quoted
from earful.request.options import MAX_TEXT_BYTES


def decoded(content: bytes, name: object) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise OptionError(
            f"{quoted(name, 200)} is not Unicode text: save it as UTF-8, or as 'CSV UTF-8'"
        ) from None


def read_script(name: str | os.PathLike[str]) -> str:
    if not (script := read_text(name)).strip():
        raise OptionError(f"the script {quoted(name, 200)} is empty", "align")
    return script


def read_text(name: str | os.PathLike[str], max_bytes: int = MAX_TEXT_BYTES) -> str:
    try:
        with Path(name).expanduser().open("rb") as file:
            content = file.read(max_bytes + 1)
    except (OSError, RuntimeError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise OptionError(f"cannot open {quoted(name, 200)}: {cause}") from None
    if len(content) > max_bytes:
        raise OptionError(f"{quoted(name, 200)} is larger than {max_bytes} bytes")
    return decoded(content, name)
