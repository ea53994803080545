"""A copy of a recording for the page to play: the track that is transcribed, on the same clock.

It is MP3 of a constant bit rate, which every browser plays, and in which a time is a byte offset.
"""

import itertools
import time
from collections.abc import Generator, Iterator
from typing import BinaryIO

import av
import numpy as np

from earful.audio.mixing import Mixer
from earful.audio.tracks import Soundtrack
from earful.audio.vad import open_vad_model
from earful.pipeline.source import POSITION_SLACK_S, TURN_S
from earful.request.options import Options
from earful.request.settings import EngineSettings
from earful.window import SAMPLE_RATE

_BITS_PER_S = 48_000
_DELAY_FRAMES = 2  # coding delays the sound by this many, so they are left out
# Without a reservoir, no frame needs the one before it. The level trades little quality for speed.
_ENCODER_OPTIONS = {"reservoir": "0", "compression_level": "7"}


def mp3_in_turns(
    file: BinaryIO, options: Options, settings: EngineSettings
) -> Generator[bytes, None, None]:
    """Each piece takes only a short while to make, and may be empty."""
    piece, deadline_s = bytearray(), time.monotonic() + TURN_S
    for frames in _mp3(file, options, settings):
        piece += frames
        if time.monotonic() > deadline_s:
            yield bytes(piece)
            piece, deadline_s = bytearray(), time.monotonic() + TURN_S
    yield bytes(piece)


def _mp3(file: BinaryIO, options: Options, settings: EngineSettings) -> Iterator[bytes]:
    model = open_vad_model(settings.vad_model)
    mixer, frame_numbers = Mixer(model), itertools.count()
    encoder = av.AudioCodecContext.create("libmp3lame", "w")
    encoder.sample_rate, encoder.layout, encoder.format = SAMPLE_RATE, "mono", "fltp"
    encoder.bit_rate, encoder.options = _BITS_PER_S, _ENCODER_OPTIONS

    def encoded(frame: av.AudioFrame | None) -> bytes:
        packets = encoder.encode(frame)
        return b"".join(bytes(each) for each in packets if next(frame_numbers) >= _DELAY_FRAMES)

    for block in Soundtrack(file, options, model, settings.max_duration).blocks():
        settings.check_duration(block.position_s - POSITION_SLACK_S)
        if not block.samples.size:
            yield b""
            continue
        mono = np.clip(mixer.mixed(block.samples, block.centre), -1, 1)
        frame = av.AudioFrame.from_ndarray(mono[None], "fltp", "mono")
        frame.sample_rate = SAMPLE_RATE
        yield encoded(frame)
    yield encoded(None)
