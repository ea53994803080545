"""Parakeet's continuous batch: short windows are encoded together, and all searched together."""

import functools
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

from earful.engines.base import Capabilities, Outcomes
from earful.engines.parakeet.encoder import Encoder
from earful.engines.parakeet.features import MAX_FRAMES, MIN_SAMPLES, frames_in, log_mel
from earful.engines.parakeet.search import Search, Searching
from earful.engines.parakeet.transducer import transducer_of
from earful.engines.parakeet.words import result_of
from earful.kernels.interface import Operations, Start, Weights
from earful.kernels.opening import Backend
from earful.models.parakeet.checkpoint import Checkpoint
from earful.window import Floats, Priority, Window, WindowResult

# For each window that the device likes to encode at once. A step of a full stack then takes no
# longer than a step of the longest window.
_STACKED_FRAMES = MAX_FRAMES
_SEARCH_ROUNDS_A_STEP, _BULK_SEARCH_ROUNDS_A_STEP = 16, 32
# A round of the search mostly waits for its weights, so several windows cost little more than one.
_BULK_SEARCHES_AT_ONCE = 4
_VALUES_PER_WINDOW = 16 << 20  # about the most that encoding one takes, for sizing the batch


class ParakeetModel:
    def __init__(self, checkpoint: Checkpoint, backend: Backend) -> None:
        self._checkpoint, self._backend = checkpoint, backend
        languages = checkpoint.vocabulary.languages
        self.description = f"Parakeet on {backend.description}"
        self.workers, self.workers_share_cores = backend.workers, backend.workers_share_cores
        self.capabilities = Capabilities(
            languages=languages,
            detects_language=len(languages) > 1,
            language_shortlist=True,
            segment_timestamps=True,
            word_timestamps=True,
            logprobs=True,
            live_words=True,
            keyword_boosting=True,
            verbatim=True,
            language_from_text=True,
        )

    def new_engine(self, worker_index: int, max_rows: int | None = None) -> "ParakeetEngine":
        make = functools.partial(ParakeetEngine, self._checkpoint)
        return self._backend.new_worker(worker_index, _VALUES_PER_WINDOW, make, max_rows)

    def close(self) -> None:
        self._backend.close()


@dataclass(eq=False)
class _Stack:
    """Windows that are encoded together. It goes on as long as any of them is wanted."""

    tasks: dict[int, "_Task"]
    encoding: Generator[None, None, list[Floats]]


@dataclass(eq=False)
class _Task:
    """A window waits, then is in a stack, and then is searched."""

    window: Window
    stack: _Stack | None = None
    searching: Searching | None = None
    starts: list[Start] = field(default_factory=list)


