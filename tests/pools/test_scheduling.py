import contextlib
import gc
import random
import threading
import weakref
from collections import Counter
from concurrent.futures import wait

import pytest

from earful.errors import EngineError, ModelError, NotFoundError, UnavailableError
from earful.pools import local
from earful.pools.base import Account
from earful.pools.lineup import Lineup
from earful.pools.local import LocalPool
from earful.pools.registry import Registry
from earful.request.settings import MemorySettings
from earful.window import Priority
from harness.server import wait_until
from tests.pools.fake_engine import FakeModel, window


@contextlib.contextmanager
def held_pool(workers=1, **model_settings):
    """Nothing is computed until `model.may_run` is set."""
    model = FakeModel(workers=workers, **model_settings)
    model.may_run.clear()
    pool = LocalPool(model)
    try:
        yield model, pool
    finally:
        model.may_run.set()
        pool.close()


def finish(model, futures):
    model.may_run.set()
    assert not wait(futures, timeout=60).not_done


def test_a_short_request_overtakes_bulk_work():
    with held_pool(step_s=0.001) as (model, pool):
        long = Account()
        futures = [pool.submit(window("bulk", 100, Priority.BULK), long) for _ in range(4)]
        wait_until(lambda: pool.running)
        finish(model, [*futures, pool.submit(window("short", 50), Account())])
    assert model.finished[0] == "short"


@pytest.mark.parametrize("capacity", [1, 4])
def test_bulk_work_and_wide_beams_never_starve(capacity):
    with held_pool(capacity=capacity, step_s=0.001) as (model, pool):
        futures = [pool.submit(window("short", 1 + n % 3), Account()) for n in range(400)]
        futures.append(pool.submit(window("bulk", 3, Priority.BULK, rows=4), Account()))
        finish(model, futures)
    assert model.finished.index("bulk") < 300


def test_long_requests_take_turns():
    with held_pool(capacity=1) as (model, pool):
        first, second = Account(), Account()
        futures = [pool.submit(window("first", 1, Priority.BULK), first) for _ in range(20)]
        futures += [pool.submit(window("second", 1, Priority.BULK), second) for _ in range(2)]
        finish(model, futures)
    assert model.finished[:5].count("second") == 2


def test_clients_take_turns_before_their_requests_do():
    with held_pool(capacity=1) as (model, pool):
        futures = [pool.submit(window("many"), Account("many")) for _ in range(20)]
        wait_until(lambda: pool.running)
        futures += [pool.submit(window("few"), Account("few")) for _ in range(2)]
        finish(model, futures)
    assert model.finished[:5] == ["many", "few", "many", "few", "many"]


@pytest.mark.parametrize("priority", [Priority.INTERACTIVE, Priority.BULK])
def test_a_client_with_one_window_gets_a_row_and_steps_of_its_own(priority):
    sizes, model = [], FakeModel(capacity=8, step_s=0.001)
    with contextlib.closing(LocalPool(model, sizes.append)) as pool:
        many = [pool.submit(window("many", 10**6, priority), Account("many")) for _ in range(30)]
        wait_until(lambda: pool.running > 2)
        sizes.clear()
        finish(model, [pool.submit(window("one", 60, priority), Account("one"))])
        assert sizes.count(1) == 60
        assert max(sizes) > 1  # the other client went on meanwhile
        assert not any(future.done() for future in many)


def test_many_clients_with_one_window_each_share_their_steps():
    sizes, model = [], FakeModel(capacity=8, step_s=0.001)
    with contextlib.closing(LocalPool(model, sizes.append)) as pool:
        for client in "abcdefgh":
            pool.submit(window(client, 10**6), Account(client))
        wait_until(lambda: 8 in sizes)


def test_a_pool_reports_a_broken_engine_until_it_works_again():
    with held_pool() as (model, pool):
        finish(model, [pool.submit(window("fail"), Account())])
        assert pool.failure is None
        model.is_broken = True
        finish(model, [pool.submit(window("good"), Account())])
        assert "the engine has failed" in pool.failure
        model.is_broken = False
        finish(model, [pool.submit(window("good"), Account())])
        assert pool.failure is None


def test_work_is_spread_over_the_workers():
    with held_pool(workers=3) as (model, pool):
        futures = [pool.submit(window("w"), Account()) for _ in range(3)]
        wait_until(lambda: pool.running == 3)
        assert [len(engine.held) for engine in model.engines] == [1, 1, 1]
        finish(model, futures)


@pytest.mark.parametrize("share_cores", [True, False])
def test_bulk_work_leaves_its_core_to_a_short_request_on_another_worker(share_cores):
    # The pool is not held, since a pause is a multiple of the step before it.
    model = FakeModel(workers=2, step_s=0.005, share_cores=share_cores)
    with contextlib.closing(LocalPool(model)) as pool:
        bulk = pool.submit(window("bulk", 10_000, Priority.BULK), Account())
        [bulk_engine] = wait_until(lambda: [engine for engine in model.engines if engine.steps])
        steps_before = bulk_engine.steps
        finish(model, [pool.submit(window("short", 100), Account())])
        bulk_steps = bulk_engine.steps - steps_before
        bulk.cancel()
    assert 2 < bulk_steps < 30 if share_cores else bulk_steps > 30


