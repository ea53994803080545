"""Pipecat's own OpenAI service. By default, Pipecat's detector commits at each short pause."""

import asyncio

from microphone import ADDRESS, RATE, SETTINGS, blocks
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import EndFrame, InputAudioRawFrame, TranscriptionFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.audio.vad_processor import VADProcessor
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.openai.stt import OpenAIRealtimeSTTService
from pipecat.workers.runner import WorkerRunner


class Collector(FrameProcessor):
    def __init__(self):
        super().__init__()
        self.finals = []

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, TranscriptionFrame):
            self.finals.append(frame.text)
        await self.push_frame(frame, direction)


async def converse(service):
    collector, has_started = Collector(), asyncio.Event()
    pipeline = Pipeline([VADProcessor(vad_analyzer=SileroVADAnalyzer()), service, collector])
    params = PipelineParams(audio_in_sample_rate=RATE)
    worker = PipelineWorker(pipeline, params=params, enable_rtvi=False, enable_tracing=False)
    worker.add_event_handler("on_pipeline_started", lambda *_: has_started.set())

    async def speak():
        await has_started.wait()
        async for block in blocks(collector.finals):
            await worker.queue_frame(InputAudioRawFrame(block, RATE, 1))
        await worker.queue_frame(EndFrame())

    runner = WorkerRunner()
    await runner.add_workers(worker)
    await asyncio.gather(runner.run(), speak())


async def main():
    url = f"ws://{ADDRESS}/v1/realtime"
    service = OpenAIRealtimeSTTService(api_key="unused", base_url=url, **SETTINGS)
    assert service._base_url == url
    await converse(service)


if __name__ == "__main__":
    asyncio.run(main())
