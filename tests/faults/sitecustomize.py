"""On a server's PYTHONPATH, lets a test provoke faults in the real server.

A request's prompt provokes a fault in its own window. A file in the folder SWITCHES provokes one
for as long as the file exists. A window that starts at HELD_FROM_S or later never ends.
"""

import os
import pathlib
import time

import psutil

from earful.engines.whisper.engine import WhisperEngine, WhisperModel
from earful.jobs.store import Store
from earful.pools.worker import Worker

_admit, _step = WhisperEngine.admit, WhisperEngine.step
_new_engine, _step_worker, _sweep = WhisperModel.new_engine, Worker.step, Store.sweep
_kills, _lost_checkpoints, _held_keys = [], [], set()


def is_on(switch):
    return "SWITCHES" in os.environ and os.path.exists(f"{os.environ['SWITCHES']}/{switch}")


def admit(engine, key, window):
    _admit(engine, key, window)
    fault = window.options.prompt
    if "ADMISSIONS_FILE" in os.environ:
        with open(os.environ["ADMISSIONS_FILE"], "a") as file:
            print(window.offset_s, file=file)
    if window.offset_s >= float(os.environ.get("HELD_FROM_S", "inf")):
        _held_keys.add(key)
    if fault == "kill the process":
        os._exit(9)
    if is_on("lose the device"):  # for good, until the model is loaded again
        _lost_checkpoints.append(engine._checkpoint)
    is_lost = any(lost is engine._checkpoint for lost in _lost_checkpoints)
    if is_lost or fault == "fail this window" or (fault and is_on("fail prompted windows")):
        engine._tasks[key].decoding = (1 / 0 for _ in "x")
    if fault == "kill the worker once" and not _kills:
        engine.is_doomed = True
        _kills.append(key)
    if fault == "kill the engine":
        engine.is_doomed = True
        _lost_checkpoints.append(engine._checkpoint)


def new_engine(model, *arguments):
    if any(lost is model._checkpoint for lost in _lost_checkpoints):
        raise RuntimeError("the device is gone")
    return _new_engine(model, *arguments)


def step(engine, keys):
    if getattr(engine, "is_doomed", False):
        raise RuntimeError("provoked")
    keys = [key for key in keys if key not in _held_keys]
    return _step(engine, keys) if keys else idle_step()


def step_worker(worker, *arguments):
    return idle_step() if is_on("stand still") else _step_worker(worker, *arguments)


def idle_step():
    time.sleep(0.02)
    return {}


def sweep(store, retention_s):
    if is_on("break the runner"):
        raise KeyError("provoked")
    _sweep(store, retention_s)


def unlink(path, missing_ok=False):
    if is_on("be like Windows") and str(path) in (f.path for f in psutil.Process().open_files()):
        raise PermissionError(13, "The file is being used by another process")
    _unlink(path, missing_ok)


def replace(draft, target):
    while is_on("finish no draft"):
        time.sleep(0.02)
    _replace(draft, target)


_replace, os.replace = os.replace, replace
_unlink, pathlib.Path.unlink = pathlib.Path.unlink, unlink
WhisperEngine.admit, WhisperEngine.step = admit, step
WhisperModel.new_engine, Worker.step, Store.sweep = new_engine, step_worker, sweep
