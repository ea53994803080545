"""What the engine needs to know about each of the two Voxtral models."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from earful.engines.base import Capabilities
from earful.kernels.interface import Operations, Tensor, Weights
from earful.models.voxtral.layout import FRAMES_PER_TOKEN
from earful.transcript import Token
from earful.window import Floats, Window, WindowResult


@dataclass(frozen=True)
class Plan:
    """How to decode one window."""

    prompt: list[int]
    positions: int  # the most that are fed
    audio_from: int = 0  # the position of the first audio
    delay: int = 0  # in positions, for a model that is told one


@dataclass(eq=False)
class Encoding:
    """One window in an encoder."""

    window: Window
    plan: Plan
    audio: list[Floats] = field(default_factory=list)  # a vector for each position, once heard


class Encoder(Protocol):
    def step(self, encodings: Sequence[Encoding]) -> None:
        """Takes the first of them a little further, and others if there is room."""

    def drop(self, encoding: Encoding) -> None: ...


class Variant(Protocol):
    name: str
    capabilities: Capabilities
    decoder_slots: int
    encoder_values: int  # how many the encoder keeps for one row
    likeliest_token: int | None  # if one is so common that it is worth guessing

    def new_encoder(self, operations: Operations, weights: Weights, rows: int) -> Encoder: ...

    def plan(self, window: Window) -> Plan: ...

    def settled_positions(self, sample_count: int) -> int:
        """How many positions are the same in all windows that begin with the same samples."""

    def conditions(self, delays: Sequence[int]) -> list[Floats]:
        """What the decoder's layers are told of each token's delay, if anything."""

    def is_stuck(self, written: Sequence[Token]) -> bool: ...

    def result(self, window: Window, written: Sequence[Token]) -> WindowResult:
        """`written` are the tokens after the prompt, controls among them."""


def projected(operations: Operations, weights: Weights, frames: Tensor, count: int) -> Floats:
    """Turns an encoder's frames into `count` positions of the decoder."""
    side_by_side = np.arange(count * FRAMES_PER_TOKEN).reshape(count, -1)
    x = operations.take_rows(frames, side_by_side)
    x = operations.linear(x, weights["projector.in"], "gelu")
    return operations.fetch([operations.linear(x, weights["projector.out"])])[0]
