"""Voxtral 3B: Whisper's encoder hears a whole window, and the decoder then writes its text."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from earful.engines import judgements
from earful.engines.base import Capabilities
from earful.engines.networks.whisper.encoder import Clip, Encoder
from earful.engines.networks.whisper.features import log_mel
from earful.engines.networks.whisper.fold import plan_fold
from earful.engines.voxtral.variant import Encoding, Plan, projected
from earful.kernels.interface import Operations, Weights
from earful.models.voxtral import checkpoint as controls
from earful.models.voxtral.checkpoint import Checkpoint
from earful.models.voxtral.layout import FRAMES_PER_TOKEN, OFFLINE_FRAMES, Layout, languages_of
from earful.text.words import compression_ratio, spaced
from earful.transcript import Segment, Skipped, Token
from earful.window import Floats, Window, WindowResult

_AUDIO_POSITIONS = OFFLINE_FRAMES // FRAMES_PER_TOKEN
_OPENING = [controls.START, controls.INSTRUCTION, controls.AUDIO_START]
_TRANSLATE = "Translate this to English."
_MOST_TOKENS = 448
_LONGEST_TASK = len(_TRANSLATE) + 1  # in tokens, even if each were one letter


class Offline:
    name = "Voxtral"
    decoder_slots = len(_OPENING) + _AUDIO_POSITIONS + _LONGEST_TASK + _MOST_TOKENS
    encoder_values = 0
    likeliest_token: int | None = None

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._encoded: dict[str, list[int]] = {"": []}
        self.capabilities = Capabilities(
            languages=tuple(languages_of(checkpoint.layout.architecture)),
            language_hint=True,
            translation=True,
            logprobs=True,
            verbatim=True,
        )

    def new_encoder(self, operations: Operations, weights: Weights, rows: int) -> "_Encoder":
        return _Encoder(self._checkpoint.layout, operations, weights)

    def plan(self, window: Window) -> Plan:
        if window.options.translate:
            task = [*self._tokens_of(_TRANSLATE), controls.INSTRUCTION_END]
        else:
            language = self._tokens_of(f"lang:{window.language}" if window.language else "")
            task = [controls.INSTRUCTION_END, *language, controls.TRANSCRIBE]
        prompt = [*_OPENING, *[controls.AUDIO] * _AUDIO_POSITIONS, *task]
        return Plan(prompt, len(prompt) + _MOST_TOKENS - 1, audio_from=len(_OPENING))

    def settled_positions(self, sample_count: int) -> int:
        return 0

    def conditions(self, delays: Sequence[int]) -> list[Floats]:
        return []

    def is_stuck(self, written: Sequence[Token]) -> bool:
        return judgements.ends_in_repeats([token.id for token in written])

    def result(self, window: Window, written: Sequence[Token]) -> WindowResult:
        """The model times nothing, so its text lasts as long as the window's speech."""
        span, result = window.tightened(0.0, window.duration_s), WindowResult((), window.language)
        if self.is_stuck(written):
            looped = Skipped(*span, judgements.LOOPED)
            result = replace(result, dropped=(looped,), ending="unfinished")
            written = _before_loop(written)
        elif len(written) >= _MOST_TOKENS and written[-1].id != controls.END:
            result = replace(result, ending="unfinished")
        tokens = [token for token in written if token.piece]
        text = b"".join(token.piece for token in tokens).decode(errors="ignore")
        if not text.strip():
            return result
        if spaced(text) != text:
            tokens[0] = tokens[0]._replace(piece=b" " + tokens[0].piece)
        segment = Segment(
            spaced(text).rstrip(), *span, tuple(tokens), language=window.language,
            avg_logprob=statistics.fmean(token.logprob for token in tokens),
            compression_ratio=compression_ratio(text),
        )  # fmt: skip
        return replace(result, segments=(segment,))

    def _tokens_of(self, text: str) -> list[int]:
        if text not in self._encoded:
            self._encoded[text] = self._checkpoint.encode(text)
        return self._encoded[text]


def _before_loop(written: Sequence[Token]) -> Sequence[Token]:
    """Up to the end of the first round of the phrase that repeats."""
    ids = [token.id for token in written]

    def repeated(period: int) -> int:
        pairs = zip(reversed(ids), reversed(ids[:-period]), strict=False)
        return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))

    return written[: len(ids) - max(map(repeated, range(1, len(ids))))]


class _Encoder:
    """The padding is not folded, since the decoder reads every position of it."""

    def __init__(self, layout: Layout, operations: Operations, weights: Weights) -> None:
        self._operations, self._weights, self._mel_bins = operations, weights, layout.mel_bins
        self._encoder = Encoder(layout.encoder.layers, layout.encoder.heads, operations, weights)
        self._begun: dict[Encoding, Iterator[None]] = {}

    def step(self, encodings: Sequence[Encoding]) -> None:
        """One layer, or on a GPU several."""
        encoding = encodings[0]
        layers = self._begun.setdefault(encoding, self._layers(encoding))
        for _ in range(self._operations.window_batch):
            next(layers, None)
        if encoding.audio:
            self.drop(encoding)

    def drop(self, encoding: Encoding) -> None:
        self._begun.pop(encoding, None)

    def _layers(self, encoding: Encoding) -> Iterator[None]:
        operations, samples = self._operations, encoding.window.samples
        fold = plan_fold(len(samples), enabled=False)
        clip = Clip(0, log_mel(samples, self._mel_bins, fold.convolved_positions), fold)
        for x in self._encoder.states([clip]):  # noqa: B007 (the last one is used below)
            operations.finish()
            yield
        x = operations.normalise(x, self._weights["encoder.norm"])
        encoding.audio = list(projected(operations, self._weights, x, _AUDIO_POSITIONS))
