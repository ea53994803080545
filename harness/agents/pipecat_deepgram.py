"""Pipecat's own Deepgram services."""

import asyncio

from microphone import ADDRESS, SETTINGS
from pipecat.services.deepgram.flux.stt import DeepgramFluxSTTService
from pipecat.services.deepgram.stt import DeepgramSTTService
from pipecat_openai import converse


async def main():
    if SETTINGS.get("flux"):
        service = DeepgramFluxSTTService(api_key="unused", url=f"ws://{ADDRESS}/v2/listen")
        assert service._url == f"ws://{ADDRESS}/v2/listen"
    else:
        service = DeepgramSTTService(api_key="unused", base_url=f"http://{ADDRESS}")
        # If it dislikes the URL, it only warns, and calls Deepgram.
        assert service._client._client_wrapper.get_environment().production == f"ws://{ADDRESS}"
    await converse(service)


asyncio.run(main())
