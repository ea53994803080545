"""One WebSocket client: reads its events and drives a live session."""

import itertools
import time
from dataclasses import replace

from fastapi import APIRouter, WebSocket

from earful.errors import EarfulError, OptionError
from earful.formats.openai import Json
from earful.live import events
from earful.server.api.live_socket import BadEventError, LiveSocket, audio_of, unknown_event
from earful.server.api.realtime.configuration import Configuration
from earful.server.api.realtime.dialects import OpenAiDialect, VllmDialect
from earful.server.api.realtime.secrets import Grants
from earful.server.http import access
from earful.window import SAMPLE_RATE

router = APIRouter()


@router.websocket("/v1/realtime")
async def realtime(socket: WebSocket) -> None:
    await _Connection(socket).serve()


class _Connection(LiveSocket):
    subprotocols = ("realtime",)

    def __init__(self, socket: WebSocket) -> None:
        super().__init__(socket)
        service, grant = self.service, Grants.of(socket).offered_by(socket)
        client = grant.client if grant else access.client_of(socket, service.settings)
        self.exchange.account.client = client
        self._id, self._event_numbers = f"sess_{self.exchange.id}", itertools.count(1)
        is_beta = "realtime=v1" in socket.headers.get("openai-beta", "")
        is_beta |= "openai-beta.realtime-v1" in socket.scope["subprotocols"]
        self._openai = OpenAiDialect(self._id, is_beta)
        self._dialect: OpenAiDialect | VllmDialect = self._openai
        initial = (grant and grant.configuration) or Configuration.initial(service.live_defaults)
        self.configuration = replace(
            initial, model=socket.query_params.get("model") or initial.model
        )

    async def prepare(self) -> list[Json]:
        await self._follow(self.configuration)
        prefix = "transcription_" if self._openai.is_beta else ""
        # The client's dialect is not known yet, so the greeting has vLLM's fields too.
        for_vllm = {"id": self._id, "created": int(time.time())}
        return [{"type": f"{prefix}session.created", **self._described(), **for_vllm}]

    def error(self, error: EarfulError, event: Json) -> Json:
        own_id = event_id if isinstance(event_id := event.get("event_id"), str) else None
        return self._dialect.error(error, getattr(error, "code", None), own_id)

    def messages(self, event: events.Event) -> list[Json]:
        return self._dialect.messages(event)

    def stamped(self, message: Json) -> Json:
        return message | {"event_id": f"event_{next(self._event_numbers)}"}

    async def act_on(self, event: Json) -> None:
        kind, session = event.get("type"), self.session
        if kind == "input_audio_buffer.append":
            await session.push(audio_of(event))
        elif kind == "session.update" and "session" not in event:
            await self._speak_vllm(event.get("model"))
        elif kind in ("session.update", "transcription_session.update"):
            await self._follow(
                self.configuration.updated(event.get("session"), self.service.settings)
            )
            await self.send({"type": f"{kind}d", **self._described()})
        elif kind == "input_audio_buffer.commit" and self._dialect is not self._openai:
            if event.get("final"):  # vLLM's other commits only ask decoding to start
                await session.commit()
        elif kind == "input_audio_buffer.commit":
            if not session.has_uncommitted_audio:
                raise BadEventError(
                    "input_audio_buffer_commit_empty", "there is no audio to commit"
                )
            await session.commit()
            if self.configuration.yields_to_commits:
                await self._follow(replace(self.configuration, rules=None))
        elif kind == "input_audio_buffer.clear":
            await session.clear()
            await self.send({"type": "input_audio_buffer.cleared"})
        else:
            raise unknown_event(kind)

    async def _speak_vllm(self, model: object) -> None:
        if not isinstance(model, str):
            raise OptionError("session.update needs a session, or in vLLM's dialect a model")
        self._dialect = VllmDialect()
        options = replace(self.configuration.options, encoding="s16le", sample_rate=SAMPLE_RATE)
        await self._follow(Configuration(options, model, rules=None))

    async def _follow(self, asked: Configuration) -> None:
        await self.configure(
            asked.model, asked.options, asked.rules, asked.wants_interim, asked.warnings
        )
        can = self.service.models.find(asked.model).lineup.capabilities
        self.configuration, self._openai.logprobs = asked, asked.logprobs and can.logprobs

    def _described(self) -> Json:
        return {"session": self.configuration.described(self._id, self._openai.is_beta)}
