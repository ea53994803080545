"""The one place that imports ONNX Runtime."""

import os
from pathlib import Path
from typing import TypeAlias

# ONNX Runtime's Linux wheel holds a telemetry uploader. This turns it off, if set before import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

Session: TypeAlias = onnxruntime.InferenceSession
# Intel Macs get 1.23, which divides an average pool's last, partial window by the whole size.
AVERAGES_PARTIAL_WINDOWS = tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 32)
_FATAL_ONLY = 4  # errors are raised as exceptions, so they need no log line too


def open_session(path: Path, threads: int) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    options.enable_mem_pattern = False  # or it would keep a memory plan for every input shape
    # Idle threads would otherwise spin between runs, on cores that another session needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return Session(str(path), options, providers=["CPUExecutionProvider"])
