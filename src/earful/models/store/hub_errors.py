"""Finds the real cause of a failed download. The hub's client often wraps it in a vaguer error."""

import errno
from collections.abc import Iterator

import httpx2
from huggingface_hub import constants, errors

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TOKEN_ADVICE = "set HF_TOKEN, or run `hf auth login`"


def cause_of(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0] or type(error).__name__
    explained = filter(None, map(_explained, _chain(error)))
    return next(explained, f"the download failed: {first_line}")


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _explained(error: BaseException) -> str | None:
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "it must be downloaded, which HF_HUB_OFFLINE forbids"
    if isinstance(error, errors.HfHubHTTPError):
        return _refusal(error)
    if isinstance(error, httpx2.TransportError):
        return (
            f"the hub cannot be reached: check the network ({str(error) or type(error).__name__})"
        )
    # The downloader for large files is written in Rust, and its errors have no number.
    if getattr(error, "errno", None) in _NO_ROOM or "No space left on device" in str(error):
        return f"the disk of {constants.HF_HUB_CACHE} is full: make room, or set HF_HOME"
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS):
        return f"{constants.HF_HUB_CACHE} cannot be written to: set HF_HOME"
    return None


def _refusal(error: errors.HfHubHTTPError) -> str:
    status = error.response.status_code
    if isinstance(error, errors.GatedRepoError):
        return f"its repository is gated: accept its terms on the hub, then {_TOKEN_ADVICE}"
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            "it is no local path, and the hub has no repository of that name; "
            f"for a private one, {_TOKEN_ADVICE}"
        )
    if status == 429:
        return f"the hub's rate limit was reached: try again later, or {_TOKEN_ADVICE}"
    if status == 401:
        return f"the hub does not accept the token: {_TOKEN_ADVICE}"
    said = f": {error.server_message}" if error.server_message else ""
    return f"the hub answered {status} {error.response.reason_phrase}{said}"
