"""Keeps what is built from a model file, so that it is built once."""

import hashlib
import json
import logging
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs
from filelock import FileLock

from earful.host.files import remove, staged

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"
_BLOCK_BYTES = 1 << 20


def cache_root(chosen: str | None) -> Path:
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("earful")


def built_once(
    root: Path,
    kind: str,
    version: int | str,
    sources: Sequence[Path],
    build: Callable[[Path], None],
) -> Path:
    """Returns a cached folder that `build` has filled from `sources`.

    It is built again if a source or `version` has changed, or if a file in it is damaged.
    """
    origin = str(sources[0].absolute())
    digest = hashlib.sha256(origin.encode(errors="replace")).hexdigest()[:16]
    folder = root / f"{kind}-{digest}"
    stamps = [[path.name, path.stat().st_size, path.stat().st_mtime_ns] for path in sources]
    recipe: dict[str, object] = {"version": version, "origin": origin, "sources": stamps}
    if _is_sound(folder, recipe):
        return folder
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / "build.lock"):
        if _is_sound(folder, recipe):  # another process built it while we waited for the lock
            return folder
        log.info("preparing the model in %s; later starts reuse it", folder)
        for leftover in [folder, *root.glob(".*.partial")]:
            remove(leftover)
        with staged(folder) as draft:
            draft.mkdir()
            build(draft)
            (draft / MANIFEST).write_text(json.dumps(recipe | {"checksums": _checksums(draft)}))
    return folder


def _is_sound(folder: Path, recipe: dict[str, object]) -> bool:
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
        checksums = manifest.pop("checksums")
        return bool(manifest == recipe and checksums == _checksums(folder))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False


def _checksums(folder: Path) -> dict[str, int]:
    return {path.name: _crc32(path) for path in folder.iterdir() if path.name != MANIFEST}


def _crc32(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
