"""LiveKit's own Deepgram plugin."""

import asyncio

from livekit.agents.utils import http_context
from livekit.plugins import deepgram
from livekit_openai import converse
from microphone import ADDRESS, SETTINGS


async def main():
    async with http_context.open():
        if SETTINGS.get("flux"):
            service = deepgram.STTv2(
                api_key="unused", base_url=(url := f"ws://{ADDRESS}/v2/listen")
            )
        else:
            service = deepgram.STT(
                api_key="unused", base_url=(url := f"http://{ADDRESS}/v1/listen")
            )
        assert service._opts.endpoint_url == url
        await converse(service)


asyncio.run(main())
