"""Reads a JSON body that carries its audio as base64, and bounds the cost of clients' JSON."""

import base64
import binascii
import json
import re
from typing import Any, BinaryIO

from earful.errors import OptionError, TooLargeError
from earful.server.body.form import Form

_BLOCK_CHARACTERS = 1 << 20  # short, since the GIL is held while a block is decoded
_LAYOUT = b" \t\r\n="
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_MAX_VALUES = 100_000


def check_json_cost(text: str) -> None:
    """Call this before parsing a client's JSON: three bytes, `{},`, become an object of 70."""
    if sum(map(text.count, "{[,")) > _MAX_VALUES:
        raise TooLargeError(f"the JSON has more than {_MAX_VALUES} commas and opening brackets")


def starts_an_object(head: bytes) -> bool:
    return bool(re.match(r'\s*\{\s*"', head.decode(json.detect_encoding(head), "replace")))


def json_object(body: BinaryIO) -> dict[str, Any]:
    try:
        # Not strict: shell scripts paste in base64 with its raw line breaks.
        fields = json.loads(_text_of(body), strict=False)
    except (ValueError, RecursionError) as error:
        raise OptionError(f"the body is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise OptionError("the JSON body must be an object")
    return fields


def read_json_body(body: BinaryIO, form: Form, audio_spool: BinaryIO) -> None:
    fields = json_object(body)
    nested = fields.pop("input_audio", None)
    carriers = {
        "audio_base64": fields.pop("audio_base64", None),
        "file": fields.pop("file", None),
        "input_audio.data": nested.get("data") if isinstance(nested, dict) else nested,
    }
    if isinstance(fields.get("metadata"), dict):  # flattened, its values would lose their types
        fields["metadata"] = json.dumps(fields["metadata"])
    for name, value in fields.items():
        form.add_json(name, value)
    if name := next((name for name, encoded in carriers.items() if encoded), ""):
        _decode_base64(carriers[name], name, audio_spool)
        form.file = audio_spool


def _text_of(body: BinaryIO) -> str:
    body.seek(0)
    content = body.read()
    text = content.decode(json.detect_encoding(content), "surrogatepass")
    check_json_cost(text)
    return text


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
