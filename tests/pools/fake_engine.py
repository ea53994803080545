"""An engine that only counts steps, for testing who runs when."""

import threading
import time

import numpy as np

from earful import Options
from earful.engines.base import Capabilities
from earful.host.threads import own_leave_to_skip_pauses
from earful.window import Priority, Window, WindowResult


def window(name, steps=1, priority=Priority.INTERACTIVE, rows=1):
    """Named 'fail...' it fails; named 'kill...' it kills its worker."""
    return Window(
        np.zeros(steps, np.float32), Options(beam_size=rows, prompt=name), priority=priority
    )


class FakeModel:
    capabilities = Capabilities(("en",), *[True] * 11)
    description = "fake"

    def __init__(self, capacity=4, step_s=0.0, workers=1, share_cores=True):
        self.capacity, self.step_s, self.workers = capacity, step_s, workers
        self.workers_share_cores = share_cores
        self.engines, self.finished, self.faults = [], [], []
        self.is_broken = False
        self.may_run = threading.Event()
        self.may_run.set()

    def new_engine(self, worker_index, max_rows=None):
        self.engines.append(FakeEngine(self, min(self.capacity, max_rows or self.capacity)))
        return self.engines[-1]

    def close(self):
        pass


class FakeEngine:
    def __init__(self, model, capacity):
        self.model, self.capacity = model, capacity
        self.held, self.steps, self.is_dead = {}, 0, False
        self.leave = None  # that of its thread, once it has begun a step

    def rows_for(self, window):
        return min(self.capacity, window.options.beam_size)

    def admit(self, key, window):
        self.held[key] = [window, 1 if key < 0 else len(window.samples)]  # a probe takes one step
        if sum(self.rows_for(each) for each, _ in list(self.held.values())) > self.capacity:
            self.model.faults.append("over capacity")

    def drop(self, key):
        self.held.pop(key, None)

    def rest(self):
        pass

    def step(self, keys):
        self.leave = own_leave_to_skip_pauses()
        self.model.may_run.wait()
        time.sleep(self.model.step_s)
        self.steps += 1
        outcomes = {}
        for key, entry in [(key, entry) for key in keys if (entry := self.held.get(key))]:
            name = entry[0].options.prompt
            if self.model.is_broken:
                name = "fail"
            if name.startswith("kill"):
                self.is_dead = True
                raise RuntimeError("the engine is lost")
            entry[1] -= 1
            if entry[1] <= 0:
                self.held.pop(key, None)
                self.model.finished.append(name)
                outcomes[key] = (
                    ValueError(name) if name.startswith("fail") else WindowResult(language=name)
                )
        return outcomes
