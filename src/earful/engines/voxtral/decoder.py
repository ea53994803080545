"""Voxtral's decoder: one pass feeds several windows, each its next few positions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earful.engines.networks.llama import Llama
from earful.engines.voxtral.rows import Row, Shelf
from earful.engines.voxtral.variant import Encoding, Variant
from earful.kernels.interface import Operations, Pick, Weights
from earful.models.voxtral.checkpoint import Checkpoint
from earful.transcript import Token
from earful.window import Floats

# Both are for each window that the device likes to encode at once. The first keeps a step short.
# Up to the second, a pass only waits for the weights to arrive, so more tokens cost little.
_TOKENS_A_PASS, _FREE_TOKENS = 72, 6
_UNSCORED = Token(0, b"", 0.0)  # what a position inside the prompt gives


@dataclass(eq=False)
class Decoding:
    """One window in the decoder. Its row holds the token that each position gave."""

    encoding: Encoding
    row: Row[Token]

    @property
    def written(self) -> list[Token]:
        """After the prompt."""
        return self.row.done[len(self.encoding.plan.prompt) - 1 :]


class _Feed(NamedTuple):
    decoding: Decoding
    tokens: list[int]
    scored: int  # how many of the last ones give a token


class Decoder:
    def __init__(
        self,
        checkpoint: Checkpoint,
        variant: Variant,
        operations: Operations,
        weights: Weights,
        rows: int,
    ) -> None:
        self._variant, self._operations, self._weights = variant, operations, weights
        self._stack, self._pieces = checkpoint.layout.decoder, checkpoint.pieces
        slots = variant.decoder_slots
        self._layers = Llama("decoder.layers", self._stack, operations, weights, rows, slots)
        self._shelf = Shelf[Token](rows)

    def begin(self, encoding: Encoding) -> Decoding:
        row, shared = self._shelf.take(encoding.window)
        delay = encoding.plan.delay
        del row.done[self._variant.settled_positions(shared) if row.delay == delay else 0 :]
        row.delay = delay
        return Decoding(encoding, row)

    def drop(self, decoding: Decoding) -> None:
        self._shelf.put_back(decoding.row)

    def step(self, decodings: Sequence[Decoding]) -> None:
        feeds = self._feeds(decodings)
        answers = iter(self._answers(feeds))
        for decoding, tokens, scored in feeds:
            own = [next(answers) for _ in range(scored)]
            decoding.row.done += [_UNSCORED] * (len(tokens) - scored)
            for token in own:
                decoding.row.done.append(token)
                # After a wrong guess, the later positions were fed the wrong token.
                if token.id != self._variant.likeliest_token or math.isnan(token.logprob):
                    break

    def _feeds(self, decodings: Sequence[Decoding]) -> list[_Feed]:
        """Every window that is past its prompt gets a token, and prompts share the room left.

        Room that is free is filled with guesses of the likeliest token. Each right one saves a
        pass, and gives the same result as that pass would.
        """
        scale, guess = self._operations.window_batch, self._variant.likeliest_token
        prompting = [each for each in decodings if not each.written]
        feeds = [_Feed(w, [w.row.done[-1].id], 1) for w in decodings if w not in prompting]
        room = max(1, _TOKENS_A_PASS * scale - len(feeds))
        for decoding in prompting:
            plan, fed = decoding.encoding.plan, len(decoding.row.done)
            if tokens := plan.prompt[fed : min(plan.positions, fed + room)]:
                feeds.append(_Feed(decoding, tokens, int(fed + len(tokens) == len(plan.prompt))))
                room -= len(tokens)
        spare = (_FREE_TOKENS * scale - sum(len(feed.tokens) for feed in feeds)) // len(feeds)
        if guess is None or spare < 1:
            return feeds
        return [_with_guesses(feed, guess, min(spare, _FREE_TOKENS - 1)) for feed in feeds]

    def _answers(self, feeds: Sequence[_Feed]) -> list[Token]:
        operations, weights = self._operations, self._weights
        tokens, rows, positions, delays, scored = (list[int]() for _ in range(5))
        audio: list[Floats] = []
        silent = np.zeros(self._stack.width, np.float32)
        for decoding, own, count in feeds:
            heard, plan, fed = (
                decoding.encoding.audio,
                decoding.encoding.plan,
                len(decoding.row.done),
            )
            tokens += own
            rows += [decoding.row.index] * len(own)
            positions += range(fed, fed + len(own))
            delays += [plan.delay] * len(own)
            scored += range(len(tokens) - count, len(tokens))
            in_audio = range(fed - plan.audio_from, fed - plan.audio_from + len(own))
            audio += [heard[at] if 0 <= at < len(heard) else silent for at in in_audio]
        x = operations.embed(
            (weights["decoder.tokens"], np.array(tokens)),
            (operations.send(audio), np.arange(len(audio))),
        )
        conditions = map(operations.send, self._variant.conditions(delays))
        x = self._layers.extend(x, rows, positions, *conditions)
        if not scored:
            operations.finish()
            return []
        x = operations.take_rows(x, np.array(scored))
        x = operations.rms_norm(x, self._stack.norm_epsilon, weights["decoder.norm"])
        logits = operations.linear(x, weights["output"])
        picks = [Pick(range(len(self._pieces)))] * len(scored)
        (found,) = operations.fetch([operations.pick(logits, picks)])
        return [Token(int(id_), self._pieces[int(id_)], logprob) for id_, logprob in found.tolist()]


def _with_guesses(feed: _Feed, guess: int, most: int) -> _Feed:
    decoding, tokens, scored = feed
    left = decoding.encoding.plan.positions - len(decoding.row.done) - len(tokens)
    count = min(most, left) if scored else 0
    return _Feed(decoding, tokens + [guess] * count, scored + count)
