"""Which jobs start next. Clients take turns, and each client's jobs go oldest first."""

import itertools
from collections import Counter
from collections.abc import Collection

from earful.jobs.records import Job

AT_ONCE = 4
MAX_DEATHS = 3
_AT_ONCE_FOR_NEWCOMERS = 16  # a client with no job running does not wait for others' long ones


class Turns:
    def __init__(self) -> None:
        self._clock = itertools.count(1)
        self._last_turn: dict[str, int] = {}

    def choose(self, ready: Collection[Job], running: Collection[Job]) -> list[Job]:
        waiting, company = list(ready), list(running)
        clients = {job.client for job in waiting + company}
        self._last_turn = {c: turn for c, turn in self._last_turn.items() if c in clients}
        while waiting:
            held = Counter(job.client for job in company)
            job = min(
                waiting, key=lambda j: (held[j.client], self._last_turn.get(j.client, 0), j.number)
            )
            limit = AT_ONCE if held[job.client] else _AT_ONCE_FOR_NEWCOMERS
            # A job on its last try runs alone. If it kills the server, no other job is blamed.
            if any(each.deaths == MAX_DEATHS - 1 for each in (job, *company)):
                limit = 1
            if len(company) >= limit:
                break
            waiting.remove(job)
            company.append(job)
            self._last_turn[job.client] = next(self._clock)
        return company[len(running) :]
