"""Earful: fast speech-to-text. These names are the public Python API; all else is internal."""

from typing import TYPE_CHECKING

from earful.errors import AudioError, EarfulError, ModelError, OptionError
from earful.options import Options
from earful.transcript import Segment, Skipped, Transcript, Turn, Word

if TYPE_CHECKING:
    from earful.transcriber import Transcriber

__version__ = "0.1.0"
__all__ = [
    "AudioError",
    "EarfulError",
    "ModelError",
    "OptionError",
    "Options",
    "Segment",
    "Skipped",
    "Transcriber",
    "Transcript",
    "Turn",
    "Word",
]


def __getattr__(name: str) -> object:
    if name == "Transcriber":  # it imports the whole pipeline, which `earful --help` must not
        from earful.transcriber import Transcriber

        return Transcriber
    raise AttributeError(f"module 'earful' has no attribute {name!r}")
