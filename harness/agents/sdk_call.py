"""A telephone call through Deepgram's or Mistral's SDK. Neither reconnects, so a loop does."""

import asyncio
import audioop
import contextlib

from microphone import ADDRESS, RATE, SETTINGS, blocks
from websockets.exceptions import ConnectionClosed

_RESTARTING = 1012
finals = []
heard = asyncio.Queue()


async def mulaw():
    while True:
        yield audioop.lin2ulaw(await heard.get(), 2)


async def deepgram():
    from deepgram import AsyncDeepgramClient, DeepgramClientEnvironment

    http, ws = f"http://{ADDRESS}", f"ws://{ADDRESS}"
    local = DeepgramClientEnvironment(base=http, production=ws, agent=ws, agent_rest=http)
    client = AsyncDeepgramClient(api_key="unused", environment=local, telemetry_opt_out=True)
    assert client._client_wrapper.get_environment() is local
    listen = client.listen.v2 if SETTINGS["sdk"] == "flux" else client.listen.v1
    model = "flux-general-en" if SETTINGS["sdk"] == "flux" else "nova-3"

    async def send(socket):
        with contextlib.suppress(ConnectionClosed):
            async for block in mulaw():
                await socket.send_media(block)

    while True:
        async with listen.connect(model=model, encoding="mulaw", sample_rate=RATE) as socket:
            sending = asyncio.create_task(send(socket))
            try:
                async for message in socket:
                    if getattr(message, "event", None) == "EndOfTurn":
                        finals.append(message.transcript)
                    elif getattr(message, "is_final", False):
                        finals.append(message.channel.alternatives[0].transcript)
            except ConnectionClosed as closed:
                assert closed.rcvd.code == _RESTARTING
            sending.cancel()


async def mistral():
    from mistralai.client import Mistral
    from mistralai.client.models import AudioFormat

    client = Mistral(api_key="unused", server_url=f"http://{ADDRESS}")
    assert client.sdk_configuration.get_server_details()[0] == f"http://{ADDRESS}"
    model = "voxtral-mini-transcribe-realtime-2602"
    format = AudioFormat(encoding="pcm_mulaw", sample_rate=RATE)
    while not asyncio.current_task().cancelling():  # the SDK swallows a cancellation
        events = client.audio.realtime.transcribe_stream(mulaw(), model, format, turn_detection={})
        async for event in events:
            if event.type == "transcription.segment":
                finals.append(event.text)
            assert event.type != "error" or event.error.code == 503


async def main():
    async with asyncio.TaskGroup() as group:
        call = group.create_task(mistral() if SETTINGS["sdk"] == "mistral" else deepgram())
        async for block in blocks(finals):
            heard.put_nowait(block)
        call.cancel()


asyncio.run(main())
