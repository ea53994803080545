"""The socket /v1/listen: interim and final results."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fastapi import APIRouter, WebSocket

from earful.errors import EarfulError
from earful.formats import deepgram
from earful.formats.openai import Json, caveats
from earful.live import events
from earful.live.endings import TurnRules
from earful.request.fields import SWITCH_WORDS, Declared, declare
from earful.server.api.deepgram.sockets import DeepgramSocket, code_of
from earful.server.body.form import Form
from earful.transcript import Segment

router = APIRouter()

_SHORTEST_PAUSE_MS = 200  # a shorter one is often inside a word
_PAUSE_WITHOUT_ENDPOINTING_MS = 1000


@dataclass(frozen=True, kw_only=True)
class _Fields(Declared):
    interim_results: bool = declare(False, "Also send text that may still be revised.")
    vad_events: bool = declare(False, "Send SpeechStarted.")
    endpointing: int = declare(1, "The pause that ends an utterance, in ms; 0 for none.", low=0)
    utterance_end_ms: int = declare(0, "Send UtteranceEnd after such a gap between words.", low=0)


@dataclass(frozen=True, kw_only=True)
class _Finalize(Declared):
    channel: int | None = declare(None, "Only this channel.", low=0)


@dataclass
class _Channel:
    settled_s: float = 0.0  # its final results reach up to here
    last_word_end_s: float = math.inf  # unless UtteranceEnd has been sent for that word
    open_turns: set[int] = field(default_factory=set)  # whose final text is not out
    ended: deque[events.Ended] = field(default_factory=deque)  # the same, if their audio is whole


@router.websocket("/v1/listen")
async def listen_live(socket: WebSocket) -> None:
    await _Listen(socket).serve()


class _Listen(DeepgramSocket):
    def __init__(self, socket: WebSocket) -> None:
        super().__init__(socket)
        self._channels = defaultdict[int, _Channel](_Channel)
        self._created_at = time.time()
        self._is_closing = False

    def plan(self, form: Form) -> tuple[TurnRules, dict[str, Any], bool]:
        if (switch := SWITCH_WORDS.get((form.text("endpointing") or "").lower())) is not None:
            form.values["endpointing"] = [str(int(switch))]
        self._fields = fields = form.over(_Fields())
        pause_ms = max(fields.endpointing or _PAUSE_WITHOUT_ENDPOINTING_MS, _SHORTEST_PAUSE_MS)
        return TurnRules(), {"vad_min_silence_duration_ms": pause_ms}, fields.interim_results

    def configured(self) -> Json:
        return {}

    async def take_bytes(self, data: bytes) -> None:
        await super().take_bytes(data)
        for number, channel in list(self._channels.items()):
            if not channel.open_turns:
                await self.send(*self._utterance_end(number, self.session.audio_s))

    async def act_on(self, event: Json) -> None:
        if event.get("type") != "Finalize":
            return await super().act_on(event)
        (form := Form(self.service.settings)).add_json("channel", event.get("channel"))
        return await self.session.commit(form.over(_Finalize()).channel)

    async def close_stream(self) -> None:
        self._is_closing = True
        await super().close_stream()
        shape = replace(self.shape, sha256=self.digest.hexdigest(), channels=self._channel_count)
        details = deepgram.metadata(shape, self.exchange.id, self._created_at, self.session.audio_s)
        await self.send({"type": "Metadata"} | details)

    def error(self, error: EarfulError, event: Json) -> Json:
        return {"type": "Error", "variant": code_of(error), "description": error.message}

    def messages(self, event: events.Event) -> list[Json]:
        channel = self._channels[event.channel]
        match event:
            case events.Started(at_s=at_s):
                channel.open_turns.add(event.turn)
                started = {"channel": self._place(event.channel), "timestamp": round(at_s, 3)}
                return [{"type": "SpeechStarted"} | started] if self._fields.vad_events else []
            case events.Interim():
                return self._results(event, [event.segment], event.until_s)
            case events.Part():
                return self._results(event, event.segments, event.until_s, is_final=True)
            case events.Ended():
                channel.ended.append(replace(event, cause="pause") if self._is_closing else event)
            case events.Final() | events.Failed():
                channel.open_turns.discard(event.turn)
                if channel.ended and channel.ended[0].turn == event.turn:
                    return self._turn_end(event, channel.ended.popleft(), channel)
        return []

    def _turn_end(
        self, event: events.Final | events.Failed, ended: events.Ended, channel: _Channel
    ) -> list[Json]:
        is_asked_for = ended.cause == "commit"
        # A Finalize that came just after the pause is answered by this text, not by an empty one.
        if not is_asked_for and channel.ended and not channel.ended[0].was_detected:
            is_asked_for = bool(channel.ended.popleft())
        is_endpoint = bool(self._fields.endpointing) and ended.cause != "shutdown"
        flags = {"is_final": True, "speech_final": is_endpoint, "from_finalize": is_asked_for}
        if isinstance(event, events.Failed):
            return [self.error(event.error, {}), *self._results(event, (), ended.at_s, **flags)]
        found = self._results(event, event.last_part, ended.at_s, **flags)
        found[-1] |= caveats(event.transcript)
        if not channel.open_turns:
            is_muted = ended.cause == "timeout"  # so the audio's own clock stands still
            found += self._utterance_end(
                event.channel, math.inf if is_muted else self.session.audio_s
            )
        return found

    def _results(
        self, event: events.Event, segments: Sequence[Segment], until_s: float, **flags: bool
    ) -> list[Json]:
        channel, is_final = self._channels[event.channel], bool(flags)
        best = self.wording.alternative(segments)
        earlier = (
            self._utterance_end(event.channel, best["words"][0]["start"]) if best["words"] else []
        )
        model = ", ".join(sorted({s.model for s in segments if s.model})) or self.exchange.model
        start_s, until_s = round(channel.settled_s, 3), round(max(channel.settled_s, until_s), 3)
        if is_final:
            channel.settled_s = until_s
        if is_final and best["words"]:
            channel.last_word_end_s = best["words"][-1]["end"]
        results = {
            "type": "Results", "channel_index": self._place(event.channel),
            "start": start_s, "duration": round(until_s - start_s, 3),
            "is_final": False, "speech_final": False, "from_finalize": False,
            "channel": {"alternatives": [best]},
            "metadata": {
                "request_id": self.exchange.id, "model_uuid": deepgram.model_uuid(model),
                "model_info": deepgram.model_info(model),
            },
        }  # fmt: skip
        return [*earlier, results | flags]

    def _utterance_end(self, number: int, wordless_until_s: float) -> list[Json]:
        channel, gap_s = self._channels[number], self._fields.utterance_end_ms / 1000
        if not (gap_s and wordless_until_s - channel.last_word_end_s >= gap_s):
            return []
        end_s, channel.last_word_end_s = channel.last_word_end_s, math.inf
        return [{"type": "UtteranceEnd", "channel": self._place(number), "last_word_end": end_s}]

    def _place(self, number: int) -> list[int]:
        return [number, self._channel_count]

    @property
    def _channel_count(self) -> int:
        return max(self.shape.channels, self.session.channel_count)
