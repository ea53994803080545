"""Mistral's SDK on each route."""

import asyncio
import base64
import json
import sys
from pathlib import Path

from microphone import ADDRESS, SETTINGS
from mistralai.client import Mistral
from mistralai.client.models import AudioFormat

client = Mistral(api_key=SETTINGS["key"], server_url=f"http://{ADDRESS}", timeout_ms=200_000)
assert client.sdk_configuration.get_server_details()[0] == f"http://{ADDRESS}"
audio, mulaw, voice = (Path(SETTINGS[name]).read_bytes() for name in ("audio", "mulaw", "voice"))
file = {"model": "voxtral-mini-latest", "file": {"file_name": "a.wav", "content": audio}}
known = {"diarize": True, "speaker_references": {"Tom": base64.b64encode(voice).decode()}}


def checked(reply):
    assert "Unknown" not in type(reply).__name__, reply  # what it gives for a shape that fails
    return reply.model_dump(mode="json")


async def live():
    async def pieces():
        for start in range(0, len(mulaw), 160):
            yield mulaw[start : start + 160]

    events = client.audio.realtime.transcribe_stream(
        pieces(), "voxtral-mini-transcribe-realtime-2602",
        AudioFormat(encoding="pcm_mulaw", sample_rate=8000),
        turn_detection={}, context_bias=["coward"], **known,
    )  # fmt: skip
    return [checked(event) async for event in events]


files = client.audio.transcriptions
replies = {
    "url": files.complete(model="voxtral-mini-latest", file_url=SETTINGS["url"]),
    "words": files.complete(**file, timestamp_granularities=["word"], context_bias=["coward"]),
    "speakers": files.complete(**file, timestamp_granularities=["segment"], **known),
}
found = {name: checked(reply) for name, reply in replies.items()}
found["stream"] = [checked(event.data) for event in files.stream(**file, diarize=True)]
found["models"] = [checked(model) for model in client.models.list().data]
found["live"] = asyncio.run(live())
json.dump(found, sys.stdout)
