"""Turns what a user calls a model into a path on this machine."""

import contextlib
import logging
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from earful.errors import EarfulError, ModelError, quoted
from earful.models.files.safetensors_folder import read_json

log = logging.getLogger(__name__)

_SIZES = ("tiny", "base", "small", "medium")
SHORT_NAMES = {
    name: f"openai/whisper-{name}"
    for name in (
        *_SIZES, *(f"{size}.en" for size in _SIZES), "large-v2", "large-v3", "large-v3-turbo",
    )
} | {
    "large": "openai/whisper-large-v3",
    "large-v1": "openai/whisper-large",
    "turbo": "openai/whisper-large-v3-turbo",
    "parakeet": "nvidia/parakeet-tdt-0.6b-v3",
    "voxtral": "handy-computer/Voxtral-Mini-4B-Realtime-2602-gguf:Q4_K_M",
    "voxtral-3b": "handy-computer/Voxtral-Mini-3B-2507-gguf:Q4_K_M",
}  # fmt: skip
AUTO_DETECTOR = "tiny"  # `auto` stands for this, --auto-parakeet and --auto-fallback
_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(:\w[\w./-]*)?", re.ASCII)
# How conversions of OpenAI's own models are named. Any other name may be a fine-tune.
_CONVERTED_ORIGINAL = re.compile(
    r"(?:faster-|ct2-)?(distil-)?whisper-(.+?)(?:-(?:ct2|int8|float16|fp16))*", re.IGNORECASE
)
_FILE_SUFFIXES = (".bin", ".gguf", ".safetensors", ".pt")


def locate(name: str, check: Callable[[Path], object] = lambda folder: None) -> Path:
    """Downloads the model if it is named by a short name or hub id and is not cached.

    `check` sees a repository's config.json before its weights are downloaded, and may refuse it.
    """

    def check_folder(folder: Path) -> None:
        _refuse_ctranslate2(name, folder)
        check(folder)

    path = expanded(name)
    repository = None if _holds_model(path) else hub_repository(name)
    if repository is not None:
        from earful.models.store.hub import fetch_checkpoint, fetch_file

        if variant := full_name(name).partition(":")[2]:
            return fetch_file(repository, variant)
        return fetch_checkpoint(repository, check_folder)
    _refuse_ctranslate2(name, path)
    if not name.strip() or not path.exists():
        raise ModelError(
            "there is no such file or folder, and it is neither a hub id (owner/name) "
            f"nor one of auto, {', '.join(SHORT_NAMES)}"
        )
    return path.parent if path.suffix == ".safetensors" else path


def _refuse_ctranslate2(name: str, folder: Path) -> None:
    config = read_json(folder / "config.json")
    if "model_type" in config or not ("suppress_ids" in config or (folder / "model.bin").exists()):
        return
    advice = "use the model that it was converted from, which its model card should name"
    match = _CONVERTED_ORIGINAL.fullmatch(Path(name).name)
    if match and (size := match[2].lower()) in SHORT_NAMES:
        original = f"distil-whisper/distil-{size}" if match[1] else SHORT_NAMES[size]
        advice = f"use its original, {original}"
    raise ModelError(f"it is in CTranslate2's format, which is for faster-whisper: {advice}")


def is_auto(name: str) -> bool:
    return name.lower() == "auto" and not _holds_model(Path(name))


def _holds_model(path: Path) -> bool:
    return path.is_file() or (path / "config.json").is_file()


def full_name(name: str) -> str:
    return SHORT_NAMES.get(name.lower().removeprefix("whisper-"), name)


def hub_repository(name: str) -> str | None:
    match = _HUB_ID.fullmatch(full_name(name))
    if match is None or match[1].endswith(_FILE_SUFFIXES) or os.path.exists(match[0]):
        return None
    return match[1]


def public_name(name: str) -> str:
    """The id that clients see. It does not reveal the server's folders."""
    return name if hub_repository(name) else expanded(name).absolute().name


def expanded(name: str) -> Path:
    """`~user` stays as it is if there is no such user. `Path.expanduser` would raise."""
    try:
        return Path(name).expanduser()
    except (RuntimeError, ValueError):
        return Path(name)


@contextlib.contextmanager
def blaming_model(name: str, but: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Turns any error from a foreign or damaged file into one line that names the model."""
    try:
        yield
    except but:
        raise
    except Exception as error:
        log.debug("loading %s failed", quoted(name), exc_info=True)
        explained = isinstance(error, EarfulError | OSError)
        cause = str(error) if explained else f"it cannot be read ({type(error).__name__}: {error})"
        first_line = cause.strip().partition("\n")[0][
            : 2000 if isinstance(error, EarfulError) else 400
        ]
        raise ModelError(f"cannot use model {quoted(name, 200)}: {first_line}", "model") from None
