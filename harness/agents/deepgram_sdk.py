"""Deepgram's SDK on each route. It accepts any reply, so its models are made to check them."""

import json
import sys
from pathlib import Path

from deepgram import DeepgramClient, DeepgramClientEnvironment
from deepgram.listen.v1.socket_client import V1SocketClientResponse
from deepgram.listen.v1.types import ListenV1Configure
from deepgram.listen.v2.socket_client import V2SocketClientResponse
from deepgram.types import GrantV1Response, ListenV1AcceptedResponse, ListenV1Response
from microphone import ADDRESS, SETTINGS
from pydantic import TypeAdapter

http, ws = f"http://{ADDRESS}", f"ws://{ADDRESS}"
local = DeepgramClientEnvironment(base=http, production=ws, agent=ws, agent_rest=http)
MULAW = {"encoding": "mulaw", "sample_rate": 8000}


def client_with(**key):
    client = DeepgramClient(environment=local, telemetry_opt_out=True, timeout=200, **key)
    assert client._client_wrapper.get_environment() is local
    return client


def checked(model, reply):
    assert reply is not None, "the SDK does not know this message"
    fields = reply if isinstance(reply, dict) else reply.model_dump(exclude_unset=True)
    return json.loads(TypeAdapter(model).validate_python(fields).json())


def spoken_to(connection, model, configure):
    with connection as socket:
        socket.send_configure(configure)
        for start in range(0, len(mulaw), 160):
            socket.send_media(mulaw[start : start + 160])
        socket.send_close_stream()
        return [checked(model, message) for message in socket]


client = client_with(api_key=SETTINGS["key"])
audio, mulaw = (Path(SETTINGS[name]).read_bytes() for name in ("audio", "mulaw"))
token = checked(GrantV1Response, client.auth.v1.tokens.grant(ttl_seconds=600))["access_token"]
listen, media = client_with(access_token=token).listen, client.listen.v1.media
everything = dict.fromkeys(("smart_format", "utterances", "diarize", "detect_language"), True)
rate = {"additional_query_parameters": {"sample_rate": 8000}}
files = {
    "file": media.transcribe_file(request=audio, model="nova-3", keyterm=["coward"], **everything),
    "url": media.transcribe_url(url=SETTINGS["url"]),
    "mulaw": listen.v1.media.transcribe_file(request=mulaw, encoding="mulaw", request_options=rate),
}
found = {name: checked(ListenV1Response, reply) for name, reply in files.items()}
later = media.transcribe_url(url=SETTINGS["url"], callback=SETTINGS["callback"])
found["later"] = checked(ListenV1AcceptedResponse, later)
live = dict.fromkeys(("interim_results", "vad_events", "diarize"), "true")
found["listen"] = spoken_to(
    listen.v1.connect(model="nova-3", utterance_end_ms=1000, **live, **MULAW),
    V1SocketClientResponse,
    ListenV1Configure(keyterms=["coward"]),
)
found["flux"] = spoken_to(
    listen.v2.connect(model="flux-general-en", profanity_filter="true", **MULAW),
    V2SocketClientResponse,
    {"type": "Configure", "thresholds": {"eager_eot_threshold": 0.4}},
)
json.dump(found, sys.stdout)
