"""Makes flags and `EARFUL_*` variables out of declared fields."""

import argparse
import logging
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, TypeVar

from earful.errors import OptionError, quoted
from earful.request.fields import SWITCH_WORDS, Declared, Field, did_you_mean, fields_of

log = logging.getLogger(__name__)

D = TypeVar("D", bound=Declared)

# whisper-server's names. `duration` is no alias, since other servers' clients send such a field.
_OTHER_FLAGS = {"duration_ms": ["--duration"]}
_OTHER_VARIABLES = {"device": "WHISPER_ARG_DEVICE"}
# An empty variable counts as unset, except for these: a missing secret must not open the server.
_SECRETS = ("api_key", "admin_key", "webhook_secret")
# What Kubernetes sets for a Service whose name starts with earful.
_SERVICE_VARIABLE = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_\d")
_SERVICE_ADDRESS = "tcp://"
# EARFUL_SPEAKERS is a switch to `serve` and a method to `transcribe`, and each reads the other's.
_SPEAKERS_AS_SWITCH = {"auto": "true", "voices": "true", "channels": "false"}
_SPEAKERS_AS_METHOD = {word: "auto" if is_on else None for word, is_on in SWITCH_WORDS.items()}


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
            names = [*map(_flag, field.spellings), *_OTHER_FLAGS.get(field.name, [])]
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
            items = ",".join(given).split(",") if field.choices else given
            values[field.name] = tuple(field.parse(item, label) for item in items)
        elif given is not None:
            values[field.name] = field.parse(given, label)
    return declared(**values)


def nearest_flag(word: str, groups: Iterable[type[Declared]]) -> str:
    fields = [field for group in groups for field in fields_of(group).values()]
    flags = {name: _flag(name) for field in fields for name in field.spellings}
    flags |= {f"no_{f.name}": _flag(f"no_{f.name}") for f in fields if f.default is True}
    return did_you_mean(word.lstrip("-").partition("=")[0], flags)


def check_variables(groups: Iterable[type[Declared]]) -> None:
    """Other programs may have variables with our prefix, so only near misses are named."""
    fields = [field for group in groups for field in fields_of(group).values()]
    known = {name: _variable(name) for field in fields for name in field.spellings}
    for name, value in os.environ.items():
        is_foreign = _SERVICE_VARIABLE.search(name) or value.startswith(_SERVICE_ADDRESS)
        if not name.upper().startswith(_variable("")) or name in known.values() or is_foreign:
            continue
        if hint := did_you_mean(name.partition("_")[2], known):
            if any(_variable(secret) in hint for secret in _SECRETS):
                raise OptionError(f"there is no variable {quoted(name)}{hint}")
            log.warning("the variable %s is unknown and was ignored%s", quoted(name), hint)


def _from_environment(field: Field) -> tuple[str | list[str] | None, str]:
    for name in [*map(_variable, field.spellings), _OTHER_VARIABLES.get(field.name, "")]:
        value = os.environ.get(name)
        if field.name in _SECRETS and value is not None and not value.strip():
            raise OptionError(f"{name} is set but empty: give it a key, or unset it")
        if value and field.name == "speakers":
            meanings = _SPEAKERS_AS_SWITCH if field.kind is bool else _SPEAKERS_AS_METHOD
            value = meanings.get(value.strip().lower(), value)
        if value and not value.startswith(_SERVICE_ADDRESS):
            return ([item.strip() for item in value.split(",")] if field.is_list else value), name
    return None, ""


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _variable(name: str) -> str:
    return f"EARFUL_{name.upper()}"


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
