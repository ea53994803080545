"""Jobs and their results as stored JSON. Every later release must read what this writes."""

import json
import math
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

from pydantic import ConfigDict, RootModel

from earful.formats.deepgram import Shape
from earful.recognition.recognised import Recognised
from earful.request.options import WITHOUT_ATTACHMENTS, Options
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
        """Without the known speakers and the script, which are erased with the job's audio."""
        return json.dumps(
            asdict(replace(self, options=replace(self.options, **WITHOUT_ATTACHMENTS)))
        )

    def dump_known_speakers(self) -> str:
        """They are kept together with the script. Empty if there is neither."""
        known = {name: getattr(self.options, name) for name in WITHOUT_ATTACHMENTS}
        return json.dumps(known) if any(known.values()) else ""

    @staticmethod
    def loads(text: str, known_speakers: str = "") -> "Request":
        stored = json.loads(text)
        options = Options(**stored["options"] | json.loads(known_speakers or "{}"))
        return Request(**stored | {"options": options, "warnings": tuple(stored["warnings"])})


@dataclass(frozen=True)
class Callback:
    url: str
    method: str = "POST"
    deepgram: Shape | None = None  # if the body is to be Deepgram's reply, and not our event

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def loads(text: str) -> "Callback":
        stored = json.loads(text)
        shape = stored.pop("deepgram", None)
        return Callback(**stored, deepgram=shape and Shape(**shape))


@dataclass(frozen=True)
class Order:
    """The columns of a job that are given when it is made."""

    owner: str  # a hash of the key that made it; empty without keys
    client: str  # whose turn it takes: a hash of the key, or without keys of the address
    model: str
    file_name: str
    metadata: str  # the client's own JSON
    audio_url: str  # empty once the audio has been fetched
    callback: str  # a `Callback`, or empty


@dataclass(frozen=True)
class Job(Order):
    """A row of the table `jobs`."""

    number: int
    id: str
    server: str  # the only server that may run the job
    status: str
    request: str
    created_at: float
    audio_bytes: int  # 0 once the audio has been deleted
    position_s: float  # every window that starts before this is stored
    duration_s: float
    share_done: float
    deaths: int  # how often a server died while running it, since its last stored window
    ended_at: float | None
    error: str | None
    waiting_for: str | None  # why it was put back in the queue
    call_due_at: float | None  # when its callback is next tried
    call_tries: int
    call_error: str | None  # of the last try

    @property
    def can_retry(self) -> bool:
        """A job's request is erased when its audio is given up."""
        return self.status == "failed" and bool(self.request)

    @property
    def progress(self) -> float:
        return 1.0 if self.status == "done" else round(min(self.share_done, 0.99), 3)

    def described(self) -> dict[str, Any]:
        """As its client sees it."""
        is_pending = self.ended_at is None or self.call_due_at is not None
        delivery = {
            "status": "pending" if is_pending else "failed" if self.call_error else "delivered",
            "tries": self.call_tries,
            "error": self.call_error and {"message": self.call_error},
            "next_try_at": self.call_due_at and math.ceil(self.call_due_at),
        }
        return {
            "id": self.id,
            "object": "job",
            "status": self.status,
            "progress": self.progress,
            "position": self.position_s,
            "model": self.model,
            "file_name": self.file_name or None,
            "metadata": json.loads(self.metadata),
            "created_at": int(self.created_at),
            "ended_at": self.ended_at and int(self.ended_at),
            "error": self.error and {"message": self.error},
            "can_retry": self.can_retry,
            "callback": delivery if self.callback else None,
        } | ({"warnings": [self.waiting_for]} if self.waiting_for else {})


def dump_result(result: Recognised | Transcript | Voices) -> str:
    return json.dumps(asdict(result), default=bytes.hex, separators=(",", ":"))


class _Stored(RootModel[Result]):
    model_config = ConfigDict(val_json_bytes="hex")


def load_result(kind: type[Result], text: str) -> Result:
    """Fields that `kind` no longer has are ignored, and those that it has gained take defaults."""
    # Python's parser, unlike pydantic's, reads half of a surrogate pair, which a name may hold.
    return _Stored[kind].model_validate(json.loads(text)).root  # type: ignore[valid-type]
