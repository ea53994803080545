"""Reads a file as the pipeline does, up to the windows that would go to a model."""

import asyncio
import io
from typing import NamedTuple

import numpy as np

from earful import Options
from earful.audio.decode import Recording
from earful.pipeline.settling import settle
from earful.pipeline.source import FileSource
from earful.request.settings import EngineSettings
from harness import spoken
from tests.pools.fake_engine import FakeModel


class Reading(NamedTuple):
    windows: list
    duration_s: float
    warnings: list

    def speech_s(self, start_s=0.0, end_s=1e9, channel=0):
        own = (window for window in self.windows if window.channel == channel)
        return sum(w.speech_s(start_s - w.offset_s, end_s - w.offset_s) for w in own)

    def samples(self, channel=0):
        """The windows in their places, with silence between them."""
        placed = np.zeros(round(self.duration_s * 16000), np.float32)
        for window in (each for each in self.windows if each.channel == channel):
            placed[round(window.offset_s * 16000) :][: len(window.samples)] = window.samples
        return placed


def read(data, **options):
    async def all_windows():
        request, windows = settle(Options(**options), FakeModel.capabilities), []
        use = request.channel_use
        source = FileSource(io.BytesIO(data), request.options, EngineSettings(), channel_use=use)
        try:
            while not source.has_ended:
                windows += [piece.window for piece in await source.read()]
        finally:
            source.close()
        return Reading(windows, source.duration_s, source.warnings)

    return asyncio.run(all_windows())


def decoded(data):
    """The first channel, and the warnings."""
    recording = Recording(io.BytesIO(data), Options())
    return np.concatenate([block[0] for block in recording]), recording.warnings


def at_peak(name, decibels):
    samples = spoken.samples(name)
    return samples * np.float32(10 ** (decibels / 20) / np.abs(samples).max())


def place_of(name, samples):
    """The second at which the clip starts in `samples`, going by its loudness, or None."""
    clip, whole = (_loudness(each) for each in (spoken.samples(name), np.pad(samples, (0, 8000))))
    if len(whole) < len(clip):
        return None
    stretches = np.lib.stride_tricks.sliding_window_view(whole, len(clip))
    stretches, clip = stretches - stretches.mean(axis=1, keepdims=True), clip - clip.mean()
    likeness = stretches @ clip / (np.linalg.norm(stretches, axis=1) * np.linalg.norm(clip) + 1e-9)
    return likeness.argmax() / 100 if likeness.max() > 0.9 else None


def _loudness(samples):
    return samples[: len(samples) // 160 * 160].reshape(-1, 160).std(axis=1)
