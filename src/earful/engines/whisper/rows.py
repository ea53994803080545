"""One worker's decoder rows, on any device. A row holds a window's audio and a token history."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from earful.engines.networks.whisper.encoder import Clip
from earful.engines.networks.whisper.fold import Fold
from earful.engines.whisper.network import Decoder, Encoder
from earful.engines.whisper.runtime import Candidates, Feed, Traits
from earful.kernels.batches import ShrinkingBatches
from earful.kernels.interface import Operations, Pick, Tensor, Weights
from earful.models.whisper.checkpoint import Checkpoint
from earful.window import Floats


class Rows:
    def __init__(
        self,
        checkpoint: Checkpoint,
        traits: Traits,
        operations: Operations,
        weights: Weights,
        rows: int,
    ) -> None:
        self.rows, self.traits = rows, traits
        self.encoder_batch = min(rows, operations.window_batch)
        vocabulary = checkpoint.vocabulary
        controls = range(vocabulary.end, vocabulary.first_timestamp)
        self._every_control = Pick(range(vocabulary.size), listed=controls)
        self._operations = operations
        self._encoder = Encoder(checkpoint.dimensions, operations, weights)
        self._new_decoder = functools.partial(Decoder, checkpoint, operations, weights, rows)
        self._decoder = self._new_decoder()
        self._encoder_batches = ShrinkingBatches(operations, "encoder", self.encoder_batch)
        self._decoder_batches = ShrinkingBatches(operations, "decoder", rows)
        self._waiting: dict[int, Clip] = {}
        self._held: dict[int, Fold] = {}

    def rest(self) -> None:
        if not self._operations.wants_fixed_shapes:
            self._decoder = self._new_decoder()  # whose caches take no memory until they are used
        self._operations.rest()

    def encode(self, features: Floats, fold: Fold, row: int) -> Iterator[None]:
        """Fills a row with audio, pausing after each short piece of work."""
        clip, self._held[row] = Clip(row, features, fold), fold
        if self.encoder_batch == 1:
            return self._encoder.encode([clip], self._decoder.audio)
        return self._encode_with_others(clip)

    def _encode_with_others(self, clip: Clip) -> Iterator[None]:
        """Pauses once, so that other windows can join. The first to go on encodes them all."""
        self._waiting[clip.row] = clip
        try:
            yield
            if self._waiting.get(clip.row) is clip:
                slots_for = self._encoder.slots_for
                waiting, slots = self._waiting.values(), slots_for(clip.fold)
                with self._freeing_caches_on_memory_error():
                    peers = [other for other in waiting if slots_for(other.fold) == slots]
                    self._encoder_batches.run(self._encode_at_once, peers)
        finally:
            if self._waiting.get(clip.row) is clip:  # the window was dropped
                del self._waiting[clip.row]

    def _encode_at_once(self, clips: Sequence[Clip]) -> list[None]:
        pauses = list(self._encoder.encode(clips, self._decoder.audio))
        for clip in clips:
            del self._waiting[clip.row]
        return pauses

    def decode(self, feeds: Sequence[Feed]) -> list[Candidates]:
        with self._freeing_caches_on_memory_error():
            run = self._decoder_batches.run
            picked = [found for own in self._passes(feeds) for found in run(self._pick, own)]
            watched = [feed for feed in feeds if feed.attention]
            scores = run(lambda some: list(map(self._scores, some)), watched)
        tensors = [*(tensor for _, tensor in picked), *itertools.chain(*scores)]
        fetched = iter(self._operations.fetch(tensors))
        answers = {feed.row: Candidates((), ()) for feed in feeds}
        for picks, _ in picked:
            for (row, pick), found in zip(picks.items(), next(fetched), strict=True):
                tokens, logprobs = found.reshape(2, -1)[:, : pick.length]
                answers[row] = Candidates(tokens.astype(int).tolist(), logprobs.tolist())
        for feed, heads in zip(watched, scores, strict=True):
            attention = np.stack([next(fetched) for _ in heads])
            answers[feed.row] = answers[feed.row]._replace(attention=attention)
        return [answers[feed.row] for feed in feeds]

    def logits(self, feeds: Sequence[Feed]) -> dict[int, Floats]:
        """By row, for comparisons with other implementations."""
        (logits,) = self._operations.fetch([self._logits(feeds)])
        return dict(zip((feed.row for feed in feeds), logits, strict=True))

    def copy_audio(self, source_row: int, target_row: int) -> None:
        self._held[target_row] = self._held[source_row]
        self._decoder.audio.copy_states(source_row, target_row)

    def copy_history(self, source_row: int, target_row: int, length: int) -> None:
        for cache in self._decoder.text_caches:
            cache.copy_slots(source_row, target_row, length)
        self._decoder.audio.copy_scores(source_row, target_row, length)

    def _passes(self, feeds: Sequence[Feed]) -> list[list[Feed]]:
        """With fixed shapes, one long feed would pad all the others, so the long ones go apart."""
        fed = [feed for feed in feeds if feed.tokens]
        if not self._operations.wants_fixed_shapes:
            return [fed]
        return [[feed for feed in fed if (len(feed.tokens) > 1) == long] for long in (False, True)]

    def _pick(self, feeds: Sequence[Feed]) -> list[tuple[dict[int, Pick], Tensor]]:
        picks = {feed.row: feed.choice or self._every_control for feed in feeds}
        return [(picks, self._operations.pick(self._logits(feeds), list(picks.values())))]

    def _logits(self, feeds: Sequence[Feed]) -> Tensor:
        return self._decoder.logits(
            tokens=[token for feed in feeds for token in feed.tokens],
            rows=[feed.row for feed in feeds for _ in feed.tokens],
            positions=[feed.position + at for feed in feeds for at in range(len(feed.tokens))],
            scored=[stop - 1 for stop in itertools.accumulate(len(feed.tokens) for feed in feeds)],
        )

    def _scores(self, feed: Feed) -> list[Tensor]:
        length = self._held[feed.row].audio_positions
        return self._decoder.audio.scores(feed.row, feed.attention, length)

    @contextlib.contextmanager
    def _freeing_caches_on_memory_error(self) -> Iterator[None]:
        """The pool then tries the windows again on fewer rows, which need this memory."""
        try:
            yield
        except MemoryError:
            del self._decoder
            raise
