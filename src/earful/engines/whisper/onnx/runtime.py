"""Whisper on the CPU, through ONNX Runtime."""

import functools
import json
import math
import mmap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earful.engines.whisper.fold import Fold, find_anchors
from earful.engines.whisper.onnx.scoring import Scorer
from earful.engines.whisper.runtime import Candidates, Feed
from earful.host.onnx import Session, open_session
from earful.host.resources import usable_cores, usable_memory_bytes
from earful.models.store.cache import built_once, cache_root
from earful.models.whisper.checkpoint import AUDIO_POSITIONS, Checkpoint, Dimensions
from earful.settings import EngineSettings
from earful.window import Floats

GRAPH_VERSION = 3
_MAX_ROWS = 16  # beyond this, a CPU gains nothing from a larger batch
_CACHE_SHARE_OF_MEMORY = 0.25


class OnnxWeights:
    """The sessions, which every worker runs at once."""

    def __init__(self, checkpoint: Checkpoint, settings: EngineSettings) -> None:
        self.sizes = checkpoint.dimensions
        self.alignment_heads = checkpoint.alignment_heads
        self.scorer = Scorer(checkpoint.vocabulary)
        self.quantized = settings.precision == "int8"
        self.workers = settings.workers
        threads = settings.threads or usable_cores()

        def build(folder: Path) -> None:
            from earful.engines.whisper.onnx.graphs import build_graphs  # onnx is slow to import

            build_graphs(checkpoint, self.quantized, folder)
            anchors = _anchors_of(open_session(folder / "encoder.onnx", threads), self.sizes)
            (folder / "anchors.json").write_text(json.dumps(anchors))

        root, kind = cache_root(settings.cache_dir), f"onnx-{settings.precision}"
        folder = built_once(root, kind, GRAPH_VERSION, checkpoint.files, build)
        self.anchors: list[int] = json.loads((folder / "anchors.json").read_text())
        # A session counts its caller as one of its threads, and every worker is a caller.
        session_threads = max(1, threads - settings.workers + 1)
        self.encoder = open_session(folder / "encoder.onnx", session_threads)
        self.decoder = open_session(folder / "decoder.onnx", session_threads)
        self.description = f"Whisper on the CPU, {settings.precision}, {threads} threads"

    def new_runtime(self, worker_index: int) -> "OnnxRuntime":
        sizes = self.sizes
        channel_bytes = AUDIO_POSITIONS * (1 if self.quantized else 4) + sizes.text_positions * 4
        row_bytes = 2 * sizes.decoder_layers * sizes.width * channel_bytes
        budget_bytes = usable_memory_bytes() * _CACHE_SHARE_OF_MEMORY / self.workers
        return OnnxRuntime(self, max(1, min(_MAX_ROWS, int(budget_bytes / row_bytes))))

    def close(self) -> None:
        del self.encoder, self.decoder


class _Caches:
    """Every row's keys and values at full size. Only the pages in use take memory."""

    def __init__(self, weights: OnnxWeights, rows: int) -> None:
        sizes = weights.sizes
        heads, head_width = sizes.decoder_heads, sizes.decoder_head_width

        def caches(side: str, positions: int, dtype: type) -> dict[str, NDArray[Any]]:
            return {
                f"{side}.{layer}.{part}": _lazy_zeros((rows, heads, positions, head_width), dtype)
                for layer in range(sizes.decoder_layers)
                for part in ("keys", "values")
            }

        self.text = caches("text", sizes.text_positions, np.float32)
        self.audio = caches("audio", AUDIO_POSITIONS, np.int8 if weights.quantized else np.float32)
        self.audio_scales = np.ones((len(self.audio), rows, sizes.width), np.float32)
        self.audio_lengths = np.ones(rows, np.int32)
        self.unpadded_lengths = np.ones(rows, np.int32)
        self.log_weights = np.zeros((rows, AUDIO_POSITIONS), np.float32)
        query_shape = (rows, sizes.text_positions, len(weights.alignment_heads), head_width)
        self.queries = _lazy_zeros(query_shape, np.float32)
        self.bindings: dict[tuple[int, int], Any] = {}


