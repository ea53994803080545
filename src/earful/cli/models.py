"""`earful models`: lists, downloads and removes cached models."""

import argparse
from dataclasses import dataclass

from earful.cli.flags import read_flags
from earful.errors import OptionError
from earful.request.fields import Declared, declare
from earful.request.settings import CACHE_DIR_HELP, EngineSettings, LogSettings


@dataclass(frozen=True, kw_only=True)
class _Place(Declared):
    """Where models are kept."""

    cache_dir: str | None = declare(None, CACHE_DIR_HELP)


HELP = "list, download and remove models"
OPERANDS = "[list | download MODEL... | remove MODEL...]"
FLAGS = (_Place, LogSettings)


def run(arguments: argparse.Namespace) -> int:
    action, *names = arguments.operands or ["list"]
    if action not in ("list", "download", "remove") or bool(names) == (action == "list"):
        raise OptionError(f"usage: earful models {OPERANDS}")

    from earful.engines.families import find_model
    from earful.models.store import inventory
    from earful.models.store.cache import cache_root
    from earful.models.store.locate import (
        AUTO_DETECTOR,
        SHORT_NAMES,
        blaming_model,
        is_auto,
    )

    root = cache_root(read_flags(_Place, arguments).cache_dir)
    parts_of_auto = [EngineSettings.auto_parakeet, AUTO_DETECTOR, EngineSettings.auto_fallback]
    for name in (part for each in names for part in (parts_of_auto if is_auto(each) else [each])):
        with blaming_model(name):
            if action == "download":
                print(find_model(name))
            else:
                print(f"removed {name}: {_megabytes(inventory.remove_model(name, root))} freed")
    if action == "list":
        print(f"{'MODEL':<44}{'DOWNLOADED':>12}{'CONVERTED':>12}")
        for entry in inventory.cached_models(root):
            downloaded, converted = map(_megabytes, (entry.downloaded_bytes, entry.converted_bytes))
            print(f"{entry.name:<43} {downloaded:>12}{converted:>12}")
        print(f"\nShort names: auto, {', '.join(SHORT_NAMES)}")
    return 0


def _megabytes(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:.0f} MB"
