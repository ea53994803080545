"""Which models are in memory, with an engine that only counts steps."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from earful.errors import LoadError, ModelError, UnavailableError
from earful.pools import local, on_demand, residency
from earful.pools.base import Account
from earful.pools.lineup import Lineup
from earful.pools.local import LocalPool
from earful.pools.registry import Registry
from earful.request.settings import MemorySettings
from harness.server import wait_until
from tests.pools.fake_engine import FakeModel, window


class Models:
    """A registry of fake models, which counts their loads and can hold them up or fail them."""

    def __init__(self, loaded=(), offered=(), **limits):
        self.loads, self.broken, self.in_memory, self.peak = Counter(), set(), [], 0
        self.may_load = threading.Event()
        self.may_load.set()
        self.registry = Registry(
            lambda source, resident: Lineup(resident.open(source, lambda: self._load(source))),
            MemorySettings(**limits),
        )
        self.registry.load_all(loaded, offered)
        self.loads.clear()

    def _load(self, source):
        self.loads[source] += 1
        self.may_load.wait()
        if source in self.broken:
            raise ModelError(f"cannot use model '{source}': its file is gone")
        model = FakeModel()
        model.close = lambda: self.in_memory.remove(source)
        self.in_memory.append(source)
        self.peak = max(self.peak, len(self.in_memory))
        return LocalPool(model)

    def submit(self, name):
        return self.registry.find(name).lineup.main.submit(window("text"), Account())

    def ask(self, name):
        with self.registry.lineup(name) as lineup:
            assert lineup.main.submit(window(name, 3), Account()).result(30).language == name

    def states(self):
        return {served.name: served.resident.state for served in self.registry.served}


@pytest.fixture
def open_models(monkeypatch):
    monkeypatch.setattr(local, "return_free_memory", lambda: None)  # slow beside torch
    opened = []
    yield lambda *lists, **limits: opened.append(Models(*lists, **limits)) or opened[-1]
    for models in opened:
        models.registry.close()
    wait_until(lambda: not any(models.in_memory for models in opened))


def test_requests_share_one_load_while_other_models_serve(open_models):
    models = open_models(["first"], ["second", "first"])
    assert models.states() == {"first": "loaded", "second": "unloaded"}
    assert models.in_memory == ["first"]
    models.may_load.clear()
    abandoned, *awaited = [models.submit("second") for _ in range(4)]
    abandoned.cancel()
    models.ask("first")
    assert models.states()["second"] == "loading"
    assert models.registry.find("second").lineup.main.waiting == 3
    models.may_load.set()
    assert [future.result(30).language for future in awaited] == ["text"] * 3
    assert models.loads == {"second": 1}
    assert models.states()["second"] == "loaded"


def test_a_failed_load_is_explained_and_tried_again_later(open_models, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(on_demand, "time", clock)
    models = open_models([], ["/srv/tuned"])
    pool = models.registry.find(None).lineup.main
    models.broken.add("/srv/tuned")
    for _ in range(3):
        with pytest.raises(LoadError, match="'tuned': its file is gone"):
            models.ask("tuned")
    assert models.loads == {"/srv/tuned": 1}
    assert models.states() == {"tuned": "failed"}
    assert pool.failure is None
    models.broken.clear()
    clock.monotonic = lambda: 60.0
    models.ask("tuned")
    assert models.states() == {"tuned": "loaded"}


def test_a_load_whose_thread_cannot_start_fails(open_models, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    models = open_models([], ["only"])
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        assert "a thread cannot be started" in str(models.submit("only").exception(30))
    assert models.states() == {"only": "failed"}


def test_closing_during_a_load_fails_its_windows_and_frees_the_model(open_models):
    models = open_models([], ["only"])
    models.may_load.clear()
    future = models.submit("only")
    models.registry.close()
    assert isinstance(future.exception(30), UnavailableError)
    models.peak = 0
    models.may_load.set()
    wait_until(lambda: models.peak and not models.in_memory)


def test_the_model_idle_longest_makes_room_unless_it_is_held(open_models):
    models = open_models(["a", "b"], ["c"], max_loaded=2)
    models.ask("a")
    models.ask("c")
    assert sorted(models.in_memory) == ["a", "c"]
    with models.registry.holding(lambda: "a"):
        models.ask("b")
    assert sorted(models.in_memory) == ["a", "b"]
    assert models.peak == 2


def test_a_load_waits_for_room_but_not_for_ever(open_models, monkeypatch):
    models = open_models(["a"], ["b"], max_loaded=1)
    with models.registry.lease("a"):
        waiting = models.submit("b")
        time.sleep(0.1)
        assert not waiting.done()
    waiting.result(30)
    assert models.peak == 1
    hurried = SimpleNamespace(monotonic=lambda: 100 * time.monotonic(), sleep=time.sleep)
    monkeypatch.setattr(residency, "time", hurried)
    with models.registry.lease("b"):
        models.ask("a")
        assert models.peak == 2
        wait_until(lambda: models.in_memory == ["b"])


def test_a_live_connection_holds_whichever_model_it_names(open_models):
    models, name = open_models([], ["a", "b"], idle_unload=0.001), "a"
    with models.registry.holding(lambda: name):
        models.ask("a")
        models.ask("b")
        wait_until(lambda: models.in_memory == ["a"])
        models.registry.swap("c")  # one model is gone, and its name now selects none
        name = "b"
        models.ask("b")
        wait_until(lambda: models.in_memory == ["b"])
    wait_until(lambda: not models.in_memory)
    assert models.registry.loaded_count == 0


@pytest.mark.parametrize("seed", range(3))
def test_racing_requests_are_all_served_within_the_limit(open_models, seed):
    models, dice = (
        open_models(["a"], ["b", "c"], max_loaded=2, idle_unload=0.001),
        random.Random(seed),
    )

    def ask(plan):
        name, pause_s, is_leased = plan
        time.sleep(pause_s)
        models.ask(name) if is_leased else models.submit(name).result(30)

    plans = [(dice.choice("abc"), dice.uniform(0, 0.01), dice.random() < 0.5) for _ in range(200)]
    with ThreadPoolExecutor(4) as clients:
        list(clients.map(ask, plans))
    assert models.peak <= 2
    assert models.loads.total() > 10
