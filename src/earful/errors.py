"""Every failure that Earful can explain. Each becomes an HTTP status or an exit code."""


class EarfulError(Exception):
    """A failure with a message meant for the user. `param` names the field at fault."""

    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(message, param)
        self.message = message
        self.param = param

    def __str__(self) -> str:
        return self.message


class OptionError(EarfulError, ValueError):
    """An option, flag or request field is missing, malformed or impossible for this model."""


class AudioError(EarfulError):
    """The input holds no audio that can be decoded."""


class ModelError(EarfulError):
    """A model cannot be found, downloaded or loaded."""


class NotFoundError(EarfulError):
    """The request names something that this server does not have."""


class NotReadyError(EarfulError):
    """The job is in no state for this: it has no result, or cannot be retried."""


class KeyRequiredError(EarfulError):
    """The API key is missing or wrong."""


class ForbiddenError(EarfulError):
    """The caller may not use this route."""


class CallError(EarfulError):
    """Another server, named by a request's URL, did not do what it was asked."""


class PassingCallError(CallError):
    """The same call may succeed later."""


class TooLargeError(EarfulError):
    """The input is past a stated limit."""


class UploadStalledError(EarfulError):
    """The client stopped sending, or sends too slowly."""


class QueueFullError(EarfulError):
    """The server, or this client's share of it, is full for now."""


class ClientGoneError(EarfulError):
    """The client hung up."""


class UnavailableError(EarfulError):
    """The model is loading or broken, or the server is stopping."""


class LoadError(UnavailableError):
    """A model that is loaded on demand could not be loaded this time."""


class StorageError(UnavailableError):
    """The jobs folder cannot be used, for now."""


class DeadlineError(EarfulError):
    """The request took longer than the server allows."""


class DiskFullError(EarfulError):
    """There is no room to store the input."""


class BindError(EarfulError):
    """The server cannot listen on its address."""


class EngineError(EarfulError):
    """The engine failed on a window."""


def quoted(text: object, limit_chars: int = 60) -> str:
    """Users' text for a message: short, with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= limit_chars else text[:limit_chars] + "...")
