"""The socket /v2/listen, which Deepgram calls Flux: whole turns, and early guesses at their end."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from fastapi import APIRouter, WebSocket

from earful.errors import EarfulError, OptionError
from earful.formats.deepgram import Wording
from earful.formats.openai import Json, caveats
from earful.live import events
from earful.live.endings import TurnRules
from earful.request.fields import Declared, declare
from earful.server.api.deepgram.fields import DeepgramFields
from earful.server.api.deepgram.sockets import DeepgramSocket, code_of
from earful.server.body.form import Form
from earful.transcript import Segment

router = APIRouter()

_SHORTEST_PAUSE_MS = 300
_TRIGGERS = {"pause": "model", "commit": "manual"}


@dataclass(frozen=True, kw_only=True)
class _Thresholds(Declared):
    eot_threshold: float = declare(0.7, "The confidence that ends a turn.", low=0.5, high=1)
    eager_eot_threshold: float | None = declare(None, "For an early guess.", low=0.3, high=0.9)
    eot_timeout_ms: int = declare(5000, "The pause that ends any turn.", low=500, high=60_000)


@router.websocket("/v2/listen")
async def listen_turns(socket: WebSocket) -> None:
    await _Flux(socket).serve()


class _Flux(DeepgramSocket):
    def __init__(self, socket: WebSocket) -> None:
        super().__init__(socket)
        self._sequence = itertools.count()
        self._turn_index, self._from_s, self._until_s = 0, 0.0, 0.0
        self._has_started = False
        self._parts: list[Segment] = []  # the open turn's final text
        self._draft: Sequence[Segment] = ()  # and what follows that
        self._eager_text: str | None = None  # while an eager end stands

    def plan(self, form: Form) -> tuple[TurnRules, dict[str, Any], bool]:
        given = form.over(_Thresholds())
        if (given.eager_eot_threshold or 0) > given.eot_threshold:
            raise OptionError("eager_eot_threshold must not be above eot_threshold")
        if form.over(DeepgramFields()).multichannel:
            raise OptionError("multichannel is only for /v1/listen", "multichannel")
        confidence = given.eot_threshold if given.eot_threshold < 1 else math.inf
        eager = given.eager_eot_threshold or math.inf
        implied: dict[str, Any] = {"vad_min_silence_duration_ms": _SHORTEST_PAUSE_MS}
        if form.text("model") == "flux-general-en" and not form.text("language"):
            implied["language"] = "en"
        self._thresholds = given
        return TurnRules(confidence, eager, given.eot_timeout_ms / 1000), implied, True

    def configured(self) -> Json:
        thresholds = {name: value for name, value in asdict(self._thresholds).items() if value}
        return {"thresholds": thresholds, "language_hints": self.query.get("language_hint", [])}

    async def prepare(self) -> list[Json]:
        await super().prepare()
        self.wording = Wording(replace(self.shape, punctuate=True, multilingual=True))
        return [{"type": "Connected"}, *(_warning("NO_EFFECT", each) for each in self.warnings)]

    async def act_on(self, event: Json) -> None:
        if event.get("type") != "ForceEndTurn":
            return await super().act_on(event)
        return await self.session.commit()

    def stamped(self, message: Json) -> Json:
        return message | {"request_id": self.exchange.id, "sequence_id": next(self._sequence)}

    def error(self, error: EarfulError, event: Json) -> Json:
        """Clients take an Error for the end of the connection."""
        return _warning(code_of(error), error.message)

    def last_messages(self, reason: EarfulError) -> list[Json]:
        return [each | {"type": "Error"} for each in super().last_messages(reason)]

    def messages(self, event: events.Event) -> list[Json]:
        match event:
            case events.Interim():
                self._draft, self._until_s = [event.segment], event.until_s
                is_eager = isinstance(event, events.ProbablyEnded)
                return self._progress(
                    "EagerEndOfTurn" if is_eager else "Update", event.end_confidence
                )
            case events.Part():
                self._parts += event.segments
                self._draft, self._until_s = (), event.until_s
            case events.Resumed():
                return self._resumed()
            case events.Failed():
                return [self.error(event.error, {}), *self._end(0.0, {"trigger": "error"})]
            case events.Final():
                self._draft, self._until_s = event.last_part, event.until_s
                trigger = {"trigger": _TRIGGERS.get(event.cause, event.cause)}
                return self._end(event.end_confidence, trigger | caveats(event.transcript))
        return []

    def _progress(self, name: str, confidence: float) -> list[Json]:
        """A turn starts with its first words, and an eager end stands only while its words do."""
        info = self._info(name, confidence)
        if not (self._has_started or info["words"]):
            return []
        start = [] if self._has_started else [self._info("StartOfTurn", 0.0)]
        found = start + (self._resumed() if info["transcript"] != self._eager_text else [])
        self._has_started = True
        if name == "EagerEndOfTurn":
            self._eager_text = info["transcript"]
        return found if name == "Update" and (start or self._eager_text) else [*found, info]

    def _resumed(self) -> list[Json]:
        stood, self._eager_text = self._eager_text, None
        return [self._info("TurnResumed", 0.0)] if stood else []

    def _end(self, confidence: float, details: Json) -> list[Json]:
        if "skipped" in details and not self._has_started:  # speech without words is no turn
            found = [
                _warning("SPEECH_SKIPPED", "speech gave no text") | {"skipped": details["skipped"]}
            ]
        else:
            found = []
        if ending := self._progress("EndOfTurn", confidence):
            ending[-1] |= details
            self._turn_index += 1
        self._parts, self._draft, self._from_s = [], (), self._until_s
        self._has_started, self._eager_text = False, None
        return found + ending

    def _info(self, name: str, confidence: float) -> Json:
        best = self.wording.alternative([*self._parts, *self._draft])
        return {
            "type": "TurnInfo",
            "event": name,
            "turn_index": self._turn_index,
            "audio_window_start": round(self._from_s, 3),
            "audio_window_end": round(self._until_s, 3),
            "transcript": best["transcript"],
            "words": [each | {"word": each["punctuated_word"]} for each in best["words"]],
            "languages": best.get("languages", []),
            "end_of_turn_confidence": round(confidence, 4),
        }


def _warning(code: str, description: str) -> Json:
    return {"type": "Warning", "code": code, "description": description}
