"""Downloads models from the Hugging Face hub. A model already cached needs no network."""

import contextlib
import glob
import logging
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import huggingface_hub
import psutil
from huggingface_hub import constants
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    CacheNotFound,
    HFValidationError,
    LocalEntryNotFoundError,
)

from earful.errors import ModelError, quoted
from earful.host.files import cleaning_up
from earful.models.files.safetensors_folder import SHARD_INDEX, read_json, weight_files
from earful.models.store.hub_errors import cause_of

log = logging.getLogger(__name__)

_SPEECH_FAMILIES = re.compile("whisper|voxtral|parakeet|canary|moonshine", re.IGNORECASE)
# Only these files and the safetensors weights are downloaded. A repository often holds the same
# weights again in the formats of other frameworks.
_SMALL_FILES = (
    "config.json", "generation_config.json", "tokenizer.json", "vocab.json", "added_tokens.json",
    "tekken.json", SHARD_INDEX,
)  # fmt: skip
_TOKENIZERS = (("tokenizer.json",), ("tekken.json",), ("vocab.json", "added_tokens.json"))
_MODEL_FILE = re.compile(r".*\.gguf|(.*/)?[^/]*ggml[^/]*\.bin", re.IGNORECASE)
_MAX_LISTED_FILES = 16
_LISTING_TIMEOUT_S = 60


def fetch_checkpoint(repository: str, check: Callable[[Path], object]) -> Path:
    """`check` sees the folder before its weights are downloaded, and may refuse it."""
    if cached := cached_file(repository, "config.json"):
        check(cached.parent)
        if _is_complete(cached.parent):
            return cached.parent
    try:
        names = _listed_files(repository)
    except ModelError as error:
        raise ModelError(f"its cached copy is incomplete: {error}") if cached else error from None
    if "config.json" not in names:
        raise ModelError(f"it has no config.json{_choice(repository, _model_files(names))}")
    with _explaining_failures():
        folder = Path(huggingface_hub.hf_hub_download(repository, "config.json")).parent
    check(folder)
    commit = folder.name  # every file must come from the same one, even if the branch moves on
    weights = [path.name for path in weight_files(_download(repository, _SMALL_FILES, commit))]
    if missing := [name for name in weights if name not in names]:
        raise ModelError(
            f"it has no {missing[0]}, and pickled weights (.bin, .pt) are never loaded"
            + _choice(repository, _model_files(names))
        )
    _announce(repository, weights)
    return _download(repository, weights, commit)


def fetch_file(repository: str, variant: str) -> Path:
    """Fetches one file. `variant` is its whole name, or the end of its stem, such as Q4_K_M."""
    snapshots = Path(
        constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots"
    )
    files = [(path, folder) for folder in snapshots.glob("*") for path in folder.rglob("*")]
    files = sorted((f for f in files if f[0].is_file()), key=lambda f: f[0].stat().st_mtime)
    cached = {path.relative_to(folder).as_posix(): path for path, folder in files}
    if _matching(cached, variant):
        names = {*cached, *_cached_listing(repository)}
        if (name := _only_match(repository, names, variant)) in cached:
            return cached[name]
    name = _only_match(repository, _listed_files(repository), variant)
    _announce(repository, [name])
    return _download(repository, [name]) / name


def _matching(names: Iterable[str], variant: str) -> list[str]:
    suffix = "" if variant.lower().endswith((".gguf", ".bin")) else r"\.(gguf|bin)"
    ending = re.compile(rf"(^|[-_./]){re.escape(variant)}{suffix}$", re.IGNORECASE)
    found = sorted(filter(ending.search, names))
    return [name for name in found if variant in (name, name.rpartition(".")[0])] or found


def _only_match(repository: str, names: Collection[str], variant: str) -> str:
    found = _matching(names, variant)
    if len(found) > 1:
        raise ModelError(f"{len(found)} files match {variant}{_choice(repository, found)}")
    if not found:
        raise ModelError(
            f"that repository has no GGUF or ggml file whose name ends in {variant}"
            + _choice(repository, _model_files(names))
        )
    return found[0]


def _model_files(names: Iterable[str]) -> list[str]:
    return sorted(filter(_MODEL_FILE.fullmatch, names))


def _choice(repository: str, names: Sequence[str]) -> str:
    """The end of a message that lists the files to choose from, if there are any."""
    listed = ", ".join(quoted(name, 100)[1:-1] for name in names[:_MAX_LISTED_FILES])
    more = f" and {len(names) - _MAX_LISTED_FILES} more" if len(names) > _MAX_LISTED_FILES else ""
    return f"; name one as {repository}:FILE, of {listed}{more}" if names else ""


def cached_file(repository: str, name: str) -> Path | None:
    try:
        path = huggingface_hub.try_to_load_from_cache(repository, name)
    except (HFValidationError, LocalEntryNotFoundError):
        return None
    return Path(path) if isinstance(path, str) else None


def download_file(repository: str, name: str) -> Path:
    _announce(repository, [name])
    with _explaining_failures():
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
    """Another program may have downloaded the weights alone."""
    has_tokenizer = any(all((folder / name).is_file() for name in own) for own in _TOKENIZERS)
    return has_tokenizer and all(path.is_file() for path in weight_files(folder))


def _listed_files(repository: str) -> list[str]:
    """This comes before any download, which would hide the hub's refusal behind a cached folder."""
    with _explaining_failures():
        listed = huggingface_hub.model_info(repository, timeout=_LISTING_TIMEOUT_S).siblings
    return [file.rfilename for file in listed or ()]


def _announce(repository: str, names: Sequence[str]) -> None:
    """As a warning, so that it shows in a quiet command and in a Python program too."""
    with _explaining_failures():
        urls = (huggingface_hub.hf_hub_url(repository, name) for name in names)
        size_bytes = sum(huggingface_hub.get_hf_file_metadata(url).size or 0 for url in urls)
    log.warning(
        "downloading %s, %.0f MB, to %s", repository, size_bytes / 1e6, constants.HF_HUB_CACHE
    )


def _cached_listing(repository: str) -> list[str]:
    try:
        return [file.path for file in huggingface_hub.get_cached_repo_tree(repository)]
    except CachedRepoTreeNotFoundError:
        return []


def _download(repository: str, names: Sequence[str], commit: str | None = None) -> Path:
    patterns = [glob.escape(name) for name in names]
    with _explaining_failures():
        return Path(
            huggingface_hub.snapshot_download(repository, revision=commit, allow_patterns=patterns)
        )


@contextlib.contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        with cleaning_up(_remove_own_partial_downloads):
            yield
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise ModelError(cause_of(error)) from None


def _remove_own_partial_downloads() -> None:
    """The hub client never resumes a partial download, so one left behind only wastes space."""
    for opened in psutil.Process().open_files():
        if opened.path.endswith(".incomplete"):
            Path(opened.path).unlink(missing_ok=True)
