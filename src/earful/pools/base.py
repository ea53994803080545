"""What `recognition` needs from any pool."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

from earful.engines.base import Capabilities
from earful.window import Window, WindowResult


@dataclass(eq=False)
class Account:
    """One request, as a pool sees it: whose it is, and where its time is booked."""

    client: str = ""  # turns go to clients first, and then to each client's requests
    started_at_s: float | None = None  # monotonic; when a worker took its first window
    compute_s: float = 0.0  # its share of the steps that it was in
    models: frozenset[str] = frozenset()  # that wrote its text, if there is a choice


class Pool(Protocol):
    capabilities: Capabilities
    description: str

    @property
    def read_ahead(self) -> int:
        """How many windows of one recording it takes to keep the workers busy."""

    @property
    def waiting(self) -> int: ...

    @property
    def running(self) -> int: ...

    @property
    def failure(self) -> str | None:
        """Why the engine does not work, if it does not. A window that succeeds may clear it."""

    def submit(self, window: Window, account: Account) -> "Future[WindowResult]":
        """Cancelling the future drops the window, even while it runs."""

    def close(self) -> None:
        """Fails the windows that are left, and lets go of the model."""
