"""What an error means for a job: whether it fails or waits, and for how long."""

import logging
import time
from dataclasses import dataclass, field
from enum import Enum, auto

from earful import errors

log = logging.getLogger(__name__)


class Cause(Enum):
    AUDIO = auto()  # it cannot be decoded; the only cause for which the audio is deleted
    REQUEST = auto()  # the audio does not fit the job's own fields, or the limit it was sent under
    SET_UP = auto()  # this server's model or flags cannot do what the job was accepted for
    OUTAGE = auto()  # no job could run now: the disk is full, or the engine is down
    ENGINE = auto()  # an error while it ran, which may pass, or may come with this job every time


# A change of set-up ends the wait at once, so looking again without one can be rare.
_LONGEST_PAUSE_S = {Cause.SET_UP: 3600.0, Cause.OUTAGE: 30.0, Cause.ENGINE: 60.0}


class SetUpError(errors.EarfulError):
    """The job was accepted under other flags, or for another model."""


class OutageError(errors.EarfulError):
    """The job could not even begin."""


def cause_of(error: Exception) -> Cause:
    match error:
        case errors.AudioError():
            return Cause.AUDIO
        case errors.PassingCallError():
            return Cause.ENGINE
        case errors.OptionError() | errors.TooLargeError() | errors.CallError():
            return Cause.REQUEST
        case errors.ForbiddenError():  # or its host's name could not be looked up just now
            return Cause.ENGINE
        case SetUpError() | errors.ModelError() | errors.NotFoundError():
            return Cause.SET_UP
        case OutageError() | errors.DiskFullError() | errors.StorageError() | errors.LoadError():
            return Cause.OUTAGE
    return Cause.ENGINE


def explained(error: Exception, subject: str) -> str:
    """What a client may be told. An error that we did not expect goes to the log instead."""
    if isinstance(error, errors.EarfulError):
        return error.message
    log.error("%s failed", subject, exc_info=error)
    return f"internal error; the server's log has it under {subject}"


@dataclass
class Setback:
    """A job's failures since it last got further. A restart forgets them."""

    reason: str = ""
    until_s: float = 0.0  # monotonic
    counts: dict[Cause, int] = field(default_factory=dict)

    @property
    def is_waiting(self) -> bool:
        return time.monotonic() < self.until_s

    def add(self, cause: Cause, reason: str, engine_tries: int) -> bool:
        """True if the job should wait and try again. Each wait is twice the one before."""
        count = self.counts[cause] = self.counts.get(cause, 0) + 1
        if cause not in _LONGEST_PAUSE_S or (cause == Cause.ENGINE and count >= engine_tries):
            return False
        self.reason = reason
        self.until_s = time.monotonic() + min(2 ** (count - 1), _LONGEST_PAUSE_S[cause])
        return True
