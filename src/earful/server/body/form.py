"""A request's fields and audio, whichever way they were sent."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath
from typing import Any, BinaryIO, Literal, TypeVar

from earful.errors import OptionError, TooLargeError, quoted
from earful.request.fields import Declared, declare, did_you_mean, fields_of
from earful.request.options import MAX_REFERENCE_CHARACTERS, MAX_TEXT_BYTES, Options
from earful.request.settings import ServerSettings
from earful.speakers import references

D = TypeVar("D", bound=Declared)

_MAX_FIELDS = 1000
_MAX_NAME_CHARACTERS = 1024
_MAX_RECORDING_CHARACTERS = 255
_MAX_NESTING = 3
_MEANINGFUL_WHEN_EMPTY = ("language", "prompt")
# What scripts send for a value that they do not have.
_UNSET = ("null", "none", "undefined")
_MAX_UNKNOWN_NAMED = 5  # warnings also go in a header, which must stay short


@dataclass(frozen=True, kw_only=True)
class Task(Declared):
    task: Literal["transcribe", "translate"] | None = declare(
        None, "Other servers' way to set the field translate."
    )


@dataclass(frozen=True, kw_only=True)
class Link(Declared):
    url: str | None = declare(
        None, "Fetch the audio from here, if --allow-url lets the server.", aliases=("file_url",)
    )


@dataclass
class Form:
    settings: ServerSettings
    file: BinaryIO | None = None
    file_name: str = ""
    values: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)  # about fields that have no effect
    _count: int = 0
    _meanings: dict[str, str] = field(default_factory=dict)  # of the names that the route has read

    @staticmethod
    def of_query(items: Iterable[tuple[str, str]], settings: ServerSettings) -> "Form":
        form = Form(settings)
        for name, value in items:
            form.add(name, value)
        return form

    @property
    def recording(self) -> str:
        """The file's name without its extension, or its folder on any system."""
        return PureWindowsPath(self.file_name).stem[:_MAX_RECORDING_CHARACTERS] or "audio"

    def add(self, name: str, value: str) -> None:
        """`name[]` and `name[0]` are the list `name`."""
        self._count_field()
        _check_name(name)
        self.check_size(name, len(value.encode()))
        stem, bracket, index = name.rpartition("[")
        is_item = bracket and (index == "]" or index[:-1].isdigit())
        self.values.setdefault(stem if is_item else name, []).append(value)

    def add_json(self, name: str, value: Any, depth: int = 0) -> None:
        """Flattens a value as OpenAI's SDKs do for a multipart body."""
        _check_name(name)  # each nested field gets a copy of it
        if depth > _MAX_NESTING:
            raise OptionError(f"field {quoted(name)} is nested too deeply")
        if isinstance(value, dict):
            for key, item in value.items():
                self.add_json(f"{name}[{key}]", item, depth + 1)
        elif value == []:  # it clears the server's default, or a live session's list
            self._count_field()
            self.values.setdefault(name, [])
        elif isinstance(value, list):
            for item in value:
                self.add_json(name, item, depth + 1)
        elif value is not None:
            self.check_size(name, len(text := str(value)))
            self.add(name, text.encode(errors="replace").decode())

    def check_size(self, name: str, size_bytes: int) -> None:
        if is_reference(name):
            earlier_bytes = sum(map(len, self.values.get(name.partition("[")[0], ())))
            if earlier_bytes + size_bytes > MAX_REFERENCE_CHARACTERS:
                raise TooLargeError(
                    f"{references.FIELD} are larger than {MAX_REFERENCE_CHARACTERS} bytes in all; "
                    "2 to 10 s of each voice is enough",
                    references.FIELD,
                )
        elif name == "align":
            if size_bytes > MAX_TEXT_BYTES or name in self.values:
                raise TooLargeError(f"align takes one script of up to {MAX_TEXT_BYTES} bytes", name)
        elif size_bytes > self.settings.max_field:
            raise TooLargeError(
                f"field {quoted(name)} is larger than {self.settings.max_field} bytes "
                "(--max-field); audio belongs in the field 'file'"
            )

    def text(self, name: str) -> str | None:
        self.accept(name)
        return (self.values.get(name) or [""])[-1].strip() or None

    def accept(self, name: str) -> None:
        """The route knows this field, so it gets no warning."""
        self._meanings[name] = name

    def all_warnings(self) -> tuple[str, ...]:
        """Call this once the route has read all the fields that it knows."""
        return (*self.warnings, *unknown_field_warnings(self.values, self._meanings))

    def over(self, defaults: D) -> D:
        return replace(defaults, **self.given(type(defaults)))

    def options_over(self, defaults: Options, **implied: Any) -> Options:
        """`implied` holds what the route or its other fields mean for the options."""
        given = self.given(Options)
        if task := self.over(Task()).task:
            given["translate"] = task == "translate" or given.get("translate", False)
        given |= implied
        if "language" in given or "languages" in given:  # either field overrides both defaults
            given = {"language": None, "languages": ()} | given
        return replace(defaults, **given)

    def given(self, declared: type[Declared]) -> dict[str, Any]:
        """The declared fields that this request sets."""
        found: dict[str, Any] = {}
        for each in fields_of(declared).values():
            for label in (*each.aliases, each.name):
                self._meanings[label] = each.name
                texts = self.values.get(label, [])
                if each.name != "prompt" and not each.is_list:
                    texts = [text for text in texts if text.strip().lower() not in _UNSET]
                if each.name not in _MEANINGFUL_WHEN_EMPTY:
                    texts = [text for text in texts if text.strip()]
                parsed = tuple(each.parse(text, label) for text in texts)
                if each.is_list and (parsed or self.values.get(label) == []):
                    found[each.name] = found.get(each.name, ()) + parsed
                elif parsed:
                    found[each.name] = parsed[-1]
        return found

    def _count_field(self) -> None:
        self._count += 1
        if self._count > _MAX_FIELDS:
            raise TooLargeError(f"the request has more than {_MAX_FIELDS} fields")


def unknown_field_warnings(names: Iterable[str], meanings: Mapping[str, str]) -> tuple[str, ...]:
    """`meanings` gives the field for each known spelling."""
    unknown = [name for name in names if name not in meanings]
    warnings = [
        f"field {quoted(name)} is unknown and was ignored{did_you_mean(name, meanings)}"
        for name in unknown[:_MAX_UNKNOWN_NAMED]
    ]
    if len(unknown) > len(warnings):
        warnings.append(f"{len(unknown) - len(warnings)} more unknown fields were ignored")
    return tuple(warnings)


def is_reference(name: str) -> bool:
    """Whether the field carries a known speaker's voice, and so is larger than a text field."""
    return re.fullmatch(rf"{references.FIELD}(\[\d*\])?|speaker_references", name) is not None


def _check_name(name: str) -> None:
    if len(name) > _MAX_NAME_CHARACTERS:
        raise TooLargeError(
            f"the name of field {quoted(name)} is longer than {_MAX_NAME_CHARACTERS} characters"
        )
