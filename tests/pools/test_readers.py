import threading
from concurrent.futures import wait

from earful.host.readers import Readers


def test_one_client_cannot_hold_every_thread():
    readers, may_end = Readers(2, "test", threads_a_client=1), threading.Event()
    try:
        greedy = [readers.submit(may_end.wait, client="greedy") for _ in range(5)]
        assert readers.submit(str.upper, "a", client="other").result(60) == "A"
        assert sum(future.running() for future in greedy) <= 1
    finally:
        may_end.set()
    assert not wait(greedy, 60).not_done
