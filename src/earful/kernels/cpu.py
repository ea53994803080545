"""A model on the CPU: converted once into the cache, and run on our kernels or on numpy."""

import functools
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from earful.host.progress import showing_progress
from earful.host.resources import usable_cores, usable_memory_bytes
from earful.kernels.interface import Linear, Weights
from earful.kernels.native.library import shared_team
from earful.kernels.native.operations import NativeOperations
from earful.kernels.native.packing import PACKING_VERSION
from earful.kernels.native.paths import choose_library
from earful.kernels.native.program import Program
from earful.kernels.opening import Maker, Source, T
from earful.kernels.reference import NumpyOperations
from earful.kernels.storage import Arrays, read_weights, write_weights
from earful.models.store.cache import built_once, cache_root
from earful.request.settings import EngineSettings

_CACHE_SHARE_OF_MEMORY = 0.25
_MEASURED = "measured.json"


class CpuBackend:
    def __init__(self, source: Source, settings: EngineSettings) -> None:
        threads = settings.threads or usable_cores()
        library = choose_library(settings.kernels) if settings.precision == "int8" else None
        threads_a_worker = (source.threads_a_worker if library else None) or threads
        self.workers = settings.workers or max(1, threads // threads_a_worker)
        self.workers_share_cores, self._most_rows = bool(library), source.most_rows
        self._new_operations: Callable[[], NativeOperations | NumpyOperations]
        if library:
            team = shared_team(library, helpers=threads - 1)
            self._new_operations = lambda: NativeOperations(Program(library, team))
            kind, self._value_bytes = f"int8-{library.path}", 1
            source = replace(source, parameters=source.pruned_parameters or source.parameters)
            self.description = f"the CPU, int8, {library.path} kernels, {threads} threads"
        else:
            threadpool_limits(max(1, threads - self.workers + 1), user_api="blas")
            self._new_operations = NumpyOperations
            kind, self._value_bytes = "float32", 4
            self.description = f"the CPU, float32, numpy, {threads} threads"
        folder = built_once(
            cache_root(settings.cache_dir),
            kind,
            f"{source.version}.{PACKING_VERSION}",
            source.files,
            functools.partial(self._convert, source),
        )
        self._weights = self._read(folder)
        self.measured: dict[str, Any] = json.loads((folder / _MEASURED).read_text())

    def new_worker(
        self, worker_index: int, cached_values: int, make: Maker[T], max_rows: int | None = None
    ) -> T:
        budget_bytes = usable_memory_bytes() * _CACHE_SHARE_OF_MEMORY / self.workers
        rows = min(self._most_rows, int(budget_bytes / (cached_values * self._value_bytes)))
        return make(self._new_operations(), self._weights, max(1, min(rows, max_rows or rows)))

    def close(self) -> None:
        del self._weights, self._new_operations

    def _convert(self, source: Source, folder: Path) -> None:
        operations = self._new_operations()

        def packed() -> Iterator[tuple[str, Arrays]]:
            done = 0
            with showing_progress("converting the model", source.value_count) as report:
                for name, parameter in source.parameters():
                    yield name, operations.pack(parameter)
                    done += (parameter.weight if isinstance(parameter, Linear) else parameter).size
                    report(min(done, source.value_count))

        write_weights(folder, packed())
        (folder / _MEASURED).write_text(json.dumps(source.measure(operations, self._read(folder))))

    def _read(self, folder: Path) -> Weights:
        unpack = self._new_operations().unpack
        return {name: unpack(arrays) for name, arrays in read_weights(folder).items()}
