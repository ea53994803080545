"""Jobs and their results as stored JSON. Every later release must read what this writes."""

import json
import math
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

from pydantic import ConfigDict, RootModel

from earful.recognition.recognised import Recognised
from earful.request.options import WITHOUT_REFERENCES, Options
from earful.speakers.turns import Voices
from earful.transcript import Transcript

Result = TypeVar("Result", bound=Recognised | Transcript | Voices)

UNFINISHED = ("queued", "running")
NOBODY = ""  # in place of a server, for a job that any server with its model may take


@dataclass(frozen=True)
class Request:
    options: Options
    max_segment_characters: int = 0
    warnings: tuple[str, ...] = ()  # about the request's own fields
    max_duration_s: float = math.inf  # the limit that it was accepted under
    recording: str = "audio"  # its name

    def dumps(self) -> str:
        """Without the known speakers, which are erased with the job's audio."""
        return json.dumps(
            asdict(replace(self, options=replace(self.options, **WITHOUT_REFERENCES)))
        )

    def dump_known_speakers(self) -> str:
        """Empty if there are none."""
        known = {name: getattr(self.options, name) for name in WITHOUT_REFERENCES}
        return json.dumps(known) if self.options.known_speaker_names else ""

    @staticmethod
    def loads(text: str, known_speakers: str = "") -> "Request":
        stored = json.loads(text)
        options = Options(**stored["options"] | json.loads(known_speakers or "{}"))
        return Request(**stored | {"options": options, "warnings": tuple(stored["warnings"])})


@dataclass(frozen=True)
class Job:
    """A row of the table `jobs`."""

    number: int
    id: str
    owner: str  # a hash of the key that made it; empty without keys
    server: str  # the only server that may run the job
    status: str
    model: str
    request: str
    created_at: float
    audio_bytes: int  # 0 once the audio has been deleted
    position_s: float  # every window that starts before this is stored
    duration_s: float
    deaths: int  # how often a server died while running it, since its last stored window
    ended_at: float | None
    error: str | None
    client: str  # whose turn it takes: a hash of the key, or without keys of the address
    waiting_for: str | None  # why it was put back in the queue

    @property
    def can_retry(self) -> bool:
        """A job's request is erased when its audio is given up."""
        return self.status == "failed" and bool(self.request)

    @property
    def progress(self) -> float:
        share = self.position_s / self.duration_s if self.duration_s else 0.0
        return 1.0 if self.status == "done" else round(min(share, 0.99), 3)


def dump_result(result: Recognised | Transcript | Voices) -> str:
    return json.dumps(asdict(result), default=bytes.hex, separators=(",", ":"))


class _Stored(RootModel[Result]):
    model_config = ConfigDict(val_json_bytes="hex")


def load_result(kind: type[Result], text: str) -> Result:
    """Fields that `kind` no longer has are ignored, and those that it has gained take defaults."""
    # Python's parser, unlike pydantic's, reads half of a surrogate pair, which a name may hold.
    return _Stored[kind].model_validate(json.loads(text)).root  # type: ignore[valid-type]
