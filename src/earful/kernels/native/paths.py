"""Chooses the fastest path that this CPU runs, and that passes a short self-test."""

import functools
import logging

import numpy as np

from earful.errors import OptionError
from earful.kernels.interface import CacheShape, Linear, MemoryShape, Operations, Pick
from earful.kernels.native.build import own_target, paths_of
from earful.kernels.native.library import Library, Team, built_library
from earful.kernels.native.operations import NativeOperations
from earful.kernels.native.program import Program
from earful.kernels.reference import NumpyOperations
from earful.window import Floats

log = logging.getLogger(__name__)

_MAX_RELATIVE_ERROR = 0.1  # rounding to 8 bits gives about 0.03, and a wrong kernel about 1


def runnable_paths() -> list[str]:
    """The fastest comes first. Raises OSError if the library was not built or cannot be loaded."""
    cpu_runs = built_library("portable").functions.cpu_runs
    return [path for path in paths_of(own_target()) if cpu_runs(path.encode())]


def choose_library(wanted: str) -> Library | None:
    """None means that no path works, so that numpy must do."""
    try:
        paths = runnable_paths()
    except OSError as error:
        log.warning(
            "running on numpy, which is several times slower, because the C kernels cannot be "
            "loaded (%s). Install Earful again to build them.",
            error,
        )
        return None
    if wanted not in ("auto", *paths):
        raise OptionError(f"--kernels is {wanted}, but this CPU runs only {', '.join(paths)}")
    for path in paths[paths.index(wanted) if wanted in paths else 0 :]:
        try:
            if passes_self_test(library := built_library(path)):
                return library
            log.warning("the %s kernels give wrong results here, so they are not used", path)
        except OSError as error:
            log.warning("the %s kernels cannot be loaded (%s)", path, error)
    log.warning("running on numpy, which is several times slower, because no C kernels work")
    return None


@functools.cache
def passes_self_test(library: Library) -> bool:
    native = NativeOperations(Program(library, Team(library, helpers=0, callers=1)))
    return all(
        np.linalg.norm(found - expected) <= _MAX_RELATIVE_ERROR * np.linalg.norm(expected)
        for found, expected in zip(_exercise(native), _exercise(NumpyOperations()), strict=True)
    )


def _exercise(operations: Operations) -> list[Floats]:
    """Runs a small network of odd sizes through the kernels that a model spends its time in."""
    random = np.random.default_rng(0)
    positions, heads, head_width = 71, 2, 24
    width = heads * head_width

    def noise(*shape: int, mean: float = 0, deviation: float = 1) -> Floats:
        return random.normal(mean, deviation, shape).astype(np.float32)

    def layer(outputs: int, is_exact: bool = False) -> object:
        weight, bias = noise(outputs, width, deviation=width**-0.5), noise(outputs, deviation=0.2)
        norm = noise(width, mean=1, deviation=0.2), noise(width, deviation=0.2)
        return operations.prepare(Linear(weight, bias, norm, is_exact))

    x, log_weights = operations.send(noise(positions, width)), operations.send(noise(1, positions))
    packed = operations.linear(x, layer(3 * width))
    mixed = operations.attention(packed, heads, log_weights)
    cache = operations.new_cache(CacheShape(1, positions, heads, head_width))
    memory = operations.new_memory(MemoryShape(1, positions, width, 3, (), positions))
    memory.fill([0], operations.linear(x, layer(width, is_exact=True), "gelu"), log_weights)
    queries = operations.send(noise(positions, 3 * width, deviation=width**-0.5))
    places = operations.places([0] * positions, range(positions))
    picked = operations.pick(operations.send(noise(1, 9, deviation=9)), [Pick(range(9), count=3)])
    return operations.fetch(
        [packed, mixed, memory.attend(0, queries, places), cache.extend(packed, places), picked]
    )
