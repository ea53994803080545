"""Bounds the memory of recordings whose many channels are kept apart.

Each such channel holds up to 10 MiB of samples while it is cut into windows, however small the
file is. So a client's recordings with many channels wait for each other.
"""

import asyncio
from collections import Counter

from earful.host.threads import in_forked_child, lock_free_in_children

ORDINARY_CHANNELS = 2  # a recording with no more than this never waits
_CHANNELS_A_CLIENT = 128
_LOOK_EVERY_S = 0.1

_held: Counter[str] = Counter()
_lock = lock_free_in_children()  # the Python API runs an event loop for each call
in_forked_child(_held.clear)


async def take_channels(client: str, count: int) -> None:
    while True:
        with _lock:
            if _held[client] + count <= _CHANNELS_A_CLIENT:
                _held[client] += count
                return
        await asyncio.sleep(_LOOK_EVERY_S)


def return_channels(client: str, count: int) -> None:
    with _lock:
        _held[client] -= count
        if not _held[client]:
            del _held[client]
