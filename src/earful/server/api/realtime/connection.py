"""One WebSocket client: reads its events and drives a live session."""

import base64
import contextlib
import itertools
import json
import string
import time
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from earful.errors import ClientGoneError, EarfulError, OptionError, UnavailableError, quoted
from earful.formats.openai import Json
from earful.live import events
from earful.live.session import LiveSession
from earful.pipeline.settling import Settled
from earful.server.api.realtime.configuration import Configuration
from earful.server.api.realtime.dialects import OpenAiDialect, VllmDialect
from earful.server.api.realtime.secrets import Grant, Grants
from earful.server.body.json_body import check_json_cost
from earful.server.http import access
from earful.server.http.exchange import Exchange
from earful.server.http.service import Service
from earful.window import SAMPLE_RATE

router = APIRouter()

_NORMAL_CLOSURE = 1000
_SERVICE_RESTART = 1012
_SPACES = string.whitespace.encode()


class _BadEventError(OptionError):
    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message, param)
        self.code = code


@router.websocket("/v1/realtime")
async def realtime(socket: WebSocket) -> None:
    service, exchange = Service.of(socket), Exchange.of(socket)
    grant = Grants.of(socket).offered_by(socket)  # no other route takes a secret for a key
    exchange.account.client = grant.client if grant else access.client_of(socket, service.settings)
    service.check_ready()
    with service.live.slot(exchange.account.client):
        connection = _Connection(socket, service, exchange, grant)
        await connection.configure(connection.configuration)
        await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
        try:
            await connection.converse()
        finally:
            exchange.audio_s = connection.session.audio_s


class _Connection:
    def __init__(
        self, socket: WebSocket, service: Service, exchange: Exchange, grant: Grant | None
    ) -> None:
        self._socket, self._service, self._exchange = socket, service, exchange
        self._id, self._event_numbers = f"sess_{exchange.id}", itertools.count(1)
        is_beta = "realtime=v1" in socket.headers.get("openai-beta", "")
        is_beta |= "openai-beta.realtime-v1" in socket.scope["subprotocols"]
        self._openai = OpenAiDialect(self._id, is_beta)
        self._dialect: OpenAiDialect | VllmDialect = self._openai
        initial = (grant and grant.configuration) or Configuration.initial(service.live_defaults)
        self.configuration = replace(
            initial, model=socket.query_params.get("model") or initial.model
        )
        self.session = LiveSession(
            lambda: service.models.lineup(self.configuration.model),
            service.configuration.engine, exchange.account, self._emit,
        )  # fmt: skip

    async def converse(self) -> None:
        prefix = "transcription_" if self._openai.is_beta else ""
        # The client's dialect is not known yet, so the greeting has vLLM's fields too.
        for_vllm = {"id": self._id, "created": int(time.time())}
        await self._send({"type": f"{prefix}session.created", **self._described(), **for_vllm})
        with self._service.models.holding(lambda: self.configuration.model):
            reason = await self._service.live.converse(self.session, self._receive, self._handle)
        if reason:
            is_restart = isinstance(reason, UnavailableError)
            if not is_restart:  # LiveKit takes an error event as final, and would not reconnect
                await self._send(self._dialect.error(reason, None, None))
            code = _SERVICE_RESTART if is_restart else _NORMAL_CLOSURE
            with contextlib.suppress(WebSocketDisconnect, RuntimeError):
                await self._socket.close(code, reason.message)

    async def _receive(self) -> str | None:
        message = await self._socket.receive()
        return (message.get("text") or "") if message["type"] == "websocket.receive" else None

    async def _handle(self, text: str) -> None:
        event: Json = {}
        try:
            event = _parsed(text)
            await self._act_on(event)
        except EarfulError as error:
            event_id = event.get("event_id")
            own_id = event_id if isinstance(event_id, str) else None
            await self._send(self._dialect.error(error, getattr(error, "code", None), own_id))

    async def _act_on(self, event: Json) -> None:
        kind, session = event.get("type"), self.session
        if kind == "input_audio_buffer.append":
            await session.push(_audio_of(event))
        elif kind == "session.update" and "session" not in event:
            await self._speak_vllm(event.get("model"))
        elif kind in ("session.update", "transcription_session.update"):
            await self.configure(
                self.configuration.updated(event.get("session"), self._service.settings)
            )
            await self._send({"type": f"{kind}d", **self._described()})
        elif kind == "input_audio_buffer.commit" and self._dialect is not self._openai:
            if event.get("final"):  # vLLM's other commits only ask decoding to start
                await session.commit()
        elif kind == "input_audio_buffer.commit":
            if not session.has_uncommitted_audio:
                raise _BadEventError(
                    "input_audio_buffer_commit_empty", "there is no audio to commit"
                )
            await session.commit()
            if self.configuration.yields_to_commits:
                await self.configure(replace(self.configuration, rules=None))
        elif kind == "input_audio_buffer.clear":
            await session.clear()
            await self._send({"type": "input_audio_buffer.cleared"})
        else:
            raise _BadEventError("unknown_event", f"there is no event {quoted(kind)}", "type")

    async def _speak_vllm(self, model: object) -> None:
        if not isinstance(model, str):
            raise OptionError("session.update needs a session, or in vLLM's dialect a model")
        self._dialect = VllmDialect()
        options = replace(self.configuration.options, encoding="s16le", sample_rate=SAMPLE_RATE)
        await self.configure(Configuration(options, model, rules=None))

    async def configure(self, configuration: Configuration) -> None:
        """Changes nothing if the model cannot do what is asked."""
        served = self._service.models.find(configuration.model)
        request, rules = self._settled(configuration), configuration.rules
        await self.session.configure(request, rules, configuration.wants_interim)
        self.configuration, self._exchange.model = configuration, served.name
        self._openai.logprobs = configuration.logprobs and served.lineup.capabilities.logprobs

    def _settled(self, configuration: Configuration) -> Settled:
        settled = self._service.settle_live(
            configuration.model, configuration.options, bool(configuration.rules)
        )
        return replace(settled, warnings=settled.warnings + configuration.warnings)

    def _described(self) -> Json:
        return {"session": self.configuration.described(self._id, self._openai.is_beta)}

    async def _emit(self, event: events.Event) -> None:
        for message in self._dialect.messages(event):
            await self._send(message)

    async def _send(self, message: Json) -> None:
        numbered = message | {"event_id": f"event_{next(self._event_numbers)}"}
        try:
            await self._socket.send_text(json.dumps(numbered))
        except (WebSocketDisconnect, RuntimeError):
            # `_receive` would notice only after all the audio that is already here.
            self._exchange.abort(ClientGoneError("the client hung up"))


def _parsed(text: str) -> Json:
    check_json_cost(text)
    event: Any = None
    with contextlib.suppress(ValueError, RecursionError):
        event = json.loads(text)
    if not isinstance(event, dict):
        raise _BadEventError("invalid_json", "each message must be a JSON object, in a text frame")
    return event


def _audio_of(event: Json) -> bytes:
    try:
        return base64.b64decode(event["audio"].encode().translate(None, _SPACES), validate=True)
    except (KeyError, AttributeError, ValueError):
        raise _BadEventError("invalid_audio", "audio must be base64 text", "audio") from None
