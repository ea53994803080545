"""The threads and the memory that reading takes, and the rewritten speech detector."""

import asyncio
import gc
import io
import threading

import av
import numpy as np
import psutil
import pytest

from earful import Options
from earful.audio.vad import SpeechDetector, in_frames, open_vad_model
from earful.host.readers import Readers
from earful.host.resources import usable_cores
from earful.pipeline.source import FileSource
from earful.request.settings import EngineSettings
from harness import spoken
from harness.audio import wav
from tests.audio.reading import read
from tests.audio.silero_graph import ORIGINAL

CLIP = wav(spoken.samples("garden"), rate=22050)
LONG = wav(np.tile(spoken.in_a_row(["garden"], 3), 12), rate=8000)


def source_of(file):
    return FileSource(file, Options(), EngineSettings())


def test_the_rewritten_detector_agrees_with_sileros_own():
    samples = spoken.in_a_row(spoken.SENTENCES, 1)
    samples += np.random.default_rng(0).normal(0, 0.01, len(samples)).astype(np.float32)
    ours, original = (
        SpeechDetector(open_vad_model(path)).probabilities(in_frames(samples))
        for path in (None, str(ORIGINAL))
    )
    assert ours.min() < 0.1 < 0.9 < ours.max()
    assert np.abs(ours - original).max() < 1e-4


def test_clients_take_turns():
    readers, gate, order = Readers(1, "test"), threading.Event(), []
    readers.submit(gate.wait, client="other")
    turns = [readers.submit(order.append, client, client=client) for client in "aaaabbc"]
    turns.pop(3).cancel()
    gate.set()
    assert [turn.result(10) for turn in turns] == [None] * 6
    assert "".join(order) == "abcaba"


def test_many_open_files_add_no_threads_of_their_own():
    async def threads_added():
        before = psutil.Process().num_threads()
        sources = [source_of(io.BytesIO(LONG)) for _ in range(24)]
        await asyncio.gather(*(source.read() for source in sources))
        added = psutil.Process().num_threads() - before
        for source in sources:
            source.close()
        return added

    assert asyncio.run(threads_added()) <= 2 * usable_cores() + 2


def test_a_clip_does_not_wait_for_long_files_whose_disk_hangs():
    disk = threading.Event()

    class Hanging(io.BytesIO):
        is_hanging = False

        def read(self, size=-1):
            if self.is_hanging:
                disk.wait(60)
            return super().read(size)

    async def read_to_end(source):
        while not source.has_ended:
            await source.read()

    async def clip_beside_them():
        files = [Hanging(LONG) for _ in range(usable_cores() + 2)]
        sources = [source_of(file) for file in files]
        await asyncio.gather(*(source.read() for source in sources))
        for file in files:
            file.is_hanging = True
        stuck = [asyncio.create_task(read_to_end(source)) for source in sources]
        try:
            reading = await asyncio.wait_for(asyncio.to_thread(read, CLIP), 30)
            assert len(reading.windows) == 1
            assert not any(task.done() for task in stuck)
        finally:
            disk.set()
            await asyncio.gather(*stuck)

    asyncio.run(clip_beside_them())


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_resampler_ends_with_its_request(is_cancelled):
    def graphs():
        return sum(type(each) is av.filter.Graph for each in gc.get_objects())

    async def begin_and_close():
        source = source_of(io.BytesIO(LONG))
        await source.read()
        assert graphs() == before + 1
        source.close()

    gc.collect()
    gc.disable()
    try:
        before = graphs()
        asyncio.run(begin_and_close()) if is_cancelled else read(CLIP)
        assert graphs() == before
    finally:
        gc.enable()
