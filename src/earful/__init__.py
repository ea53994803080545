"""Earful: fast speech-to-text. These names are the public Python API; all else is internal."""

from typing import TYPE_CHECKING

from earful.errors import AudioError, EarfulError, ModelError, OptionError
from earful.python.transcript import Transcript
from earful.request.options import Options
from earful.transcript import Segment, Skipped, Turn, Unspoken, Word
from earful.version import VERSION

if TYPE_CHECKING:
    from earful.python.transcriber import Transcriber

__version__ = VERSION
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
    "Unspoken",
    "Word",
]


def __getattr__(name: str) -> object:
    if name == "Transcriber":  # it imports the whole pipeline, which `earful --help` must not
        from earful.python.transcriber import Transcriber

        return Transcriber
    raise AttributeError(f"module 'earful' has no attribute {name!r}")
