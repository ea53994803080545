"""What every live protocol's WebSocket shares: its place, its session, its messages and its end."""

import abc
import base64
import contextlib
import json
import string
from dataclasses import replace
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from earful.errors import ClientGoneError, EarfulError, OptionError, UnavailableError, quoted
from earful.formats.openai import Json
from earful.live import events
from earful.live.endings import TurnRules
from earful.live.session import LiveSession
from earful.request.options import Options
from earful.server.body.json_body import check_json_cost
from earful.server.http.exchange import Exchange
from earful.server.http.packet_batches import let_packets_wait
from earful.server.http.service import Service

_NORMAL_CLOSURE, _POLICY_VIOLATION, _SERVICE_RESTART = 1000, 1008, 1012
_MAX_REASON_BYTES = 123
_SPACES = string.whitespace.encode()


class BadEventError(OptionError):
    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message, param)
        self.code = code


class LiveSocket(abc.ABC):
    """A protocol turns the client's messages into calls, and the session's events into messages."""

    subprotocols: tuple[str, ...] = ()

    def __init__(self, socket: WebSocket) -> None:
        self.socket, self.service, self.exchange = socket, Service.of(socket), Exchange.of(socket)
        self.model: str | None = None  # as the client names it
        self.session = LiveSession(
            lambda: self.service.models.lineup(self.model), self.service.configuration.engine,
            self.exchange.account, self._emit,
        )  # fmt: skip
        self._is_over = False
        self._failure: EarfulError | None = None

    @abc.abstractmethod
    async def prepare(self) -> list[Json]:
        """Configures the session, and returns the greeting. An error here refuses the upgrade."""

    @abc.abstractmethod
    async def act_on(self, event: Json) -> None: ...

    @abc.abstractmethod
    def messages(self, event: events.Event) -> list[Json]: ...

    @abc.abstractmethod
    def error(self, error: EarfulError, event: Json) -> Json:
        """`event` is the client's message that caused it, or empty."""

    async def take_bytes(self, data: bytes) -> None:
        await self.act_on(_parsed(""))

    def last_messages(self, reason: EarfulError) -> list[Json]:
        """A restart is no error, since LiveKit would take one as final and not reconnect."""
        return [] if isinstance(reason, UnavailableError) else [self.error(reason, {})]

    def stamped(self, message: Json) -> Json:
        return message

    async def serve(self) -> None:
        """Call this once the key has been checked."""
        service, offered = self.service, self.socket.scope["subprotocols"]
        service.check_ready()
        with service.live.slot(self.exchange.account.client):
            greeting = await self.prepare()
            await self.socket.accept(
                next((each for each in offered if each.lower() in self.subprotocols), None)
            )
            try:
                await self.send(*greeting)
                with service.models.holding(lambda: self.model):
                    reason = await service.live.converse(self.session, self._receive, self._handle)
                await self._close(reason)
            finally:
                self.exchange.audio_s = self.session.audio_s

    async def configure(
        self,
        model: str | None,
        options: Options,
        rules: TurnRules | None,
        wants_interim: bool = True,
        warnings: tuple[str, ...] = (),
    ) -> None:
        """Changes nothing if the model cannot do what is asked."""
        served = self.service.models.find(model)
        request = self.service.settle_live(model, options, bool(rules))
        request = replace(request, warnings=request.warnings + warnings)
        await self.session.configure(request, rules, wants_interim)
        self.model, self.exchange.model = model, served.name

    def hang_up(self, failure: EarfulError | None = None) -> None:
        """Closes the connection once the present message has been dealt with."""
        self._is_over, self._failure = True, failure

    async def send(self, *messages: Json) -> None:
        try:
            for message in messages:
                await self.socket.send_text(json.dumps(self.stamped(message)))
        except (WebSocketDisconnect, RuntimeError):
            # `_receive` would notice only after all the audio that is already here.
            self.exchange.abort(ClientGoneError("the client hung up"))

    async def _emit(self, event: events.Event) -> None:
        await self.send(*self.messages(event))

    async def _receive(self) -> str | bytes | None:
        if self._is_over:
            return None
        message = await self.socket.receive()
        content: str | bytes | None = message.get("bytes")
        return message.get("text") if content is None else content

    async def _handle(self, message: str | bytes) -> None:
        event: Json = {}
        before_s = self.session.received_s
        try:
            if isinstance(message, bytes):
                await self.take_bytes(message)
            else:
                await self.act_on(event := _parsed(message))
        except EarfulError as error:
            await self.send(self.error(error, event))
        packet_s = self.session.received_s - before_s
        let_packets_wait(self.socket.scope, packet_s, self.session.slack_s)

    async def _close(self, reason: EarfulError | None) -> None:
        code = _POLICY_VIOLATION if self._failure else _NORMAL_CLOSURE
        if reason := self._failure or reason:
            await self.send(*self.last_messages(reason))
            code = _SERVICE_RESTART if isinstance(reason, UnavailableError) else code
        if reason or self._is_over:
            text = str(reason or "").encode(errors="replace")[:_MAX_REASON_BYTES]
            with contextlib.suppress(WebSocketDisconnect, RuntimeError):
                await self.socket.close(code, text.decode(errors="ignore"))


def _parsed(text: str) -> Json:
    check_json_cost(text)
    event: Any = None
    with contextlib.suppress(ValueError, RecursionError):
        event = json.loads(text)
    if not isinstance(event, dict):
        raise BadEventError("invalid_json", "each message must be a JSON object, in a text frame")
    return event


def audio_of(event: Json) -> bytes:
    try:
        return base64.b64decode(event["audio"].encode().translate(None, _SPACES), validate=True)
    except (KeyError, AttributeError, ValueError):
        raise BadEventError("invalid_audio", "audio must be base64 text", "audio") from None


def unknown_event(kind: object) -> BadEventError:
    return BadEventError("unknown_event", f"there is no event {quoted(kind)}", "type")
