"""Declares a setting once. Flags, variables, form fields and API docs are derived from that.

pydantic would double the time that a command takes to start, and most of this file would stay: it
reads numbers and sizes as people type them, and words the errors.
"""

import dataclasses
import difflib
import functools
import math
import re
import types
import typing
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

from earful.errors import OptionError, quoted

T = TypeVar("T")

SWITCH_WORDS = dict.fromkeys(("true", "1", "yes", "y", "on"), True)
SWITCH_WORDS |= dict.fromkeys(("false", "0", "no", "n", "off"), False)
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+[a-z ]*")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}(?!\d)")
_LONGEST_NAME = 60
_LEAST_LIKENESS = 0.75  # that of "prot" and "port"
_SIZE = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([kmgt])(ib|b|i)?")


@dataclass(frozen=True)
class Field:
    name: str
    default: Any
    help: str
    kind: type  # for a list, the type of one item
    is_list: bool
    takes_number: bool  # declared as `str | int`: it holds either a word or a whole number
    choices: tuple[str, ...]
    low: float | None
    high: float | None
    aliases: tuple[str, ...]  # its names in other servers' requests and flags
    short: str | None
    rare: bool  # left out of the main --help
    is_size: bool  # in bytes; takes units, as in 500MiB

    @property
    def spellings(self) -> tuple[str, ...]:
        return self.name, *self.aliases

    def parse(self, value: object, label: str | None = None) -> Any:
        """Turns one typed or JSON value into this field's type. `label` is the name it came by."""
        label = label or self.name
        if isinstance(value, dict | list | tuple):
            raise OptionError(f"{label} must be a single value", label)
        text = str(value)
        if self.kind is str and not (self.takes_number and _NUMBER.fullmatch(text.strip())):
            spellings = {choice.lower(): choice for choice in self.choices}
            return self.check(spellings.get(text.strip().lower(), text), label)
        text = text.strip().lower()
        if self.kind is bool:
            if text not in SWITCH_WORDS:
                raise OptionError(f"{label} must be true or false, not {quoted(value)}", label)
            return SWITCH_WORDS[text]
        if _MAYBE_THOUSANDS.match(text):
            raise OptionError(
                f"{label} is {quoted(value)}, whose comma could mark thousands or decimals: "
                "leave it out, or write a point",
                label,
            )
        if _DECIMAL_COMMA.fullmatch(text):
            text = text.replace(",", ".")
        digits, unit = text, 1
        if self.is_size and (match := _SIZE.fullmatch(text)):
            digits, unit = (
                match[1],
                (1024 if match[3] != "b" else 1000) ** ("kmgt".index(match[2]) + 1),
            )
        try:
            number = float(digits) * unit
        except ValueError:
            raise OptionError(f"{label} must be a number, not {quoted(value)}", label) from None
        is_whole = self.kind is not float and (number.is_integer() or unit > 1)
        return self.check(int(number) if is_whole else number, label)

    def check(self, value: Any, label: str) -> Any:
        kind = int if self.takes_number and not isinstance(value, str) else self.kind
        if not isinstance(value, (int, float) if kind is float else kind):
            wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
            raise OptionError(f"{label} must be {wanted[kind]}, not {quoted(value)}", label)
        if self.choices and value not in self.choices:
            listed = ", ".join(self.choices)
            raise OptionError(f"{label} must be one of {listed}, not {quoted(value)}", label)
        if isinstance(value, int | float) and not self._in_range(value):
            raise OptionError(f"{label} must be {self._range_words()}, not {value}", label)
        return value

    def _in_range(self, number: float) -> bool:
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        return math.isfinite(number) and low <= number <= high

    def _range_words(self) -> str:
        if self.low is None:
            return "finite"
        return f"at least {self.low}" if self.high is None else f"from {self.low} to {self.high}"


def declare(
    default: T,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    aliases: tuple[str, ...] = (),
    short: str | None = None,
    rare: bool = False,
    is_size: bool = False,
) -> T:
    details = {"help": help, "low": low, "high": high, "aliases": aliases, "short": short}
    return dataclasses.field(default=default, metadata=details | {"rare": rare, "is_size": is_size})


def declared_as(declared: type["Declared"], name: str) -> Any:
    """For a field that another group declares."""
    (field,) = (each for each in dataclasses.fields(declared) if each.name == name)
    return dataclasses.field(default=field.default, metadata=field.metadata)


def fields_of(declared: type["Declared"]) -> dict[str, Field]:
    return _read_fields(typing.cast(type, declared))


@functools.cache
def _read_fields(declared: type) -> dict[str, Field]:
    hints = typing.get_type_hints(declared)
    found = {}
    for field in dataclasses.fields(declared):
        hint = hints[field.name]
        is_list = typing.get_origin(hint) in (tuple, Sequence, Collection)
        takes_number = {str, int} <= set(typing.get_args(hint))
        if is_list or typing.get_origin(hint) in (types.UnionType, typing.Union):
            hint = typing.get_args(hint)[0]
        choices = typing.get_args(hint) if typing.get_origin(hint) is Literal else ()
        kind = str if choices else hint
        found[field.name] = Field(
            field.name, field.default, kind=kind, is_list=is_list, takes_number=takes_number,
            choices=choices, **field.metadata,
        )  # fmt: skip
    return found


def did_you_mean(name: str, meanings: Mapping[str, str]) -> str:
    """The end of a message about an unknown name. `meanings` gives the name for each spelling."""
    folded = name[:_LONGEST_NAME].lower().replace("-", "_")
    nearest = difflib.get_close_matches(folded, meanings, cutoff=_LEAST_LIKENESS)
    nearest.sort(key=lambda each: sorted(each) != sorted(folded))  # swapped letters come first
    return f"; did you mean '{meanings[nearest[0]]}'?" if nearest else ""


@dataclass(frozen=True, kw_only=True)
class Declared:
    """A frozen group of declared fields that checks its values when it is made."""

    def __new__(cls, *_: object, **given: object) -> Self:
        """Python's own error for a misspelt name would be a TypeError, and give no help."""
        fields = fields_of(cls)
        for name in given:
            if name not in fields:
                meanings = {each: f.name for f in fields.values() for each in f.spellings}
                hint = did_you_mean(name, meanings)
                raise OptionError(f"there is no option {quoted(name)}{hint}", name)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for field in fields_of(type(self)).values():
            value = getattr(self, field.name)
            if field.is_list:
                items = (value,) if isinstance(value, str) else tuple(value)
                self._settle(field.name, tuple(field.check(item, field.name) for item in items))
            elif value is not None or field.default is not None:
                field.check(value, field.name)

    def _settle(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)
