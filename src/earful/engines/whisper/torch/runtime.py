"""Whisper on a GPU, through PyTorch. A step waits for the device once, at its end."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from earful.engines.whisper.fold import Fold
from earful.engines.whisper.runtime import Candidates, Feed
from earful.engines.whisper.torch.network import Caches, Fed, Network, bucketed
from earful.engines.whisper.torch.scoring import TorchScorer
from earful.window import Floats

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

# Larger batches encode no faster, and would make a short request wait.
_ENCODER_BATCH = {"cuda": 16, "mps": 2, "cpu": 2}
_GRID_ROW_STEP = 8


class _Clip(NamedTuple):
    row: int
    features: Floats
    fold: Fold

    @property
    def slots(self) -> int:
        return bucketed(len(self.fold.positions))


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has a class for it."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


class TorchRuntime:
    def __init__(self, network: Network, rows: int) -> None:
        self.rows = rows
        self.anchors: Sequence[int] = network.anchors
        self.encoder_batch = min(rows, _ENCODER_BATCH[network.device.type])
        self._network = network
        self._caches = Caches(network, rows)
        self._scorer = TorchScorer(network.vocabulary, network.device)
        self._waiting: dict[int, _Clip] = {}
        self._held: dict[int, Fold] = {}
        self._batch_limits = {"encoder": self.encoder_batch, "decoder": rows}

    def rest(self) -> None:
        if self._network.device.type != "cpu":
            getattr(torch, self._network.device.type).empty_cache()

    def encode(self, features: Floats, fold: Fold, row: int) -> Iterator[None]:
        """Pauses once, so that other windows can join. The first to go on encodes them all."""
        clip = self._waiting[row] = _Clip(row, features, fold)
        try:
            yield
            if self._waiting.get(row) is clip:
                peers = [other for other in self._waiting.values() if other.slots == clip.slots]
                self._in_batches("encoder", self._encode, peers)
        finally:
            if self._waiting.get(row) is clip:  # the window was dropped
                del self._waiting[row]

    def _encode(self, clips: Sequence[_Clip]) -> list[None]:
        network, slots = self._network, clips[0].slots
        shape = (len(clips), slots, network.sizes.width)
        x = torch.zeros(shape, dtype=network.dtype, device=network.device)
        bias = np.full((len(clips), 1, 1, slots), -np.inf, np.float32)
        for index, (_, features, fold) in enumerate(clips):
            length = len(fold.positions)
            inputs = map(self._sent, (features, fold.positions, fold.sources))
            x[index, :length] = network.embed_audio(*inputs)
            bias[index, ..., :length] = fold.log_weights
        rows = self._sent([clip.row for clip in clips])
        network.encode(x, self._sent(bias).to(network.dtype), rows, self._caches)
        for clip in clips:
            self._held[clip.row] = self._waiting.pop(clip.row).fold
        return []

    def decode(self, feeds: Sequence[Feed]) -> list[Candidates]:
        parts: dict[tuple[int, str], Tensor] = {}
        for batch in _passes(feeds):
            scored = self._in_batches("decoder", self._score, batch)
            parts |= {(feed.row, "tokens"): own for feed, own in zip(batch, scored, strict=True)}
        watched = [feed for feed in feeds if feed.attention]
        scores = self._in_batches("decoder", lambda some: list(map(self._attention, some)), watched)
        parts |= {(feed.row, "attention"): own for feed, own in zip(watched, scores, strict=True)}
        flat = torch.cat([part.flatten() for part in parts.values()]).cpu().numpy()
        edges = list(itertools.accumulate(part.numel() for part in parts.values()))
        fetched = {
            key: values.reshape(part.shape)
            for (key, part), values in zip(parts.items(), np.split(flat, edges), strict=False)
        }
        return [
            self._candidates(feed, fetched.get((feed.row, "tokens")))._replace(
                attention=fetched.get((feed.row, "attention"))
            )
            for feed in feeds
        ]

    def _candidates(self, feed: Feed, values: Floats | None) -> Candidates:
        if values is None:
            return Candidates((), ())
        if feed.choice is None:
            vocabulary = self._network.vocabulary
            return Candidates(range(vocabulary.end, vocabulary.first_timestamp), values.tolist())
        tokens, logprobs = values[:, : feed.choice.count]
        return Candidates(tokens.astype(int).tolist(), logprobs.tolist())

    def _score(self, feeds: Sequence[Feed]) -> list[Tensor]:
        """The feeds with a choice come first."""
        logits, choices = self._logits(feeds), [feed.choice for feed in feeds if feed.choice]
        chosen = self._scorer.choose(logits[: len(choices)], choices).unbind() if choices else ()
        return [*chosen, *self._scorer.controls(logits[len(choices) :]).unbind()]

    def logits(self, feeds: Sequence[Feed]) -> dict[int, Floats]:
        """By row, for comparisons with other implementations."""
        return dict(zip((f.row for f in feeds), self._logits(feeds).cpu().numpy(), strict=True))

    def _logits(self, feeds: Sequence[Feed]) -> Tensor:
        packed = [
            (token, feed.position + column, feed.row, column)
            for feed in feeds
            for column, token in enumerate(feed.tokens)
        ]
        tokens, positions, rows, columns = self._sent(packed).T
        counts = [len(feed.tokens) for feed in feeds]
        row_count = (max(feed.row for feed in feeds) // _GRID_ROW_STEP + 1) * _GRID_ROW_STEP
        fed = Fed(
            tokens, positions, rows, columns,
            scored=self._sent(np.cumsum(counts) - 1),
            grid=(min(self.rows, row_count), max(counts)),
            text_span=bucketed(max(feed.position + len(feed.tokens) for feed in feeds)),
            audio_span=bucketed(max(len(self._held[feed.row].positions) for feed in feeds)),
        )  # fmt: skip
        return self._network.decode(fed, self._caches)

    def _attention(self, feed: Feed) -> Tensor:
        caches, length = self._caches, self._held[feed.row].audio_positions
        heads = self._network.alignment_heads
        keys = torch.stack(
            [caches.audio[layer, 0, feed.row, head, :length] for layer, head in heads]
        )
        queries = caches.queries[:, feed.row, feed.attention.start : feed.attention.stop]
        scale: float = keys.shape[-1] ** -0.5
        return (queries.float() * scale) @ keys.float().transpose(1, 2)

    def copy_audio(self, source_row: int, target_row: int) -> None:
        caches = self._caches
        caches.audio[:, :, target_row] = caches.audio[:, :, source_row]
        caches.audio_bias[target_row] = caches.audio_bias[source_row]
        caches.text[:, :, target_row].zero_()
        self._held[target_row] = self._held[source_row]

    def copy_history(self, source_row: int, target_row: int, length: int) -> None:
        text, queries = self._caches.text, self._caches.queries
        text[:, :, target_row, :, :length] = text[:, :, source_row, :, :length]
        queries[:, target_row, :length] = queries[:, source_row, :length]

    def _sent(self, values: Any) -> Tensor:
        return torch.as_tensor(values).to(self._network.device, non_blocking=True)

    def _in_batches(
        self, stage: str, run: Callable[[Sequence[T]], list[R]], items: Sequence[T]
    ) -> list[R]:
        """When memory runs out, this stage's batches are halved from then on."""
        results: list[R] = []
        while batch := items[: self._batch_limits[stage]]:
            try:
                results += run(batch)
                items = items[len(batch) :]
                continue
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            self._batch_limits[stage] = len(batch) // 2
            log.warning("out of memory in a batch of %d in the %s", len(batch), stage)
            if len(batch) == 1:
                del self._caches  # the pool retries its windows on a runtime with fewer rows
                raise MemoryError("the GPU is out of memory")
            self.rest()
        return results


def _passes(feeds: Sequence[Feed]) -> list[list[Feed]]:
    """Single tokens pass apart from prompts, which would widen the grid for all."""
    ordered = sorted(feeds, key=lambda feed: feed.choice is None)
    singles = [feed for feed in ordered if len(feed.tokens) == 1]
    return [singles, [feed for feed in ordered if len(feed.tokens) > 1]]
