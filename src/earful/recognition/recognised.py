"""What this layer gives back for a window."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from earful.transcript import Segment, Skipped


@dataclass(frozen=True)
class Recognised:
    """All speech is in `segments` or in `skipped`, with times in the recording. Jobs store this."""

    segments: tuple[Segment, ...] = ()
    language: str | None = None
    language_probabilities: Mapping[str, float] = field(default_factory=dict)
    skipped: tuple[Skipped, ...] = ()
    is_doubtful: bool = False  # the model is so unsure of its text that the user should be told
