"""On a server's PYTHONPATH, lets a request's prompt provoke faults in the real engine."""

import os

from earful.engines.whisper.engine import WhisperEngine, WhisperModel

_admit, _step = WhisperEngine.admit, WhisperEngine.step
_new_engine = WhisperModel.new_engine
_kills, _lost_checkpoints = [], []


def admit(engine, key, window):
    _admit(engine, key, window)
    fault = window.options.prompt
    if "ADMISSIONS_FILE" in os.environ:
        with open(os.environ["ADMISSIONS_FILE"], "a") as file:
            print(window.offset_s, file=file)
    if fault == "kill the process":
        os._exit(9)
    if fault == "fail this window":
        engine._tasks[key].decoding = (1 / 0 for _ in "x")
    if fault == "kill the worker once" and not _kills:
        engine.is_doomed = True
        _kills.append(key)
    if fault == "kill the engine":
        engine.is_doomed = True
        _lost_checkpoints.append(engine._checkpoint)


def new_engine(model, worker_index):
    if model._checkpoint in _lost_checkpoints:
        raise RuntimeError("the device is gone")
    return _new_engine(model, worker_index)


def step(engine, keys):
    if getattr(engine, "is_doomed", False):
        raise RuntimeError("provoked")
    return _step(engine, keys)


WhisperEngine.admit, WhisperEngine.step = admit, step
WhisperModel.new_engine = new_engine
