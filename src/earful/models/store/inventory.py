"""The models that take up disk space: downloads, and what was converted from them."""

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from earful.errors import ModelError
from earful.host.files import remove
from earful.models.store.cache import MANIFEST
from earful.models.store.hub import cached_speech_repositories, remove_repository
from earful.models.store.locate import hub_repository


@dataclass
class Entry:
    name: str  # a hub id, or the path of the user's own model
    downloaded_bytes: int = 0
    conversions: list[Path] = field(default_factory=list)

    @property
    def converted_bytes(self) -> int:
        return sum(file.stat().st_size for folder in self.conversions for file in folder.iterdir())


def cached_models(root: Path) -> list[Entry]:
    downloads = {folder: Entry(name, size) for name, folder, size in cached_speech_repositories()}
    entries = {entry.name: entry for entry in downloads.values()}
    for manifest in root.glob(f"*/{MANIFEST}"):
        with contextlib.suppress(OSError, ValueError, KeyError):
            origin = Path(json.loads(manifest.read_text())["origin"])
            own = str(origin.parent if origin.suffix == ".safetensors" else origin)
            name = next(
                (e.name for folder, e in downloads.items() if folder in origin.parents), own
            )
            entries.setdefault(name, Entry(name)).conversions.append(manifest.parent)
    return sorted(entries.values(), key=lambda entry: entry.name)


def remove_model(name: str, root: Path) -> int:
    """Returns the bytes freed. The user's own files are never removed, only their conversions."""
    spellings = (hub_repository(name), str(Path(name).expanduser().absolute()))
    entry = next((entry for entry in cached_models(root) if entry.name in spellings), None)
    if entry is None:
        raise ModelError("it is not cached; `earful models` lists what is")
    freed_bytes = entry.downloaded_bytes + entry.converted_bytes
    for folder in entry.conversions:
        remove(folder)
    if entry.downloaded_bytes:
        remove_repository(entry.name)
    return freed_bytes
