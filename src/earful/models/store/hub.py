"""Downloads models from the Hugging Face hub. A model already cached needs no network."""

import contextlib
import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import huggingface_hub
import psutil
from huggingface_hub import constants
from huggingface_hub.errors import CacheNotFound, HFValidationError, LocalEntryNotFoundError

from earful.errors import ModelError
from earful.host.files import cleaning_up
from earful.models.files.safetensors_folder import SHARD_INDEX, read_json, weight_files

log = logging.getLogger(__name__)

_SPEECH_FAMILIES = re.compile("whisper|voxtral|parakeet|canary|moonshine", re.IGNORECASE)
# Only these files and the safetensors weights are downloaded. A repository often holds the same
# weights again in the formats of other frameworks.
_CHECKPOINT_FILES = (
    "config.json", "generation_config.json", "tokenizer.json", "vocab.json", "added_tokens.json",
    "tekken.json", SHARD_INDEX,
)  # fmt: skip


def fetch_checkpoint(repository: str) -> Path:
    folder = _cached_snapshot(repository)
    if folder is None or not _is_complete(folder):
        log.info("downloading %s", repository)
        folder = _download(repository, list(_CHECKPOINT_FILES))
        if not (folder / "config.json").is_file():
            raise ModelError(
                f"it has no config.json; name one of its files, as {repository}:Q4_K_M"
            )
        _download(repository, [path.name for path in weight_files(folder)])
    return folder


def fetch_file(repository: str, variant: str) -> Path:
    """Fetches one file. `variant` is its whole name, or the end of its stem, such as Q4_K_M."""
    spellings = {variant, variant.upper(), variant.lower()}
    endings = [
        spelling + suffix
        for spelling in spellings
        for suffix in (("",) if variant.endswith((".gguf", ".bin")) else (".gguf", ".bin"))
    ]
    patterns = [start + ending for ending in endings for start in ("", "*[-_./]")]

    def matching(folders: Iterable[Path]) -> list[Path]:
        files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        found = [path for path in files if any(fnmatchcase(path.name, p) for p in patterns)]
        return sorted(found, key=lambda path: (len(path.name), -path.stat().st_mtime))

    snapshots = Path(
        constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots"
    )
    if not (found := matching(snapshots.glob("*"))):
        log.info("downloading %s:%s", repository, variant)
        found = matching([_download(repository, patterns)])
    if not found:
        raise ModelError(f"that repository has no GGUF or ggml file whose name ends in {variant}")
    return found[0]


def cached_file(repository: str, name: str) -> Path | None:
    path = huggingface_hub.try_to_load_from_cache(repository, name)
    return Path(path) if isinstance(path, str) else None


def download_file(repository: str, name: str) -> Path:
    log.info("downloading %s/%s", repository, name)
    with _downloading("downloading it failed"):
        return Path(huggingface_hub.hf_hub_download(repository, name))


def cached_speech_repositories() -> Iterator[tuple[str, Path, int]]:
    """The id, folder and size in bytes of each speech model in the hub's cache.

    Other programs share that cache, so models that Earful cannot read are left out.
    """
    with contextlib.suppress(CacheNotFound):
        for repository in huggingface_hub.scan_cache_dir().repos:
            names = [repository.repo_id]
            for revision in repository.revisions:
                with contextlib.suppress(ModelError):
                    names.append(
                        str(read_json(revision.snapshot_path / "config.json").get("model_type"))
                    )
            files = {file.file_name for revision in repository.revisions for file in revision.files}
            is_readable = any(
                name.endswith((".safetensors", ".gguf", "config.json")) or name.startswith("ggml-")
                for name in files
            )
            if (
                is_readable
                and "model.bin" not in files
                and _SPEECH_FAMILIES.search(" ".join(names))
            ):
                yield repository.repo_id, repository.repo_path, repository.size_on_disk


def remove_repository(repository: str) -> None:
    cache = huggingface_hub.scan_cache_dir()
    own = frozenset(repo for repo in cache.repos if repo.repo_id == repository)
    commits = [revision.commit_hash for repo in own for revision in repo.revisions]
    # The hub client deletes a commit from the first repository in which it finds it, and a mirror
    # has the same commits as its original. So the client is shown only this repository.
    replace(cache, repos=own).delete_revisions(*commits).execute()


def _is_complete(folder: Path) -> bool:
    """The weights are downloaded last. If they are there, so are the tokenizer's files."""
    return all(path.is_file() for path in [folder / "config.json", *weight_files(folder)])


def _cached_snapshot(repository: str) -> Path | None:
    try:
        config = huggingface_hub.try_to_load_from_cache(repository, "config.json")
    except (HFValidationError, LocalEntryNotFoundError):
        return None
    return Path(config).parent if isinstance(config, str) else None


def _download(repository: str, patterns: list[str]) -> Path:
    with _downloading("it is no local path, and downloading it failed"):
        return Path(huggingface_hub.snapshot_download(repository, allow_patterns=patterns))


@contextlib.contextmanager
def _downloading(failure: str) -> Iterator[None]:
    try:
        with cleaning_up(_remove_own_partial_downloads):
            yield
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(f"{failure}: {cause}") from None


def _remove_own_partial_downloads() -> None:
    """The hub client never resumes a partial download, so one left behind only wastes space."""
    for opened in psutil.Process().open_files():
        if opened.path.endswith(".incomplete"):
            Path(opened.path).unlink(missing_ok=True)
