"""LiveKit's own OpenAI plugin."""

import asyncio

from livekit import rtc
from livekit.agents import stt
from livekit.agents.utils import http_context
from livekit.plugins import openai
from microphone import ADDRESS, RATE, SETTINGS, blocks


async def converse(service):
    stream, finals = service.stream(), []

    async def collect():
        async for event in stream:
            if event.type == stt.SpeechEventType.FINAL_TRANSCRIPT:
                finals.append(event.alternatives[0].text)

    async with asyncio.TaskGroup() as tasks:
        collecting = tasks.create_task(collect())
        async for block in blocks(finals):
            stream.push_frame(rtc.AudioFrame(block, RATE, 1, len(block) // 2))
        collecting.cancel()
    await stream.aclose()


async def main():
    url = f"http://{ADDRESS}/v1/"
    async with http_context.open():
        service = openai.STT(api_key="unused", base_url=url, use_realtime=True, **SETTINGS)
        assert str(service._client.base_url) == url
        await converse(service)


if __name__ == "__main__":
    asyncio.run(main())