@pytest.mark.parametrize("event", ["other client", "urgent window", "cancelling"])
def test_a_long_step_ends_for_anything_but_more_of_the_same(event):
    with held_pool() as (model, pool):
        first = pool.submit(window("first", 5, Priority.BULK), Account("Ann"))
        wait_until(lambda: model.engines[0].leave)
        pool.submit(window("second", 5, Priority.BULK), Account("Ann"))
        assert model.engines[0].leave.value
        if event == "cancelling":
            first.cancel()
        elif event == "other client":
            pool.submit(window("third", 5, Priority.BULK), Account("Bob"))
        else:
            pool.submit(window("third"), Account("Ann"))
        assert not model.engines[0].leave.value


def test_a_window_that_kills_its_worker_does_not_take_others_along():
    with held_pool() as (model, pool):
        pool.submit(window("first"), Account())
        wait_until(lambda: pool.running)
        names = ["before", "kill", "after"]
        futures = [pool.submit(window(name, 3), Account()) for name in names]
        finish(model, futures)
        assert [future.result().language for future in futures[::2]] == ["before", "after"]
        assert isinstance(futures[1].exception(), EngineError)
        assert pool.failure is None


def test_the_model_field():
    registry = Registry(lambda source, resident: Lineup(LocalPool(FakeModel())))
    with pytest.raises(UnavailableError):
        registry.find(None)
    registry.load_all(["tiny", "/srv/tuned"])
    for name in (None, "whisper-1", "gpt-4o-transcribe", "tiny", "openai/whisper-tiny"):
        assert registry.find(name).name == "tiny"
    assert registry.find("tuned").source == "/srv/tuned"
    with pytest.raises(NotFoundError, match="there are tiny, tuned"):
        registry.find("large")
    registry.swap("/srv/tuned")
    assert registry.find("large").name == "tuned"
    registry.close()


@pytest.mark.parametrize("seed", range(15))
def test_every_request_ends_exactly_once_and_nothing_leaks(seed, monkeypatch):
    monkeypatch.setattr(local.log, "disabled", True)  # pytest would keep the tracebacks
    monkeypatch.setattr(local, "return_free_memory", lambda: None)  # slow beside torch
    dice, models, endings, requests, audio = random.Random(seed), [], Counter(), {}, []
    threads_before = set(threading.enumerate())

    def load(source):
        if source == "bad":
            raise ModelError("bad")
        models.append(FakeModel(dice.randint(1, 6), dice.choice([0, 0.0005]), dice.randint(1, 3)))
        return LocalPool(models[-1])

    def open_pool(source, resident):
        return Lineup(resident.open(source, lambda: load(source)))

    def submit(name):
        lease = contextlib.ExitStack()
        pool = lease.enter_context(registry.lease(None)).lineup.main
        work = window(name, dice.randint(1, 8), dice.choice(list(Priority)), dice.randint(1, 3))
        audio.append(weakref.ref(work))
        requests[name] = pool.submit(work, dice.choice(accounts))
        requests[name].add_done_callback(lambda _: (endings.update([name]), lease.close()))

    registry = Registry(open_pool, MemorySettings(idle_unload=dice.choice([0, 0.001])))
    accounts = [Account(client) for client in "aabc"]
    registry.load_all(["first"])
    for number in range(150):
        roll = dice.random()
        if roll < 0.7:
            submit(f"{dice.choices(['ok', 'fail', 'kill'], [60, 5, 1])[0]} {number}")
        elif roll < 0.92 and requests:
            dice.choice(list(requests.values())[-8:]).cancel()
        else:
            with contextlib.suppress(ModelError):
                registry.swap(dice.choice(["good", "bad"]))
    stopped_at_once = dice.random() < 0.3
    for pool in registry.pools if stopped_at_once else ():
        pool.close()
    registry.close()
    wait_until(lambda: set(threading.enumerate()) <= threads_before)

    assert endings == Counter(list(requests))
    for name, future in requests.items():
        if future.cancelled() or (
            stopped_at_once and isinstance(future.exception(), UnavailableError)
        ):
            continue
        if name.startswith("ok"):
            assert future.result().language == name
        else:
            assert isinstance(future.exception(), EngineError)
    assert registry.pools == []
    assert not any(model.faults for model in models)
    assert not any(e.held for model in models for e in model.engines if not e.is_dead)
    models.clear()
    gc.collect()
    assert not any(reference() for reference in audio)


def test_a_supervisor_that_dies_fails_its_pool(monkeypatch):
    with held_pool() as (model, pool):
        monkeypatch.setattr(local.log, "exception", lambda message: 1 / 0)
        future = pool.submit(window("kill"), Account())
        model.may_run.set()
        assert isinstance(future.exception(60), UnavailableError)
        assert "the engine has failed" in pool.failure
