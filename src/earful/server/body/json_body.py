"""Reads a JSON body that carries its audio as base64."""

import base64
import binascii
import json
import re
import threading
from typing import Any, BinaryIO

from earful.errors import OptionError
from earful.server.body.form import Form

_BLOCK_CHARACTERS = 1 << 20  # decoding holds the GIL
_LAYOUT = b" \t\r\n="
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
# A body takes several times its size while it is parsed.
_one_at_a_time = threading.Lock()


def starts_an_object(head: bytes) -> bool:
    return bool(re.match(r'\s*\{\s*"', head.decode(json.detect_encoding(head), "replace")))


def read_json_body(body: BinaryIO, form: Form, audio_spool: BinaryIO) -> None:
    with _one_at_a_time:
        body.seek(0)
        try:
            # Not strict: shell scripts paste in base64 with its raw line breaks.
            fields = json.loads(body.read(), strict=False)
        except (ValueError, RecursionError) as error:
            raise OptionError(f"the body is not valid JSON: {error}") from None
        if not isinstance(fields, dict):
            raise OptionError("the JSON body must be an object")
        nested = fields.pop("input_audio", None)
        carriers = {
            "audio_base64": fields.pop("audio_base64", None),
            "file": fields.pop("file", None),
            "input_audio.data": nested.get("data") if isinstance(nested, dict) else nested,
        }
        for name, value in fields.items():
            form.add_json(name, value)
        if name := next((name for name, encoded in carriers.items() if encoded), ""):
            _decode_base64(carriers[name], name, audio_spool)
            form.file = audio_spool


def _decode_base64(encoded: Any, name: str, target: BinaryIO) -> None:
    if not isinstance(encoded, str):
        raise OptionError(f"{name} must be a string of base64", name)
    first = encoded.find(",") + 1 if encoded.startswith("data:") else 0
    pending = b""
    try:
        for start in range(first, len(encoded), _BLOCK_CHARACTERS):
            block = encoded[start : start + _BLOCK_CHARACTERS].encode("ascii")
            pending += block.translate(_FROM_URL_SAFE, _LAYOUT)
            whole = len(pending) // 4 * 4
            target.write(base64.b64decode(pending[:whole], validate=True))
            pending = pending[whole:]
        target.write(base64.b64decode(pending + b"=" * (-len(pending) % 4), validate=True))
    except (binascii.Error, UnicodeEncodeError):
        raise OptionError(f"{name} is not valid base64", name) from None
