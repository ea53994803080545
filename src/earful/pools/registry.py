"""The models being served: which one a request gets, swapping them, and reloading them."""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from earful.errors import EngineError, NotFoundError, UnavailableError, quoted
from earful.host.threads import in_background
from earful.models.store.locate import full_name, public_name
from earful.pools.base import Account, Pool
from earful.pools.lineup import Lineup
from earful.pools.probe import probe_window
from earful.pools.residency import Residency, Resident
from earful.request.settings import MemorySettings

log = logging.getLogger(__name__)

_HOSTED_NAMES = ("whisper-1", "gpt-", "nova", "flux-", "voxtral-mini-")
_PROBE_PATIENCE_S = 60.0  # time for Ray to replace a replica by itself


@dataclass(eq=False)
class Served:
    source: str  # as given to --model, --on-demand or /load
    name: str
    lineup: Lineup
    resident: Resident
    loaded_at: int = field(default_factory=lambda: int(time.time()))
    users: int = 1  # the registry itself, and each request under way
    whole: "Served | None" = None  # `auto`, if this is one of its models, which a request named

    @functools.cached_property
    def parts(self) -> list["Served"]:
        pools = (self.lineup.main, self.lineup.fallback) if self.lineup.fallback else ()
        return [Served(p.source, p.name, Lineup(p), self.resident, whole=self) for p in pools]


def _means(name: str, source: str) -> bool:
    return name == public_name(source) or full_name(name) == full_name(source)


def _name_for(source: str, taken: Collection[str]) -> str:
    return source if public_name(source) in taken else public_name(source)


def _distinct_names(sources: Sequence[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for source in dict.fromkeys(sources):
        names[source] = _name_for(source, names.values())
    return names


def _probe(lineup: Lineup) -> None:
    pool = next((pool for pool in lineup.pools if pool.failure), lineup.main)
    probing = pool.submit(probe_window(), Account())
    try:
        probing.result(_PROBE_PATIENCE_S)
    except TimeoutError:
        probing.cancel()
        raise EngineError(f"it gave no result within {_PROBE_PATIENCE_S:g} s") from None
    if lineup.failure:  # of another worker than the one that took the probe
        raise EngineError(lineup.failure)


class Registry:
    def __init__(
        self, open_model: Callable[[str, Resident], Lineup], limits: MemorySettings | None = None
    ) -> None:
        self._open_model = open_model
        self._residency = Residency(limits, self._is_held)
        self._lock = threading.RLock()
        self._loading = threading.Lock()  # one change to `served` at a time
        self.served: tuple[Served, ...] = ()
        self._awaited: tuple[str, ...] = ()
        self._open: set[Served] = set()  # includes swapped-out models that are still in use
        self._live_names: list[Callable[[], str | None]] = []  # one for each live connection

    @property
    def pools(self) -> list[Pool]:
        with self._lock:
            return [pool for served in self._open for pool in served.lineup.pools]

    @property
    def loaded_count(self) -> int:
        with self._lock:
            return sum(served.resident.is_loaded for served in self._open)

    def load_all(self, sources: Sequence[str], on_demand: Sequence[str] = ()) -> None:
        """Each of `sources` is served as soon as it is ready.

        The models on demand are tried out before them, while memory is still free.
        """
        with self._loading:
            self._awaited = tuple(dict.fromkeys(sources))
            loaded: list[Served] = []
            offered: list[Served] = []
            names = _distinct_names([*sources, *on_demand])
            for source in (each for each in names if each not in sources):
                offered.append(self._load(source, names[source], is_on_demand=True))
            while self._awaited:
                loaded.append(self._load(self._awaited[0], names[self._awaited[0]]))
                self.served = (*loaded, *offered)
                self._awaited = self._awaited[1:]
            self.served = (*loaded, *offered)

    def swap(self, source: str) -> None:
        """Replaces the first model. Requests that hold the old one finish on it."""
        with self._loading:
            kept = [served for served in self.served[1:] if served.source != source]
            new = self._load(source, _name_for(source, [served.name for served in kept]))
            self._serve_only((new, *kept))

    def repair(self, failed: Served) -> None:
        """Loads a failed model again, unless it has recovered. Raises if it still does not work.

        Meanwhile `failed` stays in its place, so /health and requests go on giving its failure.
        """
        with contextlib.suppress(Exception):
            _probe(failed.lineup)
            return
        with self._loading:
            if failed not in self.served:  # /load has replaced it
                return
            log.warning("reloading %s: %s", quoted(failed.name), failed.lineup.failure)
            failed.lineup.close()  # the device may have no room for two copies
            new = self._load(failed.source, failed.name)
            try:
                _probe(new.lineup)
            except Exception:
                self._release(new)
                raise
            self._serve_only(tuple(new if each is failed else each for each in self.served))

    def close(self) -> None:
        self._residency.close()
        self._serve_only(())

    def named(self, name: str) -> Served | None:
        """The model with this very name, short or full. Unlike `find`, it takes no other for it."""
        offered = (*self.served, *(part for served in self.served for part in served.parts))
        return next((s for s in offered if name == s.name or _means(name, s.source)), None)

    def find(self, name: str | None) -> Served:
        awaited, served = self._awaited, self.served
        if name and (named := self.named(name)):
            return named
        if not served or (name and any(_means(name, source) for source in awaited)):
            raise UnavailableError("the model is still loading")
        if len(served) == 1 or not name or name.startswith(_HOSTED_NAMES):
            return served[0]
        known = ", ".join(each.name for whole in served for each in (whole, *whole.parts))
        raise NotFoundError(f"model {quoted(name)} is not served; there are {known}", "model")

    @contextlib.contextmanager
    def lease(self, name: str | None) -> Iterator[Served]:
        with self._lock:
            served = self.find(name)
            held = served.whole or served
            held.users += 1
        try:
            yield served
        finally:
            self._release(held)

    @contextlib.contextmanager
    def lineup(self, name: str | None) -> Iterator[Lineup]:
        with self.lease(name) as served:
            yield served.lineup

    @contextlib.contextmanager
    def holding(self, name: Callable[[], str | None]) -> Iterator[None]:
        """Keeps in memory whichever model `name` selects at the time. A swap still replaces it."""
        with self._lock:
            self._live_names.append(name)
        try:
            yield
        finally:
            with self._lock:
                self._live_names.remove(name)

    def _is_held(self, resident: Resident) -> bool:
        with self._lock:
            # A model that is not in `served` is still being opened, or ends with its last request.
            held = not any(each.resident is resident and each.users == 1 for each in self.served)
            for name in self._live_names:
                with contextlib.suppress(NotFoundError, UnavailableError):
                    held |= self.find(name()).resident is resident
            return held

    def _load(self, source: str, name: str, is_on_demand: bool = False) -> Served:
        began_s = time.monotonic()
        resident = Resident(self._residency, is_on_demand)
        served = Served(source, name, self._open_model(source, resident), resident)
        with self._lock:
            self._open.add(served)
        done, spent_s = "prepared" if is_on_demand else "loaded", time.monotonic() - began_s
        log.info("%s %s in %.1f s: %s", done, quoted(name), spent_s, served.lineup.description)
        return served

    def _serve_only(self, served: tuple[Served, ...]) -> None:
        with self._lock:
            retired = [old for old in self.served if old not in served]
            self.served = served
        for old in retired:
            self._release(old)

    def _release(self, served: Served) -> None:
        with self._lock:
            served.users -= 1
            if served.users == 0:
                self._open.remove(served)
                # Closing waits for a step to end, and the caller may be the event loop.
                in_background(served.lineup.close, "unload")
