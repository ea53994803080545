"""One path's shared library, and its team of threads."""

import ctypes
import functools
import os
import weakref
from pathlib import Path
from typing import NamedTuple

from earful.host.resources import has_cpu_quota
from earful.host.threads import busy_threads, in_forked_child
from earful.kernels.native.build import library_name, own_target

BUILT = Path(__file__).parent / "lib"
_CALLERS_WITH_HELP = 8  # in the same moment. Any more compute alone.
# An idle helper stays awake for as long as Python takes between two programs. Under a quota, that
# would use up time that real work needs, so it stays awake only between two operations.
_AWAKE_NS, _AWAKE_UNDER_QUOTA_NS = 1_000_000, 100_000


class Layout(NamedTuple):
    """A path's constants. dots.h and kernels.h explain them."""

    panel: int
    chain: int
    chain_peak: int  # 0 if sums have 32 bits, so that a chain needs no limit
    max_width: int
    max_head_width: int
    max_state_width: int
    max_slots: int
    max_arguments: int


class Library:
    def __init__(self, path: str, file: Path) -> None:
        """Raises OSError if the file cannot be loaded. ctypes frees the GIL during each call."""
        self.path = path
        self.functions = functions = ctypes.CDLL(str(file))
        self.layout = Layout(*(ctypes.c_int64 * len(Layout._fields)).in_dll(functions, "layout"))
        pointer, size = ctypes.c_void_p, ctypes.c_int64
        for name, result, arguments in (
            ("cpu_runs", ctypes.c_bool, [ctypes.c_char_p]),
            ("open_team", pointer, [size, size, pointer, size]),
            ("close_team", None, [pointer]),
            ("run_program", size, [pointer, ctypes.c_char_p, size]),
        ):
            function = getattr(functions, name)
            function.restype, function.argtypes = result, arguments
        self.head_of = functools.cache(self._head_of)

    def _head_of(self, operation: str) -> bytes:
        """The first word of an instruction, which is the operation's address."""
        return bytes(ctypes.cast(getattr(self.functions, operation), ctypes.c_void_p))


@functools.cache
def built_library(path: str) -> Library:
    return Library(path, BUILT / library_name(path, own_target()))


class Team:
    """Threads that help `callers` workers. They end once nothing refers to the team."""

    def __init__(self, library: Library, helpers: int, callers: int) -> None:
        awake_ns = _AWAKE_UNDER_QUOTA_NS if has_cpu_quota() else _AWAKE_NS
        self._busy_threads = busy_threads  # so that it outlives the helpers, even at exit
        busy = ctypes.addressof(busy_threads)
        self.address: int = library.functions.open_team(helpers, callers, busy, awake_ns)
        if not self.address:
            raise MemoryError("there is no memory for the kernels' threads")
        closing = weakref.finalize(self, _close_team, library, self.address, os.getpid())
        closing.atexit = False  # a worker may still be computing when the process exits


_teams = weakref.WeakValueDictionary[tuple[Library, int], Team]()
in_forked_child(_teams.clear)


def shared_team(library: Library, helpers: int) -> Team:
    """All models use the same helpers, so that more models do not mean more threads."""
    key = library, helpers
    team = _teams[key] = _teams.get(key) or Team(library, helpers, _CALLERS_WITH_HELP)
    return team


def _close_team(library: Library, address: int, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked process has none of the threads to wait for
        library.functions.close_team(address)
