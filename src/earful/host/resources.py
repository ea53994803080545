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
    # A quota of 1.5 cores counts as 1. Two busy threads would use the quota up early, and the
    # kernel would then pause both.
    return max(1, math.floor(min(_allowed_cores(), _quota_cores(root, membership))))


def has_cpu_quota(root: Path = CGROUP_ROOT, membership: Path = CGROUP_MEMBERSHIP) -> bool:
    return _quota_cores(root, membership) < _allowed_cores()


def _allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _quota_cores(root: Path, membership: Path) -> float:
    cores = math.inf
    for group in _cgroups(root, membership, "cpu"):
        words = _words(group / "cpu.max") or (
            _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        )
        if len(words) == 2 and words[0].isdigit():
            cores = min(cores, int(words[0]) / int(words[1]))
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
    """Makes all threads allocate from glibc's main heap.

    Otherwise threads get heaps of their own. Each of those can keep up to 64 MiB of freed memory
    that `trim_heap` cannot give back.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def return_free_memory() -> None:
    """Its search for garbage stops every thread for up to 0.1 s."""
    gc.collect()
    trim_heap()


def trim_heap() -> None:
    """Gives freed memory back to the system. glibc keeps it until it is asked."""
    if os.name == "posix" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _cgroups(root: Path, membership: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's cgroups and their ancestors. Any of them may set a limit."""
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
