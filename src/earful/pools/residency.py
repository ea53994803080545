"""Decides which models stay in memory: within --max-loaded, and only while they are used.

A window that comes just after its model has left loads it again. So a decision that is already
out of date costs time, and never a request.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import get_args

from earful.errors import quoted
from earful.host.threads import in_background
from earful.pools.base import Pool
from earful.pools.on_demand import OnDemandPool, State
from earful.request.settings import MemorySettings

log = logging.getLogger(__name__)

# A job or a live connection may hold a model for hours, so a load does not wait for ever.
_WAIT_FOR_ROOM_S = 10.0
_LOOK_FOR_ROOM_EVERY_S = 0.02
_SWEEP_EVERY_S = (0.01, 1.0)  # the least and the most


@dataclass(eq=False)
class Resident:
    """One served model's share of memory. `auto` has several parts, and counts as one model."""

    residency: "Residency"
    is_on_demand: bool = False
    parts: list[OnDemandPool] = field(default_factory=list)

    @property
    def is_loaded(self) -> bool:
        return any(part.is_loaded for part in self.parts)

    @property
    def state(self) -> State:
        return min((part.state for part in self.parts), key=get_args(State).index)

    @property
    def used_at_s(self) -> float:
        return max(part.used_at_s for part in self.parts)

    def open(self, source: str, load: Callable[[], Pool], on_demand: bool = False) -> OnDemandPool:
        """Raises if the model cannot be loaded now."""
        with self._room():
            part = OnDemandPool(source, load, self._room)
            self.parts.append(part)
            if on_demand or self.is_on_demand:
                part.unload()
        return part

    def _room(self) -> contextlib.AbstractContextManager[None]:
        return self.residency.room_for(self)


class Residency:
    def __init__(
        self,
        limits: MemorySettings | None = None,
        is_held: Callable[[Resident], bool] = lambda resident: False,
    ) -> None:
        """`is_held` tells whether a request, a job or a live connection holds a model."""
        self._is_held = is_held
        self._limits = limits = limits or MemorySettings()
        self._moving = threading.Lock()  # one model comes or goes at a time, to bound memory
        self._residents: set[Resident] = set()
        self._closed = threading.Event()
        if limits.idle_unload or limits.max_loaded:
            in_background(self._sweep_until_closed, "unload")

    @contextlib.contextmanager
    def room_for(self, newcomer: Resident) -> Iterator[None]:
        """Load within this. If all other models stay in use, the limit is passed for a while."""
        give_up_s = time.monotonic() + _WAIT_FOR_ROOM_S
        while True:
            with self._moving:
                has_room = newcomer.is_loaded or self._evict(places_wanted=1)
                if has_room or time.monotonic() > give_up_s:
                    if not has_room:
                        log.warning("passing --max-loaded, since every loaded model is in use")
                    self._residents = {newcomer, *self._loaded()}
                    yield
                    return
            time.sleep(_LOOK_FOR_ROOM_EVERY_S)

    def close(self) -> None:
        self._closed.set()

    def _loaded(self) -> list[Resident]:
        return [resident for resident in self._residents if resident.is_loaded]

    def _evict(self, places_wanted: int) -> bool:
        """Unloads the models that have been idle longest, and tells whether that was enough."""

        def has_room() -> bool:
            limit = self._limits.max_loaded
            return limit is None or len(self._loaded()) + places_wanted <= limit

        for resident in sorted(self._loaded(), key=lambda each: each.used_at_s):
            if not has_room() and not self._is_held(resident):
                for part in resident.parts:
                    _unload(part, "--max-loaded")
        return has_room()

    def _sweep_until_closed(self) -> None:
        idle_s, (least_s, most_s) = self._limits.idle_unload, _SWEEP_EVERY_S
        while not self._closed.wait(min(most_s, max(least_s, idle_s / 4)) if idle_s else most_s):
            with self._moving:
                self._evict(places_wanted=0)
                for resident in self._loaded():
                    for part in resident.parts:
                        is_idle = idle_s and time.monotonic() > part.used_at_s + idle_s
                        if is_idle and not self._is_held(resident):
                            _unload(part, "--idle-unload")


def _unload(part: OnDemandPool, flag: str) -> None:
    try:
        if part.unload():
            log.info("unloaded %s (%s)", quoted(part.name), flag)
    except Exception:  # a lost device, for one; the other models must still come and go
        log.exception("unloading %s failed", quoted(part.name))
