"""One path's shared library, and its team of threads."""

import ctypes
import functools
import os
import weakref
from pathlib import Path
from typing import NamedTuple

from earful.host.threads import in_forked_child
from earful.kernels.native.build import library_name, own_target

BUILT = Path(__file__).parent / "lib"
_MODELS_AT_ONCE = 4  # that get help in the same moment. The workers of any more compute alone.


class Layout(NamedTuple):
    """A path's constants. dots.h and kernels.h explain them."""

    panel: int
    chain: int
    chain_peak: int  # 0 if sums have 32 bits, so that a chain needs no limit
    max_width: int
    max_head_width: int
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
            ("open_team", pointer, [size, size]),
            ("close_team", None, [pointer]),
            ("run_program", size, [pointer, ctypes.c_char_p, size]),
        ):
            function = getattr(functions, name)
            function.restype, function.argtypes = result, arguments
        self.address_of = functools.cache(self._address_of)

    def _address_of(self, operation: str) -> int:
        return ctypes.cast(getattr(self.functions, operation), ctypes.c_void_p).value or 0


@functools.cache
def built_library(path: str) -> Library:
    return Library(path, BUILT / library_name(path, own_target()))


class Team:
    """Threads that help `callers` workers. They end once nothing refers to the team."""

    def __init__(self, library: Library, helpers: int, callers: int) -> None:
        self.address: int = library.functions.open_team(helpers, callers)
        if not self.address:
            raise MemoryError("there is no memory for the kernels' threads")
        closing = weakref.finalize(self, _close_team, library, self.address, os.getpid())
        closing.atexit = False  # a worker may still be computing when the process exits


_teams = weakref.WeakValueDictionary[tuple[Library, int, int], Team]()
in_forked_child(_teams.clear)


def shared_team(library: Library, helpers: int, workers: int) -> Team:
    """All models use the same helpers, so that more models do not mean more threads."""
    key = library, helpers, workers
    team = _teams[key] = _teams.get(key) or Team(library, helpers, workers * _MODELS_AT_ONCE)
    return team


def _close_team(library: Library, address: int, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked process has none of the threads to wait for
        library.functions.close_team(address)
