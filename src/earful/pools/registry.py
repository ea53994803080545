"""The models being served: which one a request gets, swapping them, and reloading them."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from earful.errors import EngineError, NotFoundError, UnavailableError, quoted
from earful.host.threads import in_background
from earful.models.store.locate import full_name, public_name
from earful.pools.base import Account, Pool
from earful.pools.probe import probe_window

log = logging.getLogger(__name__)

_HOSTED_NAMES = ("whisper-1", "gpt-")
_PROBE_PATIENCE_S = 60.0  # time for Ray to replace a replica by itself


@dataclass(eq=False)
class Served:
    source: str  # as given to --model or /load
    name: str
    pool: Pool
    loaded_at: int = field(default_factory=lambda: int(time.time()))
    users: int = 1  # the registry itself, and each request under way


def _means(name: str, source: str) -> bool:
    return name == public_name(source) or full_name(name) == full_name(source)


def _probe(pool: Pool) -> None:
    probing = pool.submit(probe_window(), Account())
    try:
        probing.result(_PROBE_PATIENCE_S)
    except TimeoutError:
        probing.cancel()
        raise EngineError(f"it gave no result within {_PROBE_PATIENCE_S:g} s") from None
    if pool.failure:  # of another worker than the one that took the probe
        raise EngineError(pool.failure)


class Registry:
    def __init__(self, open_pool: Callable[[str], Pool]) -> None:
        self._open_pool = open_pool
        self._lock = threading.RLock()
        self._loading = threading.Lock()  # models load one at a time, to bound memory
        self.served: tuple[Served, ...] = ()
        self._awaited: tuple[str, ...] = ()
        self._open: set[Served] = set()  # includes swapped-out models that are still in use

    @property
    def pools(self) -> list[Pool]:
        with self._lock:
            return [served.pool for served in self._open]

    def load_all(self, sources: Sequence[str]) -> None:
        """Each model is served as soon as it is ready."""
        with self._loading:
            self._awaited = tuple(dict.fromkeys(sources))
            while self._awaited:
                self.served = (*self.served, self._load(self._awaited[0], beside=self.served))
                self._awaited = self._awaited[1:]

    def swap(self, source: str) -> None:
        """Replaces the first model. Requests that hold the old one finish on it."""
        with self._loading:
            kept = [served for served in self.served[1:] if served.source != source]
            new = self._load(source, beside=kept)
            self._serve_only((new, *kept))

    def repair(self, failed: Served) -> None:
        """Loads a failed model again, unless it has recovered. Raises if it still does not work.

        Meanwhile `failed` stays in its place, so /health and requests go on giving its failure.
        """
        with contextlib.suppress(Exception):
            _probe(failed.pool)
            return
        with self._loading:
            if failed not in self.served:  # /load has replaced it
                return
            log.warning("reloading %s: %s", quoted(failed.name), failed.pool.failure)
            failed.pool.close()  # the device may have no room for two copies
            new = self._load(failed.source, [each for each in self.served if each is not failed])
            try:
                _probe(new.pool)
            except Exception:
                self._release(new)
                raise
            self._serve_only(tuple(new if each is failed else each for each in self.served))

    def close(self) -> None:
        self._serve_only(())

    def find(self, name: str | None) -> Served:
        awaited, served = self._awaited, self.served
        for each in served:
            if name and (name == each.name or _means(name, each.source)):
                return each
        if not served or (name and any(_means(name, source) for source in awaited)):
            raise UnavailableError("the model is still loading")
        if len(served) == 1 or not name or name.startswith(_HOSTED_NAMES):
            return served[0]
        known = ", ".join(each.name for each in served)
        raise NotFoundError(f"model {quoted(name)} is not loaded; there are {known}", "model")

    @contextlib.contextmanager
    def lease(self, name: str | None) -> Iterator[Served]:
        with self._lock:
            served = self.find(name)
            served.users += 1
        try:
            yield served
        finally:
            self._release(served)

    @contextlib.contextmanager
    def pool(self, name: str | None) -> Iterator[Pool]:
        with self.lease(name) as served:
            yield served.pool

    def _load(self, source: str, beside: Sequence[Served]) -> Served:
        began_s = time.monotonic()
        name = public_name(source)
        if any(served.name == name for served in beside):
            name = source
        served = Served(source, name, self._open_pool(source))
        with self._lock:
            self._open.add(served)
        spent_s = time.monotonic() - began_s
        log.info("loaded %s in %.1f s: %s", quoted(name), spent_s, served.pool.description)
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
                in_background(served.pool.close, "unload")
