"""A transcript as plain data that JSON can hold, and back. The keys are the fields' own names."""

import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Mapping
from typing import Any

from earful.errors import OptionError, quoted
from earful.text.words import spaced
from earful.transcript import Segment, Token, Transcript

_LARGEST_NUMBER = 1e9
_TIMES = (".start", ".end", ".duration")
_WANTED = {str: "text", bool: "true or false", int: "a whole number", float: "a number"}


def to_dict(transcript: Transcript) -> dict[str, Any]:
    return {"text": transcript.text, **_plain(transcript)}


def from_dict(data: object) -> Transcript:
    """`data` may have been edited, or come from a client, so every value is checked."""
    given = {"duration": 0.0, "language": None, **_mapping(data, "transcript")}
    transcript: Transcript = read(Transcript, given, "transcript")
    segments = tuple(map(_consistent, transcript.segments))
    duration_s = transcript.duration or max((segment.end for segment in segments), default=0.0)
    return dataclasses.replace(transcript, segments=segments, duration=duration_s)


def _plain(value: Any) -> Any:
    if isinstance(value, Token):
        return {"id": value.id, "piece": list(value.piece), "logprob": value.logprob}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    return dict(value) if isinstance(value, Mapping) else value


def _consistent(segment: Segment) -> Segment:
    """Subtitles are made from the words, so words that no longer spell the text must go."""
    text, words = spaced(segment.text), list(segment.words)
    if words:
        words[0] = dataclasses.replace(words[0], text=spaced(words[0].text))
    if "".join(word.text for word in words).strip() != text.strip():
        words = []
    return dataclasses.replace(segment, text=text, words=tuple(words))


def read(kind: Any, value: Any, place: str) -> Any:
    """`kind` is a type annotation. `place` names the value in an error's message."""
    if kind in _WANTED:
        return _scalar(kind, value, place)
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else read(inner[0], value, place)
    if origin is Mapping:
        return {key: read(inner[1], item, place) for key, item in _mapping(value, place).items()}
    if origin is tuple:
        items = enumerate(_list(value, place))
        return tuple(read(inner[0], item, f"{place}[{index}]") for index, item in items)
    if kind is bytes:
        try:
            return bytes(_list(value, place))
        except (TypeError, ValueError):
            raise OptionError(f"{place} must be a list of bytes, each 0 to 255") from None
    given, (kinds, required) = _mapping(value, place), _layout(kind)
    if missing := [name for name in required if name not in given]:
        raise OptionError(f"{place} has no {missing[0]}")
    return kind(**{n: read(kinds[n], given[n], f"{place}.{n}") for n in kinds if n in given})


@functools.cache
def _layout(kind: Any) -> tuple[dict[str, Any], list[str]]:
    """The type of each field, and the names of those that have no default."""
    parameters = inspect.signature(kind).parameters.values()
    return typing.get_type_hints(kind), [p.name for p in parameters if p.default is p.empty]


def _scalar(kind: type, value: Any, place: str) -> Any:
    is_of_kind = isinstance(value, (int, float) if kind is float else kind)
    if not is_of_kind or isinstance(value, bool) != (kind is bool):
        raise OptionError(f"{place} must be {_WANTED[kind]}, not {quoted(value)}")
    if kind is str:
        return value.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
    low = 0 if place.endswith(_TIMES) else -_LARGEST_NUMBER
    if not low <= value <= _LARGEST_NUMBER:
        raise OptionError(f"{place} must be from {low:g} to {_LARGEST_NUMBER:g}")
    return kind(value)


def _mapping(value: Any, place: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise OptionError(f"{place} must be an object, not {quoted(value)}")
    return value


def _list(value: Any, place: str) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise OptionError(f"{place} must be a list, not {quoted(value)}")
    return list(value)