class OnnxRuntime:
    encoder_batch = 1  # one window already keeps the cores busy

    def __init__(self, weights: OnnxWeights, rows: int) -> None:
        self.rows = rows
        self.anchors: Sequence[int] = weights.anchors
        self._weights = weights

    @functools.cached_property
    def _caches(self) -> _Caches:
        return _Caches(self._weights, self.rows)

    def rest(self) -> None:
        vars(self).pop("_caches", None)

    def encode(self, features: Floats, fold: Fold, row: int) -> Iterator[None]:
        sizes = self._weights.sizes
        run = functools.partial(_run_stage, self._weights.encoder, fold)
        states = features
        for stage in range(1 + sizes.encoder_layers):
            states = run(stage, states)
            yield
        for layer in range(sizes.decoder_layers):
            self._store_audio(run(1 + sizes.encoder_layers + layer, states), layer, row)
            yield
        self._caches.audio_lengths[row] = len(states)
        self._caches.unpadded_lengths[row] = fold.audio_positions
        self._caches.log_weights[row, : len(states)] = fold.log_weights

    def _store_audio(self, keys_and_values: Floats, layer: int, row: int) -> None:
        caches, sizes = self._caches, self._weights.sizes
        if self._weights.quantized:
            highest, lowest = keys_and_values.max(axis=0), keys_and_values.min(axis=0)
            # Softmax ignores a shift of all keys, and centred keys lose less to rounding.
            centre = (highest + lowest) / 2
            centre[sizes.width :] = 0
            scales = np.maximum(np.maximum(highest - centre, centre - lowest), 1e-12) / 127
            keys_and_values -= centre
            keys_and_values *= 1 / scales
            np.rint(keys_and_values, out=keys_and_values)
            caches.audio_scales[2 * layer : 2 * layer + 2, row] = scales.reshape(2, -1)
        length = len(keys_and_values)
        by_head = keys_and_values.reshape(length, 2, sizes.decoder_heads, -1).transpose(1, 2, 0, 3)
        caches.audio[f"audio.{layer}.keys"][row, :, :length] = by_head[0]
        caches.audio[f"audio.{layer}.values"][row, :, :length] = by_head[1]

    def decode(self, feeds: Sequence[Feed]) -> list[Candidates]:
        logits, score = self.logits(feeds), self._weights.scorer.score
        answers = [
            score(logits[f.row], f.choice) if f.tokens else Candidates((), ()) for f in feeds
        ]
        return [
            answer._replace(attention=self._attention(feed)) if feed.attention else answer
            for feed, answer in zip(feeds, answers, strict=True)
        ]

    def logits(self, feeds: Sequence[Feed]) -> dict[int, Floats]:
        """By row. Single tokens share one pass; each longer feed takes its own."""
        singles = [feed for feed in feeds if len(feed.tokens) == 1]
        passes = [[feed] for feed in feeds if len(feed.tokens) > 1] + ([singles] if singles else [])
        return {
            feed.row: row_logits
            for batch in passes
            for feed, row_logits in zip(batch, self._run(batch), strict=True)
        }

    def _run(self, feeds: Sequence[Feed]) -> Floats:
        caches, count = self._caches, len(feeds[0].tokens)
        rows = np.array([feed.row for feed in feeds])
        first, stop = int(rows.min()), int(rows.max()) + 1
        positions = np.array([feed.position for feed in feeds])[:, None] + np.arange(count)

        def on_grid(values: Any, dtype: type, *trailing: int) -> NDArray[Any]:
            grid: NDArray[Any] = np.zeros((stop - first, *trailing), dtype)
            grid[rows - first] = values
            return grid

        packed = np.arange(positions.size).reshape(positions.shape)
        audio_span = caches.audio_lengths[rows].max()
        inputs = {
            "tokens": np.array([feed.tokens for feed in feeds], np.int64).ravel(),
            "positions": positions.ravel(),
            "spread": on_grid(packed, np.int64, count),
            "pack": ((rows - first)[:, None] * count + np.arange(count)).ravel(),
            "scored": packed[:, -1].copy(),
            "fed_counts": on_grid(count, np.int32),
            "text_last": on_grid(positions[:, -1], np.int32),
            "text_span": np.array(positions.max() + 1, np.int32),
            "audio_last": on_grid(caches.audio_lengths[rows] - 1, np.int32),
            "audio_span": np.array(audio_span, np.int32),
            "audio_bias": caches.log_weights[first:stop, None, None, :audio_span].repeat(count, 2),
            "nothing": np.empty((stop - first, 0, self._weights.sizes.width), np.float32),
        }
        if self._weights.quantized:
            inputs["audio_scales"] = caches.audio_scales.take(rows, axis=1)
        # With VNNI, ONNX Runtime rounds a product with one row differently from one with several.
        # A lone token is therefore computed twice, so that its result is the one it has in a batch.
        copies = 2 if self._weights.quantized and positions.size == 1 else 1
        for name in ("tokens", "positions", "pack"):
            inputs[name] = inputs[name].repeat(copies)
        logits = np.empty((len(feeds), self._weights.sizes.vocabulary_size), np.float32)
        queries = np.empty((positions.size * copies, *caches.queries.shape[2:]), np.float32)
        binding = self._binding(first, stop)
        for name, values in inputs.items():
            binding.bind_cpu_input(name, values)
        _bind_output(binding, "logits", logits)
        _bind_output(binding, "queries", queries)
        self._weights.decoder.run_with_iobinding(binding)
        caches.queries[rows.repeat(count), positions.ravel()] = queries[: positions.size]
        return logits

    def _binding(self, first_row: int, stop_row: int) -> Any:
        """Binds each cache as both input and output, so that attention updates it in place."""
        caches = self._caches
        if (first_row, stop_row) not in caches.bindings:
            binding = caches.bindings[first_row, stop_row] = self._weights.decoder.io_binding()
            for name, cache in (caches.text | caches.audio).items():
                binding.bind_cpu_input(name, cache[first_row:stop_row])
                _bind_output(binding, f"{name}.updated", cache[first_row:stop_row])
        return caches.bindings[first_row, stop_row]

    def copy_audio(self, source_row: int, target_row: int) -> None:
        caches = self._caches
        length = caches.audio_lengths[target_row] = caches.audio_lengths[source_row]
        caches.log_weights[target_row] = caches.log_weights[source_row]
        caches.audio_scales[:, target_row] = caches.audio_scales[:, source_row]
        for cache in caches.audio.values():
            cache[target_row, :, :length] = cache[source_row, :, :length]

    def copy_history(self, source_row: int, target_row: int, length: int) -> None:
        self._caches.queries[target_row, :length] = self._caches.queries[source_row, :length]
        for cache in self._caches.text.values():
            cache[target_row, :, :length] = cache[source_row, :, :length]

    def _attention(self, feed: Feed) -> Floats:
        caches, row = self._caches, feed.row
        keys = [
            caches.audio[f"audio.{layer}.keys"][row, head, : caches.unpadded_lengths[row]]
            for layer, head in self._weights.alignment_heads
        ]
        queries = caches.queries[row, feed.attention].transpose(1, 0, 2)
        queries = queries * self._weights.sizes.decoder_head_width**-0.5
        scores: Floats = queries @ np.array(keys, np.float32).transpose(0, 2, 1)
        return scores


def _run_stage(encoder: Session, fold: Fold, stage: int, x: Floats) -> Floats:
    plan = {name: getattr(fold, name) for name in ("positions", "sources", "log_weights")}
    result: Floats = encoder.run(None, plan | {"stage": np.array(stage), "x": x})[0]
    return result


def _anchors_of(encoder: Session, sizes: Dimensions) -> tuple[int, ...]:
    def late_states(x: Floats, fold: Fold) -> Floats:
        for stage in range(sizes.encoder_layers):
            x = _run_stage(encoder, fold, stage, x)
        return x

    return find_anchors(sizes.mel_bins, late_states)


def _bind_output(binding: Any, name: str, array: NDArray[Any]) -> None:
    binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)


def _lazy_zeros(shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
    """Unlike np.zeros it avoids huge pages, which would make a sparsely used cache resident."""
    pages = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    if hasattr(mmap, "MADV_NOHUGEPAGE") and Path("/sys/kernel/mm/transparent_hugepage").exists():
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, dtype).reshape(shape)
