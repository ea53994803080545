"""Pipecat's own Mistral service."""

import asyncio

from microphone import ADDRESS
from pipecat.services.mistral.stt import MistralSTTService
from pipecat_openai import converse

service = MistralSTTService(api_key="unused", base_url=f"http://{ADDRESS}")
assert service._client.sdk_configuration.get_server_details()[0] == f"http://{ADDRESS}"
asyncio.run(converse(service))
