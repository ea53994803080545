"""Wyoming, the protocol of Home Assistant's voice pipelines."""

import asyncio
import contextlib
import json
import logging
from dataclasses import replace
from typing import Any, cast

from wyoming import asr, info
from wyoming.error import Error
from wyoming.event import Event, async_read_event, async_write_event

from earful.errors import EarfulError, OptionError, TooLargeError
from earful.formats.openai import caveats
from earful.live import events
from earful.live.session import LiveSession
from earful.pools.base import Account
from earful.request.options import Options, keywords_within_limits
from earful.request.settings import MIB
from earful.server.body.form import Form
from earful.server.http.access import check_wyoming_client, client_at
from earful.server.http.service import Service
from earful.version import VERSION

log = logging.getLogger("earful.request")

_ENCODING_BY_WIDTH = {"1": "u8", "2": "s16le", "3": "s24le", "4": "s32le"}
_ATTRIBUTION = info.Attribution("Earful", "")
_MAX_DATA_BYTES = MIB  # of an event's JSON, which takes far more memory once it is parsed


async def serve_client(
    service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    host = (writer.get_extra_info("peername") or [""])[0]
    # Wyoming has no keys, so its clients are counted apart from those of the other protocols.
    client = f"wyoming {client_at(host)}"
    try:
        check_wyoming_client(host, service.settings)
        service.check_ready()
        with service.live.slot(client):
            await _Connection(service, Account(client), reader, writer).converse()
    except EarfulError as error:
        log.warning("a Wyoming client was refused: %s", error)
        await _send_error(error, writer)
    finally:
        writer.close()


async def _send(event: Event, writer: asyncio.StreamWriter) -> None:
    # The next read notices a lost connection, for which uvloop raises RuntimeError.
    with contextlib.suppress(OSError, RuntimeError, UnicodeError):
        await async_write_event(event, writer)


async def _send_error(error: EarfulError, writer: asyncio.StreamWriter) -> None:
    """Older Home Assistant ignores an error event, and waits until a transcript comes."""
    await _send(Error(error.message).event(), writer)
    await _send(asr.Transcript("").event(), writer)


def _as_text(value: object) -> str:
    return str(value).encode(errors="replace").decode()  # JSON may hold lone surrogates


class _BoundedReader:
    """Refuses large events. The wyoming package would read one of any stated size."""

    def __init__(self, reader: asyncio.StreamReader, limit_bytes: int) -> None:
        self._reader = reader
        self._limit_bytes = limit_bytes

    async def readline(self) -> bytes:
        line = await self._reader.readline()
        if line and (json.loads(line).get("data_length") or 0) > _MAX_DATA_BYTES:
            raise TooLargeError(f"an event's data is larger than {_MAX_DATA_BYTES} bytes")
        return line

    async def readexactly(self, count: int) -> bytes:
        if count > self._limit_bytes:
            raise TooLargeError(
                f"an event is larger than {self._limit_bytes} bytes (--max-message)"
            )
        return await self._reader.readexactly(count)


class _Connection:
    def __init__(
        self,
        service: Service,
        account: Account,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._service, self._account, self._writer = service, account, writer
        self._reader = cast(
            asyncio.StreamReader, _BoundedReader(reader, service.settings.max_message)
        )
        self._model: str | None = None
        self._options = service.live_defaults
        self._format: tuple[Any, ...] = ()  # that the session is set to for this turn
        self._is_mid_turn = False  # audio has begun, and has not stopped
        self._has_failed = False  # this turn has had its error and its empty transcript
        self.session = LiveSession(
            lambda: service.models.lineup(self._model), service.configuration.engine, account,
            self._emit,
        )  # fmt: skip

    async def converse(self) -> None:
        await self._configure(self._options)
        try:
            with self._service.models.holding(lambda: self._model):
                reason = await self._service.live.converse(self.session, self.receive, self.handle)
            if reason:
                await self.send_error(reason)
        finally:
            if audio_s := self.session.audio_s:
                fields = {"method": "wyoming", "audio_s": round(audio_s, 3)}
                if models := self._account.models:
                    fields["model"] = ", ".join(sorted(models))
                log.info("request", extra={"fields": fields})

    async def receive(self) -> Event | None:
        """None ends the connection: after a bad event, nobody knows where the next one starts."""
        try:
            return await async_read_event(self._reader)
        except TooLargeError as error:
            await self.send_error(error)
        except (KeyError, TypeError, AttributeError, RecursionError):
            await self.send_error(OptionError("that is not a Wyoming event"))
        except (OSError, EOFError):
            pass
        return None

    async def handle(self, event: Event) -> None:
        data = event.data if isinstance(event.data, dict) else {}
        try:
            if event.type == "describe":
                await self._send(self._info().event())
            elif event.type == "ping":
                await self._send(Event("pong", {"text": data.get("text")}))
            elif event.type == "transcribe":
                self._is_mid_turn = self._has_failed = False
                self._prepare(data)
            elif event.type == "audio-start":
                if self._is_mid_turn:  # the client has abandoned that turn
                    await self._forget_turn()
                await self.session.clear()
                self._is_mid_turn = True
            elif event.type == "audio-chunk" and not self._has_failed:
                self._is_mid_turn = True
                await self._follow_format(data)
                await self.session.push(event.payload or b"")
            elif event.type == "audio-stop":
                if not self._has_failed:
                    await self.session.commit()
                    await self.session.wait_for_text()
                await self._forget_turn()
        except EarfulError as error:
            self._has_failed = event.type != "audio-stop"
            await self.send_error(error)

    async def _forget_turn(self) -> None:
        self._is_mid_turn = self._has_failed = False
        await self.session.clear()
        self._prepare({})

    def _prepare(self, data: dict[str, Any]) -> None:
        form = Form(self._service.settings)
        form.add_json("language", data.get("language"))
        form.add_json("model", data.get("name"))
        self._service.models.find(form.text("model"))
        self._model, self._format = form.text("model"), ()
        # Home Assistant names everything in the house, and cannot be told to send fewer.
        hints = (data.get("transcript_names"), data.get("transcript_terms"))
        names = [name for each in hints if isinstance(each, list) for name in each]
        implied = {"keywords": keywords_within_limits(map(_as_text, names))} if names else {}
        self._options = form.options_over(self._service.live_defaults, **implied)

    async def _follow_format(self, data: dict[str, Any]) -> None:
        stated = data.get("width"), data.get("rate"), data.get("channels", 1)
        if stated == self._format:
            return
        width, rate, channels = stated
        encoding: Any = _ENCODING_BY_WIDTH.get(str(width))
        if encoding is None:
            raise OptionError("width must be 1, 2, 3 or 4", "width")
        options = replace(self._options, encoding=encoding, sample_rate=rate, channels=channels)
        await self._configure(options)
        self._format = stated

    async def _configure(self, options: Options) -> None:
        request = self._service.settle_live(self._model, options, detects_turns=False)
        await self.session.configure(request, rules=None, wants_interim=False)

    def _info(self) -> info.Info:
        models = [
            info.AsrModel(
                served.name, _ATTRIBUTION, True, served.lineup.description, None,
                list(served.lineup.capabilities.languages),
            )
            for served in self._service.models.served
        ]  # fmt: skip
        about = "Earful speech-to-text"
        return info.Info(
            asr=[info.AsrProgram("earful", _ATTRIBUTION, True, about, VERSION, models)]
        )

    async def _emit(self, event: events.Event) -> None:
        if isinstance(event, events.Final):
            transcript = event.transcript
            reply = asr.Transcript(transcript.text, language=transcript.language).event()
            reply.data.update(caveats(transcript))  # clients ignore keys that they do not know
            await self._send(reply)
        elif isinstance(event, events.Failed):
            await self.send_error(event.error)

    async def send_error(self, error: EarfulError) -> None:
        await _send_error(error, self._writer)

    async def _send(self, event: Event) -> None:
        await _send(event, self._writer)
