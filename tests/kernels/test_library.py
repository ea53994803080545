"""The C library in this process: its threads, recordings, checks, and the choice of a path."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import earful
from earful.host.threads import computing
from earful.kernels.interface import CacheShape, Linear, MemoryShape, Pick
from earful.kernels.native import library, paths
from earful.kernels.native.operations import NativeOperations
from earful.kernels.native.program import Program
from harness import spoken
from harness.server import wait_until
from tests.kernels.conftest import in_process

FASTEST, *SLOWER = paths.runnable_paths()


def test_any_threads_and_callers_give_the_same_bits():
    expected = paths._exercise(in_process(FASTEST, helpers=0))
    shared = library.built_library(FASTEST)
    team = library.Team(shared, helpers=5, callers=2)  # the third caller must work alone

    def work(_):
        return paths._exercise(NativeOperations(Program(shared, team)))

    with ThreadPoolExecutor(3) as callers:
        for found in callers.map(work, range(150)):
            assert all(map(np.array_equal, found, expected))


def thread_times():
    return {own.id: own.user_time + own.system_time for own in psutil.Process().threads()}


def test_a_helper_takes_only_a_core_that_no_other_thread_computes_on():
    before = thread_times()
    operations = in_process(FASTEST, helpers=1)
    (helper,) = thread_times().keys() - before.keys()
    layer = operations.prepare(Linear(np.ones((1024, 1024), np.float32)))

    def helper_s_after_work():
        for _ in range(50):
            x = operations.send(np.ones((256, 1024), np.float32))
            operations.fetch([operations.linear(x, layer)])
        return thread_times()[helper]

    with computing():
        with computing():  # as if a second worker were busy
            assert max(helper_s_after_work() for _ in range(5)) < 0.02
        wait_until(lambda: helper_s_after_work() > 0.05)


def test_threads_sleep_when_idle_and_end_with_their_team():
    before = thread_times()
    operations = in_process(FASTEST, helpers=3)
    helpers = thread_times().keys() - before.keys()
    paths._exercise(operations)
    time.sleep(0.3)
    assert len(helpers) == 3
    assert sum(thread_times()[helper] for helper in helpers) < 0.1
    del operations
    gc.collect()
    wait_until(lambda: not helpers & thread_times().keys(), 5)


def test_a_recording_is_made_once_for_each_shape_and_keeps_its_memory_to_itself():
    operations, random, calls = in_process(FASTEST), np.random.default_rng(0), []
    layer = operations.prepare(Linear(random.standard_normal((9, 9), np.float32)))

    def thrice(x):
        calls.append(x.shape)
        for _ in range(3):
            x = operations.linear(x, layer, residual=x)
        return x

    recorded, pairs = operations.recorded(thrice), []
    for rows in (2, 3, 2, 2, 3):
        x = operations.send(random.standard_normal((rows, 9)))
        pairs.append((thrice(x), *operations.fetch([recorded(x)])))
    assert len(calls) == 5 + 2
    assert all(np.array_equal(direct.array, replayed) for direct, replayed in pairs)


def ones(*shape):
    return np.ones(shape, np.float32)


MISFITS = {
    "inputs": lambda o: o.linear(o.send(ones(2, 5)), o.prepare(Linear(ones(3, 4)))),
    "residual": lambda o: o.linear(x := o.send(ones(2, 4)), o.prepare(Linear(ones(3, 4))), None, x),
    "no rows": lambda o: o.linear(o.send(ones(0, 4)), o.prepare(Linear(ones(3, 4)))),
    "heads": lambda o: o.attention(o.send(ones(2, 25)), 2, o.send(ones(1, 2))),
    "log weights": lambda o: o.attention(o.send(ones(2, 24)), 2, o.send(ones(1, 3))),
    "row index": lambda o: o.take_rows(o.send(ones(2, 4)), np.array([2])),
    "token": lambda o: o.pick(o.send(ones(1, 9)), [Pick(range(10))]),
    "banned token": lambda o: o.pick(o.send(ones(1, 9)), [Pick(range(9), banned=[9])]),
    "groups": lambda o: o.prepare(Linear(ones(2, 3, 4), is_exact=True)),
    "watched head": lambda o: o.new_memory(MemoryShape(1, 4, 8, 1, ((0, -1),), 3)),
    "memory row": lambda o: small_memory(o).fill([2], o.send(ones(3, 8)), o.send(ones(1, 3))),
    "memory length": lambda o: small_memory(o).fill([0], o.send(ones(5, 8)), o.send(ones(1, 5))),
    "places": lambda o: small_memory(o).attend(0, o.send(ones(2, 8)), o.places([0], [0])),
    "kept scores": lambda o: small_memory(o).attend(0, o.send(ones(1, 8)), o.places([0], [3])),
    "scored tokens": lambda o: small_memory(o).scores(0, range(4), 4),
    "cache place": lambda o: small_cache(o).extend(o.send(ones(1, 24)), o.places([2], [0])),
}


def small_memory(operations):
    return operations.new_memory(MemoryShape(2, 4, 8, 1, ((0, 0),), 3))


def small_cache(operations):
    return operations.new_cache(CacheShape(2, 4, 1, 8))


@pytest.mark.parametrize("misfit", MISFITS)
def test_what_does_not_fit_is_refused(misfit):
    operations = in_process(FASTEST)
    with pytest.raises((ValueError, IndexError)):
        MISFITS[misfit](operations)
        operations.finish()
    assert operations.fetch([operations.take_rows(operations.send([[7]]), np.array([0]))]) == [7]


def test_a_model_past_the_limits_is_pointed_to_float32():
    operations = in_process(FASTEST)
    with pytest.raises(earful.ModelError, match="--precision float32"):
        operations.prepare(Linear(ones(1, 17_000)))
    with pytest.raises(earful.ModelError, match="--precision float32"):
        operations.new_cache(CacheShape(1, 4, 1, 300))
    with pytest.raises(earful.ModelError, match="--precision float32"):
        operations.new_memory(MemoryShape(1, 4, 3000, 1, (), 1))


@pytest.mark.skipif(not SLOWER, reason="this CPU runs only the portable path")
def test_a_path_that_computes_wrongly_gives_way_to_the_next(monkeypatch, caplog):
    broken = library.built_library.__wrapped__(FASTEST)
    broken.layout = broken.layout._replace(panel=2 * broken.layout.panel)
    monkeypatch.setattr(
        paths, "built_library", lambda p: broken if p == FASTEST else library.built_library(p)
    )
    assert paths.choose_library("auto").path == SLOWER[0]
    assert f"the {FASTEST} kernels give wrong results" in caplog.text


def test_a_path_that_this_cpu_lacks_is_refused():
    lacking = "avx2" if FASTEST == "neon" else "neon"
    with pytest.raises(earful.OptionError, match=f"--kernels is {lacking}.*portable"):
        paths.choose_library(lacking)


def test_without_the_library_numpy_does_the_work(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(library, "BUILT", tmp_path)
    monkeypatch.setattr(paths, "built_library", library.built_library.__wrapped__)
    with earful.Transcriber("tiny", threads=1) as transcriber:
        assert "welcome" in transcriber.transcribe(spoken.PATHS["hello"]).text.lower()
    assert "running on numpy" in caplog.text
