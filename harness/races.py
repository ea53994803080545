"""Sends requests just as a server with --idle-unload frees its model."""

import random
import time
from collections import Counter


def race_unloads(server, audio, count, idle_unload_s):
    """How often each status came. The pauses lie on both sides of the moment of the unload."""
    dice, statuses = random.Random(0), Counter()
    for _ in range(count):
        time.sleep(dice.uniform(0, 2 * idle_unload_s))
        statuses[server.post(audio).status_code] += 1
    return statuses


def count_unloads(server):
    return server.log.count(" unloaded ")
