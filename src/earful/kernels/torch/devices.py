"""Finds the GPUs that PyTorch can really use, and holds the rules for using each kind."""

import contextlib
import functools
import inspect
import logging
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from earful.errors import ModelError
from earful.host.nvidia import torch_advice
from earful.host.resources import installed_gpu, usable_memory_bytes
from earful.request.settings import GIB, EngineSettings

log = logging.getLogger(__name__)

C = TypeVar("C", bound=type)

# Two threads that use MPS at once crash the process, even if they run different models.
_LOCKS = {"mps": threading.RLock()}
_NO_LOCK = contextlib.nullcontext()


def choose_devices(settings: EngineSettings, weight_count: int = 0) -> list[torch.device]:
    """The GPUs that work, and have room for the weights. An empty list means the CPU."""
    found = []
    if settings.gpu in ("auto", "cuda"):
        found = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    if settings.gpu in ("auto", "metal") and not found and torch.backends.mps.is_available():
        found = [torch.device("mps")]
    if not found and settings.gpu in ("cuda", "metal"):
        advice = torch_advice() if settings.gpu == "cuda" else "it needs a Mac with Apple silicon"
        raise ModelError(f"--gpu {settings.gpu} found no device: {advice}")
    if not found and settings.gpu == "auto" and (kind := installed_gpu()):
        advice = f"; {torch_advice()}" if kind == "NVIDIA GPU" else ""
        log.warning(
            "using the CPU: PyTorch %s cannot use the %s%s", torch.__version__, kind, advice
        )
    needed_bytes = weight_count * (4 if settings.precision == "float32" else 2)
    faults = {device: _fault_of(device, needed_bytes) for device in settings.chosen_among(found)}
    working = [device for device, fault in faults.items() if not fault]
    for fault in filter(None, faults.values()):
        if not working and settings.gpu != "auto":
            raise ModelError(f"--gpu {settings.gpu} found no working device: {fault}")
        log.warning("%s: %s", "leaving out a GPU" if working else "using the CPU", fault)
    return working


def _fault_of(device: torch.device, needed_bytes: int) -> str | None:
    """PyTorch also lists a GPU whose driver is too old for it, or for which it has no kernels."""
    try:
        with lock_of(device):
            ones = torch.ones(8, 8, dtype=torch.float16, device=device)
            (ones @ ones).cpu()
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        advice = f"; {torch_advice()}" if device.type == "cuda" else ""
        return f"PyTorch {torch.__version__} fails on {device} ({cause}){advice}"
    if (free := free_bytes(device)) < needed_bytes:
        return (
            f"the model needs {needed_bytes / GIB:.1f} GiB, and {device} has {free / GIB:.1f} free"
        )
    return None


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        with lock_of(device):
            torch.mps.empty_cache()
            return torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
    return usable_memory_bytes() // 2


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """CUDA takes its own copy at once. MPS would read the source later, when it may be freed."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def lock_of(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    return _LOCKS.get(device.type, _NO_LOCK)


def holding_device_lock(cls: C) -> C:
    """Makes every public method hold the lock of `self.device`."""

    def locked(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(self: Any, *arguments: Any, **named: Any) -> Any:
            with lock_of(self.device):
                return method(self, *arguments, **named)

        return call

    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_"):
            setattr(cls, name, locked(method))
    return cls
