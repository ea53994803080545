"""Whisper's continuous batch: windows join and leave between steps, each with its own options."""

import functools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from earful.engines.base import Capabilities, Outcomes
from earful.engines.networks.whisper.features import log_mel
from earful.engines.networks.whisper.fold import plan_fold
from earful.engines.whisper.network import cached_values
from earful.engines.whisper.rows import Rows
from earful.engines.whisper.runtime import Candidates, Feed, Traits
from earful.engines.whisper.search.attempts import WindowDecoder
from earful.engines.whisper.search.hypotheses import Steps
from earful.errors import EngineError
from earful.kernels.opening import Backend
from earful.models.whisper.checkpoint import Checkpoint
from earful.window import Window, WindowResult

# A step takes about this many tokens for each row. Further long prompts wait for the next step.
_STEP_TOKENS_A_ROW = 16


class WhisperModel:
    def __init__(self, checkpoint: Checkpoint, backend: Backend, fold: bool) -> None:
        self._checkpoint = checkpoint
        self._backend = backend
        self._fold = fold
        self._traits = Traits(**backend.measured)
        self.description = f"Whisper on {backend.description}"
        self.workers, self.workers_share_cores = backend.workers, backend.workers_share_cores
        vocabulary = checkpoint.vocabulary
        self.capabilities = Capabilities(
            languages=tuple(vocabulary.languages) or ("en",),
            detects_language=vocabulary.multilingual,
            language_hint=True,
            language_shortlist=True,
            segment_timestamps=True,
            word_timestamps=True,
            translation=self._traits.translates,
            prompt=True,
            beam_search=True,
            temperature=True,
            logprobs=True,
            live_words=True,
        )

    def new_engine(self, worker_index: int, max_rows: int | None = None) -> "WhisperEngine":
        return WhisperEngine(self._checkpoint, self.new_runtime(worker_index, max_rows), self._fold)

    def new_runtime(self, worker_index: int, max_rows: int | None = None) -> Rows:
        make = functools.partial(Rows, self._checkpoint, self._traits)
        values = cached_values(self._checkpoint)
        return self._backend.new_worker(worker_index, values, make, max_rows)

    def close(self) -> None:
        self._backend.close()


@dataclass
class _Task:
    rows: list[int]
    encoding: Iterator[None]
    decoding: Steps[WindowResult]
    feeds: list[Feed] = field(default_factory=list)  # empty until the audio is encoded


class WhisperEngine:
    def __init__(self, checkpoint: Checkpoint, runtime: Rows, fold: bool) -> None:
        self.capacity = runtime.rows
        self._checkpoint = checkpoint
        self._runtime = runtime
        self._fold = fold
        self._tasks: dict[int, _Task] = {}
        self._dropped: deque[int] = deque()

    def rows_for(self, window: Window) -> int:
        beams = 1 if window.is_guess else window.options.beam_size
        return min(self.capacity, max(1, beams))

    def admit(self, key: int, window: Window) -> None:
        self._forget_dropped()
        taken = {row for task in self._tasks.values() for row in task.rows}
        rows = [row for row in range(self.capacity) if row not in taken][: self.rows_for(window)]
        fold = plan_fold(len(window.samples), self._fold, self._runtime.traits.anchors)

        def encode() -> Iterator[None]:
            mel_bins = self._checkpoint.dimensions.mel_bins
            features = log_mel(window.samples, mel_bins, fold.convolved_positions)
            yield from self._runtime.encode(features, fold, rows[0])
            for row in rows[1:]:
                self._runtime.copy_audio(rows[0], row)

        decoder = WindowDecoder(window, rows, self._checkpoint, self._runtime)
        self._tasks[key] = _Task(rows, encode(), decoder.run())

    def drop(self, key: int) -> None:
        self._dropped.append(key)

    def rest(self) -> None:
        self._forget_dropped()
        self._runtime.rest()

    def step(self, keys: Sequence[int]) -> Outcomes:
        """Encoding comes first: the more windows decode together, the less each one costs."""
        self._forget_dropped()
        tasks = {key: self._tasks[key] for key in keys if key in self._tasks}
        unencoded = [key for key, task in tasks.items() if not task.feeds]
        outcomes = {} if unencoded or not tasks else self._decode(tasks)
        for key in unencoded[: self._runtime.encoder_batch]:
            outcomes |= self._encode(key)
        for key in outcomes:
            del self._tasks[key]
        return outcomes

    def _encode(self, key: int) -> Outcomes:
        task = self._tasks[key]
        try:
            if next(task.encoding, task) is task:
                task.feeds = next(task.decoding)
        except MemoryError:
            raise  # this window is not at fault, so the pool tries it again
        except Exception as error:
            return {key: error}
        return {}

    def _decode(self, tasks: dict[int, _Task]) -> Outcomes:
        batch, tokens = {}, 0
        for key, task in tasks.items():
            if tokens < _STEP_TOKENS_A_ROW * max(16, self.capacity):
                batch[key] = task
                tokens += sum(len(feed.tokens) for feed in task.feeds)
        try:
            answers = iter(self._runtime.decode([f for task in batch.values() for f in task.feeds]))
        except MemoryError:
            raise
        except Exception as error:
            if len(batch) == 1:
                return dict.fromkeys(batch, error)
            # A feed may safely be run twice. Running each window alone finds the one at fault.
            alone = (self._decode({key: task}) for key, task in batch.items())
            return {key: outcome for outcomes in alone for key, outcome in outcomes.items()}
        outcomes: Outcomes = {}
        for key, task in batch.items():
            own_answers = [next(answers) for _ in task.feeds]
            try:
                task.feeds = task.decoding.send(_checked(own_answers))
            except StopIteration as finished:
                outcomes[key] = finished.value
            except Exception as error:
                outcomes[key] = error
        return outcomes

    def _forget_dropped(self) -> None:
        while self._dropped:
            self._tasks.pop(self._dropped.popleft(), None)


def _checked(answers: list[Candidates]) -> list[Candidates]:
    if any(math.isnan(logprob) for answer in answers for logprob in answer.logprobs):
        raise EngineError("the model's output is not a number")
    return answers
