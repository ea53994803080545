"""Makes flags and `EARFUL_*` variables out of declared fields."""

import argparse
import os
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

from earful.errors import OptionError
from earful.request.fields import Declared, Field, fields_of

D = TypeVar("D", bound=Declared)

# whisper-server's names. `duration` is no alias, since other servers' clients send such a field.
_OTHER_FLAGS = {"duration_ms": ["--duration"]}
_OTHER_VARIABLES = {"device": "WHISPER_ARG_DEVICE"}
# An empty variable counts as unset, except for these: a missing secret must not open the server.
_SECRETS = ("api_key", "admin_key")


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message} (see {self.prog} --help)")


def add_flags(parser: Parser, groups: Sequence[type[Declared]], show_rare: bool) -> None:
    parser.add_argument("--help-all", action="help", help="show the rarely needed flags too")
    taken: set[str] = set()  # of two fields with one name, the earlier group's gets the flag
    for declared in groups:
        fields = [field for field in fields_of(declared).values() if field.name not in taken]
        taken |= {field.name for field in fields}
        is_shown = show_rare or not all(field.rare for field in fields)
        section = parser.add_argument_group(
            declared.__doc__.rstrip(".") if is_shown and declared.__doc__ else None
        )
        for field in fields:
            names = [_flag(name) for name in (field.name, *field.aliases)]
            names += _OTHER_FLAGS.get(field.name, [])
            hidden = field.rare and not show_rare
            section.add_argument(
                *([field.short] if field.short else []),
                *names,
                dest=field.name,
                help=argparse.SUPPRESS if hidden else _help(field),
                **_action(field),
            )


def read_flags(
    declared: type[D], arguments: argparse.Namespace, but: str = "", **defaults: Any
) -> D:
    """A flag beats its variable, which beats the default. The field `but` keeps its default."""
    values = dict(defaults)
    for field in fields_of(declared).values():
        if field.name == but:
            continue
        given, label = getattr(arguments, field.name), _flag(field.name)
        if given is None:
            given, label = _from_environment(field)
        if given is not None and field.is_list:
            values[field.name] = tuple(field.parse(item, label) for item in given)
        elif given is not None:
            values[field.name] = field.parse(given, label)
    return declared(**values)


def _from_environment(field: Field) -> tuple[str | list[str] | None, str]:
    names = [f"EARFUL_{name.upper()}" for name in (field.name, *field.aliases)]
    for name in [*names, _OTHER_VARIABLES.get(field.name, "")]:
        value = os.environ.get(name)
        if field.name in _SECRETS and value is not None and not value.strip():
            raise OptionError(f"{name} is set but empty: give it a key, or unset it")
        # Kubernetes sets EARFUL_PORT=tcp://... for a Service named earful.
        if value and not value.startswith("tcp://"):
            return ([item.strip() for item in value.split(",")] if field.is_list else value), name
    return None, ""


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _action(field: Field) -> dict[str, Any]:
    if field.kind is bool and field.name.startswith("no_"):
        return {"action": "store_const", "const": True}
    if field.kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    metavar = "|".join(field.choices) or ("TEXT" if field.kind is str else "N")
    return {"action": "append" if field.is_list else "store", "metavar": metavar}


def _help(field: Field) -> str:
    default = "on" if field.default is True else field.default
    return field.help + (f" Default: {default}." if default else "")
