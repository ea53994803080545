"""The socket /v1/audio/transcriptions/realtime."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from fastapi import APIRouter, WebSocket

from earful.errors import EarfulError, OptionError, quoted
from earful.formats import mistral
from earful.formats.openai import Json
from earful.live import events
from earful.live.endings import TurnRules
from earful.request.fields import Declared, declare
from earful.server.api.live_socket import LiveSocket, audio_of, unknown_event
from earful.server.api.mistral.files import known_speakers
from earful.server.api.realtime.configuration import as_object
from earful.server.body.form import Form
from earful.server.http import access, statuses
from earful.transcript import Segment, Transcript
from earful.window import SAMPLE_RATE

router = APIRouter()

_ENCODINGS = {f"pcm_{name}": name for name in ("s16le", "s32le", "f32le", "mulaw", "alaw")}
_SPEECH_PAD_MS = 300
_DELAY = "target_streaming_delay_ms"


@dataclass(frozen=True, kw_only=True)
class _Detection(Declared):
    start_threshold: float = declare(0.5, "The probability of speech.", low=0, high=1)
    eager_end_threshold: float = declare(0.5, "The confidence for an early guess.", low=0, high=1)
    end_threshold: float = declare(0.33, "The confidence that ends a turn.", low=0, high=1)
    min_silence_ms: int = declare(500, "The shortest pause that ends a turn.", low=0)
    end_timeout_ms: int | None = declare(None, "The pause that ends any turn.", low=1)

    @property
    def rules(self) -> TurnRules:
        longest_s = (self.end_timeout_ms or math.inf) / 1000
        return TurnRules(self.end_threshold, self.eager_end_threshold, longest_s)


@router.websocket("/v1/audio/transcriptions/realtime")
async def mistral_realtime(socket: WebSocket) -> None:
    connection = _Realtime(socket)
    connection.exchange.account.client = access.client_of(socket, connection.service.settings)
    await connection.serve()


class _Realtime(LiveSocket):
    def __init__(self, socket: WebSocket) -> None:
        super().__init__(socket)
        self._given: Json = {"audio_format": {"encoding": "pcm_s16le", "sample_rate": SAMPLE_RATE}}
        self._turns: list[Transcript] = []  # since the last transcription.done
        self._done_until_s = 0.0
        self._language: str | None = None
        self._has_done = False
        self._detected: set[int] = set()  # turns that have had their turn.start

    async def prepare(self) -> list[Json]:
        return [{"type": "session.created", "session": await self._follow(self._given)}]

    async def act_on(self, event: Json) -> None:
        kind, session = event.get("type"), self.session
        if kind == "input_audio.append":
            await session.push(audio_of(event))
        elif kind == "session.update":
            try:
                given = self._given | as_object(event.get("session"), "session")
                await self.send({"type": "session.updated", "session": await self._follow(given)})
            except EarfulError as error:  # the SDK sends audio without waiting for this reply
                self.hang_up(error)
        elif kind in ("input_audio.flush", "input_audio.flush_now"):
            await session.commit()
            await session.wait_for_text()
            is_done = kind == "input_audio.flush"
            await self.send(self._done() if is_done else {"type": "transcription.flush_done"})
        elif kind == "input_audio.end":
            await session.finish()
            await self.send(*[self._done()] if self._turns or not self._has_done else [])
            self.hang_up()
        else:
            raise unknown_event(kind)

    async def _follow(self, given: Json) -> Json:
        """Returns the session as the client sees it."""
        form, detection = Form(self.service.settings), None
        format = as_object(given.get("audio_format"), "audio_format")
        if (encoding := str(format.get("encoding"))) not in _ENCODINGS:
            raise OptionError(f"encoding must be {', '.join(_ENCODINGS)}, not {quoted(encoding)}")
        implied: dict[str, Any] = {"encoding": _ENCODINGS[encoding]}
        implied |= known_speakers(given.get("speaker_references") or {})
        if given.get("turn_detection") is not None:
            for name, value in as_object(given["turn_detection"], "turn_detection").items():
                form.add_json(name, value)
            detection = form.over(_Detection())
            implied["vad_threshold"] = detection.start_threshold
            implied["vad_min_silence_duration_ms"] = detection.min_silence_ms
        form.add_json("sample_rate", format.get("sample_rate"))
        for name in ("diarize", "context_bias", "language", "languages", _DELAY):
            form.add_json(name, given.get(name))
        rules = detection.rules if detection else None
        defaults = replace(self.service.live_defaults, vad_speech_pad_ms=_SPEECH_PAD_MS)
        options, model = (
            form.options_over(defaults, **implied),
            self.socket.query_params.get("model"),
        )
        await self.configure(model, options, rules, True, form.all_warnings())
        self._given = given
        return {
            "request_id": self.exchange.id,
            "model": self.exchange.model,
            "audio_format": {"encoding": encoding, "sample_rate": options.sample_rate},
            _DELAY: options.streaming_delay_ms,
            "diarize": options.wants_speakers,
            "context_bias": options.keywords,
            "language": options.language,
            "languages": options.languages,
            "speaker_references": options.known_speaker_names,
            "turn_detection": detection and asdict(detection),
        }

    def error(self, error: EarfulError, event: Json) -> Json:
        details = {"message": error.message, "code": statuses.status_of(error)}
        return {"type": "error", "error": details}

    def last_messages(self, reason: EarfulError) -> list[Json]:
        """The error comes first, since the SDK takes a transcription.done for the whole text."""
        return [self.error(reason, {}), *([self._done()] if self._turns else [])]

    def messages(self, event: events.Event) -> list[Json]:
        match event:
            case events.Started():
                self._detected.add(event.turn)
                return [_turn_event("start", event.at_s)]
            case events.ProbablyEnded():
                return [_turn_event("eager_end", event.until_s)]
            case events.Resumed():
                return [_turn_event("resume", event.at_s)]
            case events.Words():
                text = replace(event, opens_turn=event.opens_turn and not self._turns).text
                return [{"type": "transcription.text.delta", "text": text}]
            case events.Part():
                return self._segments(event.segments)
            case events.Failed():
                return [self.error(event.error, {}), *self._end(event, self.session.audio_s)]
            case events.Final():
                self._turns.append(event.transcript)
                is_sure = event.cause == "pause"
                return self._segments(event.last_part) + self._end(event, event.until_s, is_sure)
        return []

    def _end(self, event: events.Event, time_s: float, is_sure: bool = False) -> list[Json]:
        """It follows the turn's text, so that a client can answer at once."""
        if event.turn not in self._detected:
            return []
        self._detected.remove(event.turn)
        return [_turn_event("end", time_s) | {"end_reason": "threshold" if is_sure else "timeout"}]

    def _segments(self, segments: tuple[Segment, ...]) -> list[Json]:
        found = [{"type": "transcription.segment"} | each for each in mistral.timed(segments)]
        if segments and (language := segments[-1].language) not in (None, self._language):
            self._language = language
            found.insert(0, {"type": "transcription.language", "audio_language": language})
        return found

    def _done(self) -> Json:
        turns, self._turns = self._turns, []
        whole = Transcript(
            tuple(each for turn in turns for each in turn.segments),
            self.session.audio_s - self._done_until_s, self._language,
            warnings=tuple(dict.fromkeys(each for turn in turns for each in turn.warnings)),
            skipped=tuple(each for turn in turns for each in turn.skipped),
        )  # fmt: skip
        self._done_until_s, self._has_done = self.session.audio_s, True
        reply = mistral.reply(whole, self.exchange.model, mistral.timed(whole.segments))
        return {"type": "transcription.done"} | reply


def _turn_event(name: str, time_s: float) -> Json:
    return {"type": f"turn.{name}", "time_s": round(time_s, 3)}
