"""Voxtral's continuous batch: windows are encoded one after another, and decoded together."""

import functools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from earful.engines import judgements
from earful.engines.base import Outcomes
from earful.engines.networks.llama import cached_values
from earful.engines.voxtral.decoder import Decoder, Decoding
from earful.engines.voxtral.offline import Offline
from earful.engines.voxtral.realtime import Realtime
from earful.engines.voxtral.variant import Encoding, Variant
from earful.errors import EngineError
from earful.kernels.interface import Operations, Weights
from earful.kernels.opening import Backend
from earful.models.voxtral.checkpoint import END, Checkpoint
from earful.window import Window, WindowResult


def variant_of(checkpoint: Checkpoint) -> Variant:
    return Realtime(checkpoint) if checkpoint.layout.is_realtime else Offline(checkpoint)


class VoxtralModel:
    def __init__(self, checkpoint: Checkpoint, backend: Backend) -> None:
        self._checkpoint, self._backend = checkpoint, backend
        self._variant = variant_of(checkpoint)
        self.capabilities = self._variant.capabilities
        self.description = f"{self._variant.name} on {backend.description}"
        self.workers, self.workers_share_cores = backend.workers, backend.workers_share_cores

    def new_engine(self, worker_index: int, max_rows: int | None = None) -> "VoxtralEngine":
        decoder_values = cached_values(self._checkpoint.layout.decoder, self._variant.decoder_slots)
        values = self._variant.encoder_values + decoder_values
        make = functools.partial(VoxtralEngine, self._checkpoint)
        return self._backend.new_worker(worker_index, values, make, max_rows)

    def close(self) -> None:
        self._backend.close()


class VoxtralEngine:
    def __init__(
        self, checkpoint: Checkpoint, operations: Operations, weights: Weights, rows: int
    ) -> None:
        self.capacity = rows
        self._checkpoint, self._operations, self._weights = checkpoint, operations, weights
        self._variant = variant_of(checkpoint)
        self._encodings: dict[int, Encoding] = {}
        self._decodings: dict[int, Decoding] = {}  # of the windows that have been heard
        self._dropped: deque[int] = deque()
        self._make_caches()

    def rows_for(self, window: Window) -> int:
        return 1

    def admit(self, key: int, window: Window) -> None:
        self._forget_dropped()
        self._encodings[key] = Encoding(window, self._variant.plan(window))

    def drop(self, key: int) -> None:
        self._dropped.append(key)

    def rest(self) -> None:
        self._forget_dropped()
        if not self._operations.wants_fixed_shapes:
            self._make_caches()  # which take no memory until they are used
        self._operations.rest()

    def step(self, keys: Sequence[int]) -> Outcomes:
        """Encoding comes first: the more windows decode together, the less each one costs."""
        self._forget_dropped()
        keys = [key for key in keys if key in self._encodings]
        batch = [key for key in keys if key not in self._decodings] or keys
        try:
            if batch and batch[0] in self._decodings:
                self._decoder.step([self._decodings[key] for key in batch])
            elif batch:
                self._encode(batch)
            outcomes = {key: found for key in batch if (found := self._outcome(key))}
        except Exception as error:
            # Running out of memory is no window's fault: the pool tries them again on fewer rows.
            if isinstance(error, MemoryError) or self._operations.is_out_of_memory(error):
                raise MemoryError("the device is out of memory") from error
            outcomes = dict.fromkeys(batch, error)
        for key in outcomes:
            self._forget(key)
        return outcomes

    def _make_caches(self) -> None:
        device = self._operations, self._weights, self.capacity
        self._encoder = self._variant.new_encoder(*device)
        self._decoder = Decoder(self._checkpoint, self._variant, *device)

    def _encode(self, keys: Sequence[int]) -> None:
        self._encoder.step([self._encodings[key] for key in keys])
        for key in keys:
            if self._encodings[key].audio:
                self._decodings[key] = self._decoder.begin(self._encodings[key])

    def _outcome(self, key: int) -> WindowResult | Exception | None:
        """None while the window has further to go."""
        if (decoding := self._decodings.get(key)) is None:
            return None
        window, written = decoding.encoding.window, decoding.written
        if written and math.isnan(written[-1].logprob):
            return EngineError("the model's output is not a number")
        if (
            len(decoding.row.done) >= decoding.encoding.plan.positions
            or (written and written[-1].id == END)
            or self._variant.is_stuck(written)
        ):
            return self._variant.result(window, written)
        # One token more than `max_tokens` shows that the text was cut. It must also be too long
        # to be mistaken for a phrase that the model made up.
        spoken = sum(token.is_spoken for token in written) if window.options.max_tokens else 0
        if spoken > window.options.max_tokens and not judgements.could_be_stock_phrase(spoken):
            return replace(self._variant.result(window, written), gaps=())
        return None

    def _forget(self, key: int) -> None:
        if encoding := self._encodings.pop(key, None):
            self._encoder.drop(encoding)
        if decoding := self._decodings.pop(key, None):
            self._decoder.drop(decoding)

    def _forget_dropped(self) -> None:
        while self._dropped:
            self._forget(self._dropped.popleft())
