"""The cores, memory and GPU that this process may really use, inside a container too."""

import ctypes
import gc
import math
import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_M_ARENA_MAX = -8


def usable_cores(root: Path = CGROUP_ROOT, membership: Path = CGROUP_MEMBERSHIP) -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    for group in _cgroups(root, membership, "cpu"):
        words = _words(group / "cpu.max") or (
            _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        )
        if len(words) == 2 and words[0].isdigit():
            # Rounding up would get every thread throttled.
            cores = min(cores, max(1, math.floor(int(words[0]) / int(words[1]))))
    return cores


def usable_memory_bytes(root: Path = CGROUP_ROOT, membership: Path = CGROUP_MEMBERSHIP) -> int:
    import psutil

    limits = [int(psutil.virtual_memory().total)]
    for group in _cgroups(root, membership, "memory"):
        words = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        limits += [int(word) for word in words if word.isdigit()]
    return min(limits)


def installed_gpu() -> str | None:
    """The kind of GPU that PyTorch could use, if the machine seems to have one."""
    if Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi"):
        return "NVIDIA GPU"
    return "Apple GPU" if (platform.system(), platform.machine()) == ("Darwin", "arm64") else None


def use_one_heap() -> None:
    """glibc's heaps for other threads keep up to 64 MiB each that trimming does not reach."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def return_free_memory() -> None:
    """glibc keeps freed memory for itself until it is asked to hand it back."""
    gc.collect()
    if os.name == "posix" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _cgroups(root: Path, membership: Path, controller: str) -> Iterator[Path]:
    """This process's groups and their ancestors, since any of them may set a limit."""
    for line in _words(membership):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (root / controllers / level for level in (group, *group.parents))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
