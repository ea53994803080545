"""The threads of a real process: how many there are, after a fork, and when none can start."""

import os
import resource
import subprocess
import sys

import pytest

from harness import spoken
from harness.server import Server, wait_until
from tests.server.helpers import error_of

RIVER = spoken.PATHS["river"]
GIB = 1 << 30

FORKS = """
import multiprocessing, sys
import earful
inherited = earful.Transcriber("tiny", threads=2)

def text(is_new):
    transcriber = earful.Transcriber("tiny", threads=2) if is_new else inherited
    with transcriber:
        return transcriber.transcribe(sys.argv[1]).text

print(inherited.transcribe(sys.argv[1]).text)
with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as children:
    print(*children.map_async(text, [False, True], 1).get(120), text(False), sep="\\n")
"""

COUNTS = """
import os, sys, threading
from concurrent.futures import ThreadPoolExecutor
os.sched_getaffinity = lambda pid: set(range(64))
import psutil, threadpoolctl
import earful

def native_threads():
    return psutil.Process().num_threads() - threading.active_count()

models = [earful.Transcriber("tiny", threads=3)]
with_one = native_threads()
models.append(earful.Transcriber("tiny", threads=3))
added = native_threads() - with_one
with ThreadPoolExecutor(12) as clients:
    list(clients.map(models[0].transcribe, [sys.argv[1]] * 12))
readers = sum(thread.name.startswith("audio") for thread in threading.enumerate())
earful.Transcriber("tiny", threads=1)
print(added, readers, max(each["num_threads"] for each in threadpoolctl.threadpool_info()))
"""


def output_of(script, audio):
    env = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    return subprocess.check_output([sys.executable, "-c", script, audio], env=env, text=True)


def test_a_forked_child_transcribes_with_a_new_or_an_inherited_transcriber():
    assert output_of(FORKS, RIVER).splitlines() == [spoken.TEXTS["river"]] * 4


def test_models_share_their_threads_and_readers_and_blas_keep_to_the_number():
    added, readers, blas = map(int, output_of(COUNTS, spoken.PATHS["yes"]).split())
    assert (added, blas) == (0, 1)
    assert 1 <= readers <= 4


def with_huge_stacks():
    resource.setrlimit(resource.RLIMIT_STACK, (GIB, resource.RLIM_INFINITY))


def allow_threads(server, is_allowed):
    """Half a stack's room is enough for everything but a new thread."""
    limit = resource.RLIM_INFINITY if is_allowed else server.usage.memory_info().vms + GIB // 2
    server.usage.rlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))


def state_of(server):
    return server.http.get("/v1/models").json()["data"][0]["state"]


@pytest.mark.skipif(sys.platform != "linux", reason="it changes a running process's limits")
def test_a_thread_that_cannot_start_is_a_503_and_the_server_recovers():
    flags, client = ("--on-demand", "tiny", "--idle-unload", 0.2), {"timeout": 60}
    with Server(*flags, preexec_fn=with_huge_stacks, client=client) as server:
        for state in ("unloaded", "failed"):  # the first time, not even a reader has started
            wait_until(lambda: state_of(server) == "unloaded" and "prepared" in server.log)
            wait_until(lambda: not any("weights" in m.path for m in server.usage.memory_maps()))
            allow_threads(server, False)
            assert "a thread cannot be started" in error_of(server.post(RIVER), 503)["message"]
            assert state_of(server) in ("unloaded", state)
            allow_threads(server, True)
            wait_until(lambda: server.post(RIVER).status_code == 200)
