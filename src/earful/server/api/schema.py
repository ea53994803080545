"""OpenAPI descriptions of the bodies that we parse ourselves, made from the declared fields."""

from typing import Any

from earful.request.fields import Declared, Field, fields_of
from earful.request.options import Options
from earful.server.body.form import Link, Task

Schema = dict[str, Any]

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_FILE = {"type": "string", "format": "binary", "description": "Audio or video in any format."}
_BASE64 = {"type": "string", "description": "The file as base64, or as a data URL."}
_FAILURES = {
    "400": "A field or the audio is bad; the message names the cause.",
    "401": "The key is missing or wrong.",
    "403": "The caller or its origin may not use this route.",
    "404": "Several models are loaded, and none has this name.",
    "408": "The upload stalled, or was too slow.",
    "413": "The input is past a limit, which the message names.",
    "429": "The queue, or this client's share of uploads, is full; see Retry-After.",
    "503": "The model is loading or has failed, or the server is stopping; see Retry-After.",
    "504": "The request took longer than --request-timeout.",
    "507": "The server's disk is full.",
}


def audio_operation(*declared: type[Declared], file: str = "file") -> Schema:
    declared += (Link, Task) if Options in declared else (Link,)
    return _operation(
        {
            "multipart/form-data": _body(declared, file, _FILE),
            "application/json": _body(declared, "audio_base64", _BASE64),
        }
    )


def raw_audio_operation(*declared: type[Declared]) -> Schema:
    link = {"schema": {"type": "object", "properties": _properties((Link,))}}
    content = {"application/octet-stream": {"schema": _FILE}, "application/json": link}
    return _operation(content) | query_operation(*declared)


def form_operation(declared: type[Declared]) -> Schema:
    body = {"schema": {"type": "object", "properties": _properties((declared,))}}
    return _operation({"multipart/form-data": body, "application/json": body})


def query_operation(*declared: type[Declared]) -> Schema:
    properties = _properties(declared).items()
    return {"parameters": [{"name": n, "in": "query", "schema": own} for n, own in properties]}


def _operation(content: Schema) -> Schema:
    responses = {status: {"description": meaning} for status, meaning in _FAILURES.items()}
    return {"requestBody": {"required": True, "content": content}, "responses": responses}


def _body(declared: tuple[type[Declared], ...], audio_name: str, audio: Schema) -> Schema:
    properties = {audio_name: audio} | _properties(declared)
    return {"schema": {"type": "object", "properties": properties}}


def _properties(declared: tuple[type[Declared], ...]) -> Schema:
    return {name: _property(f) for group in declared for name, f in fields_of(group).items()}


def _property(field: Field) -> Schema:
    limits = {"enum": list(field.choices) or None, "minimum": field.low, "maximum": field.high}
    item: Schema = {"type": _JSON_TYPES[field.kind]}
    item |= {key: value for key, value in limits.items() if value is not None}
    described = {"type": "array", "items": item} if field.is_list else item
    if field.default not in (None, (), ""):
        described["default"] = field.default
    return described | {"description": field.help}
