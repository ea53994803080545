"""How many of a recording's windows are at the model at once."""

import asyncio
import io

import numpy as np

from earful import Options
from earful.pipeline.settling import settle
from earful.pipeline.transcription import Transcription
from earful.pools.lineup import Lineup
from earful.request.settings import EngineSettings
from earful.window import WindowResult
from harness import spoken
from harness.audio import RATE, wav
from tests.recognition.scripted import Scripted, sentence


def test_windows_pass_a_slow_one_up_to_a_limit_and_keep_their_order():
    def answer(window):
        return WindowResult((sentence(f" Sentence {len(pool.windows)}."),), "en")

    pool = Scripted("whisper", lambda window: pool.windows[1:] and answer(window))
    audio = wav(np.tile(np.pad(spoken.samples("garden"), (0, 30 * RATE)), 7))
    request = settle(Options(language="en"), pool.capabilities)

    async def run():
        transcription = Transcription(Lineup(pool), io.BytesIO(audio), request, EngineSettings())
        running = asyncio.create_task(transcription.run())
        async with asyncio.timeout(60):
            while len(pool.windows) < 2 * pool.read_ahead:
                await asyncio.sleep(0.01)
        await asyncio.sleep(0.3)
        assert len(pool.windows) == 2 * pool.read_ahead
        pool.futures[0].set_result(WindowResult((sentence(" Sentence 1."),), "en"))
        return await running

    texts = [segment.text for segment in asyncio.run(run()).segments]
    assert texts == [f" Sentence {number}." for number in range(1, 8)]


def test_a_recording_is_read_on_while_its_first_window_settles_the_language():
    pool = Scripted("whisper", lambda window: pool.windows[1:] and heard)
    heard = WindowResult((sentence(" A sentence."),), "en", {"en": 1.0})
    file = io.BytesIO(wav(np.tile(np.pad(spoken.samples("garden"), (0, 30 * RATE)), 7)))
    request = settle(Options(), pool.capabilities)

    async def run():
        transcription = Transcription(Lineup(pool), file, request, EngineSettings())
        running = asyncio.create_task(transcription.run())
        async with asyncio.timeout(60):
            while not transcription._unsent:
                await asyncio.sleep(0.01)
        await asyncio.sleep(0.3)
        assert (len(pool.windows), len(transcription._unsent)) == (1, pool.read_ahead - 1)
        pool.futures[0].set_result(heard)
        return await running

    assert len(asyncio.run(run()).segments) == 7
