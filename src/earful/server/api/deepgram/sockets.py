"""What Deepgram's two sockets share: keys, the query, binary audio, Configure and CloseStream."""

import abc
import hashlib
from collections.abc import Awaitable
from dataclasses import replace
from typing import Any

from earful.errors import AudioError, EarfulError, QueueFullError, UnavailableError
from earful.formats.deepgram import Shape, Wording
from earful.formats.openai import Json
from earful.live.endings import TurnRules
from earful.server.api.deepgram.fields import translate
from earful.server.api.deepgram.routes import check_key_or_token
from earful.server.api.live_socket import LiveSocket, unknown_event
from earful.server.api.realtime.configuration import as_object
from earful.server.body.form import Form
from earful.server.http import access, statuses

_SPEECH_PAD_MS = 300
_ONLY_FOR_FILES = ("paragraphs", "utterances", "utt_split")


class DeepgramSocket(LiveSocket):
    subprotocols = access.KEY_SCHEMES
    query: dict[str, list[str]]  # with the changes that Configure has made
    shape: Shape
    wording: Wording

    @abc.abstractmethod
    def plan(self, form: Form) -> tuple[TurnRules, dict[str, Any], bool]:
        """The rules for turns, the options that go with them, and whether interim text is sent."""

    @abc.abstractmethod
    def configured(self) -> Json:
        """The fields of ConfigureSuccess."""

    async def serve(self) -> None:
        self.digest = hashlib.sha256()
        self.exchange.tags = (statuses.DEEPGRAM_TAG,)
        check_key_or_token(self.socket)
        try:
            await super().serve()
        except QueueFullError as error:  # Pipecat gives up for good on any 4xx
            raise UnavailableError(error.message) from None

    async def prepare(self) -> list[Json]:
        items = self.socket.query_params.multi_items()
        await self._follow(Form.of_query(items, self.service.settings).values)
        self.wording = Wording(self.shape)
        return []

    async def _follow(self, query: dict[str, list[str]]) -> None:
        form = Form(self.service.settings, values=dict(query))
        shape, implied = translate(form)
        rules, for_turns, wants_interim = self.plan(form)
        implied |= for_turns | {"split_channels": shape.multichannel}
        defaults = replace(self.service.live_defaults, vad_speech_pad_ms=_SPEECH_PAD_MS)
        options, model = form.options_over(defaults, **implied), form.text("model")
        form.warnings += [f"{name} is only for files" for name in _ONLY_FOR_FILES if name in query]
        self.warnings = form.all_warnings()
        await self.configure(model, options, rules, wants_interim, self.warnings)
        channels = options.channels if shape.multichannel else 1
        self.query, self.shape = query, replace(shape, channels=channels)

    async def take_bytes(self, data: bytes) -> None:
        self.digest.update(data)
        await (self._unless_unreadable(self.session.push(data)) if data else self.close_stream())

    async def _unless_unreadable(self, reading: Awaitable[None]) -> None:
        try:
            await reading
        except AudioError as error:
            await self.session.wait_for_text()
            self.hang_up(error)

    async def act_on(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "CloseStream":
            await self.close_stream()
        elif kind == "Configure":
            await self.send({"request_id": self.exchange.id} | await self._reconfigured(event))
        elif kind != "KeepAlive":
            raise unknown_event(kind)

    async def close_stream(self) -> None:
        self.hang_up()
        await self._unless_unreadable(self.session.finish())

    async def _reconfigured(self, event: Json) -> Json:
        form = Form(self.service.settings)
        try:
            given = as_object(event.get("features"), "features")
            given = given | as_object(event.get("thresholds"), "thresholds")
            given |= {
                "keyterm": event.get("keyterms"),
                "language_hint": event.get("language_hints"),
            }
            given |= {name: event[name] for name in ("numerals", "redact") if name in event}
            for name, value in given.items():
                form.add_json(name, value)
            await self._follow(self.query | form.values)
        except EarfulError as error:
            return {"type": "ConfigureFailure", "code": code_of(error), "description": str(error)}
        keyterms = self.query.get("keyterm", [])
        return {"type": "ConfigureSuccess", "keyterms": keyterms} | self.configured()


def code_of(error: EarfulError) -> str:
    return str(getattr(error, "code", statuses.envelope(error)["error"]["code"] or "error")).upper()
