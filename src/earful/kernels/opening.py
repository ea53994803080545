"""What a model gives a backend to be opened, and what it gets back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

from earful.kernels.interface import Operations, Parameter, Weights

T = TypeVar("T")


@dataclass(frozen=True)
class Source:
    """What a backend needs to load one model."""

    files: Sequence[Path]  # whose change makes a conversion stale
    version: int  # raise it when `parameters` or `measure` change what they give
    value_count: int  # in all parameters, for the progress bar
    parameters: Callable[[], Iterator[tuple[str, Parameter]]]
    # Finds facts about the model by running it. They are kept with a conversion, as JSON.
    measure: Callable[[Operations, Weights], dict[str, Any]] = lambda operations, weights: {}
    # On a CPU, there is a worker for each so many threads. None gives a single worker, which suits
    # a model whose windows gain most from sharing each read of the weights.
    threads_a_worker: int | None = None
    most_rows: int = 16  # of one worker on a CPU
    # If given, 8 bits use these. They leave out what adds far less than the rounding does.
    pruned_parameters: Callable[[], Iterator[tuple[str, Parameter]]] | None = None


Maker: TypeAlias = Callable[[Operations, Weights, int], T]  # the int is its number of rows


class Backend(Protocol):
    """One model's weights on the devices that will run it."""

    description: str  # of the devices and the precision, for the log
    workers: int
    workers_share_cores: bool  # if so, one that pauses makes the others faster
    measured: dict[str, Any]  # what `Source.measure` gave

    def new_worker(
        self, worker_index: int, cached_values: int, make: Maker[T], max_rows: int | None = None
    ) -> T:
        """Calls `make` with as many rows as there is memory for, at `cached_values` for each."""

    def close(self) -> None: ...