class ParakeetEngine:
    def __init__(
        self, checkpoint: Checkpoint, operations: Operations, weights: Weights, rows: int
    ) -> None:
        self.capacity = rows
        self._checkpoint, self._operations = checkpoint, operations
        self._encoder = Encoder(checkpoint.dimensions, operations, weights)
        self._follow = operations.new_follower(transducer_of(checkpoint, operations, weights))
        self._tasks: dict[int, _Task] = {}
        self._dropped: deque[int] = deque()

    def rows_for(self, window: Window) -> int:
        return 1

    def admit(self, key: int, window: Window) -> None:
        self._forget_dropped()
        self._tasks[key] = _Task(window)

    def drop(self, key: int) -> None:
        self._dropped.append(key)

    def rest(self) -> None:
        self._forget_dropped()
        self._operations.rest()

    def step(self, keys: Sequence[int]) -> Outcomes:
        """Takes every search a few tokens further. If none is due, it encodes by a layer."""
        self._forget_dropped()
        encoded: dict[int, _Task] = {}
        unencoded: dict[int, _Task] = {}
        for key in keys:
            if task := self._tasks.get(key):
                (encoded if task.searching else unencoded)[key] = task
        is_due = encoded and not _may_wait(encoded, unencoded)
        outcomes = self._search(encoded) if is_due else self._encode(unencoded)
        return {key: outcome for key, outcome in outcomes.items() if self._tasks.pop(key, None)}

    def _encode(self, tasks: dict[int, _Task]) -> Outcomes:
        if not tasks:
            return {}
        if not (stack := next(iter(tasks.values())).stack):
            if slivers := [
                k for k, task in tasks.items() if len(task.window.samples) < MIN_SAMPLES
            ]:
                return dict.fromkeys(slivers, WindowResult())
            stack = self._new_stack(tasks)
        try:
            next(stack.encoding)
            return {}
        except StopIteration as finished:
            for task, frames in zip(stack.tasks.values(), finished.value, strict=True):
                search = Search(self._checkpoint, task.window.options)
                task.stack, task.searching = None, search.run(frames)
                task.starts = next(task.searching)
            return {}
        except Exception as error:
            return self._failed(stack.tasks, error)

    def _new_stack(self, tasks: dict[int, _Task]) -> _Stack:
        """The first window, and as many others as fit beside it."""
        chosen: dict[int, _Task] = {}
        room = _STACKED_FRAMES * self._operations.window_batch
        for key, task in tasks.items():
            frames = frames_in(len(task.window.samples))
            if not task.stack and (not chosen or frames <= room):
                chosen[key], room = task, room - frames
        windows = [task.window for task in chosen.values()]
        stack = _Stack(chosen, self._encoding(windows))
        for task in chosen.values():
            task.stack = stack
        return stack

    def _encoding(self, windows: list[Window]) -> Generator[None, None, list[Floats]]:
        mel_bins = self._checkpoint.dimensions.mel_bins
        features = [log_mel(self._operations, window.samples, mel_bins) for window in windows]
        return (yield from self._encoder.encode(features))

    def _search(self, tasks: dict[int, _Task]) -> Outcomes:
        outcomes: Outcomes = {}
        is_few = len(tasks) <= _BULK_SEARCHES_AT_ONCE  # each round keeps all logits of each row
        rounds_left = _SEARCH_ROUNDS_A_STEP
        if is_few and _are_bulk(tasks):
            rounds_left = _BULK_SEARCH_ROUNDS_A_STEP
        while tasks and rounds_left and not outcomes:
            starts = [start for task in tasks.values() for start in task.starts]
            try:
                paths = self._follow(starts, rounds_left)
            except Exception as error:
                return self._failed(tasks, error)
            answers, rounds_left = iter(paths), rounds_left - len(paths[0].choices)
            for key, task in tasks.items():
                assert task.searching
                try:
                    task.starts = task.searching.send([next(answers) for _ in task.starts])
                except StopIteration as finished:
                    known = self._checkpoint.vocabulary
                    outcomes[key] = result_of(
                        task.window, finished.value, known.pieces, known.unknown
                    )
                except Exception as error:
                    outcomes[key] = error
        return outcomes

    def _failed(self, tasks: dict[int, _Task], error: Exception) -> Outcomes:
        """Running out of memory is no window's fault: the pool tries them again on fewer rows."""
        if isinstance(error, MemoryError) or self._operations.is_out_of_memory(error):
            raise MemoryError("the device is out of memory") from error
        return dict.fromkeys(tasks, error)

    def _forget_dropped(self) -> None:
        while self._dropped:
            task = self._tasks.pop(self._dropped.popleft(), None)
            if task:
                task.stack = None  # so that a stack's memory is freed with its last window


def _may_wait(encoded: dict[int, _Task], unencoded: dict[int, _Task]) -> bool:
    """With a backlog of long recordings, searches wait until there are enough for a batch."""
    return len(encoded) < _BULK_SEARCHES_AT_ONCE and len(unencoded) > 1 and _are_bulk(encoded)


def _are_bulk(tasks: dict[int, _Task]) -> bool:
    return all(task.window.priority == Priority.BULK for task in tasks.values())
