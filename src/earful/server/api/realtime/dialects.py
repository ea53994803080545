"""How each dialect words a live session's events."""

from collections.abc import Sequence

from earful.errors import EarfulError
from earful.formats import openai
from earful.formats.openai import Json
from earful.live import events
from earful.server.http import statuses
from earful.transcript import Segment

_TRANSCRIPTION = "conversation.item.input_audio_transcription"


class OpenAiDialect:
    def __init__(self, session_id: str, is_beta: bool) -> None:
        self.is_beta = is_beta
        self.logprobs = False
        self._item_prefix = session_id.replace("sess", "item")
        self._previous_item_id: str | None = None

    def error(self, error: EarfulError, code: str | None, event_id: str | None) -> Json:
        details = statuses.envelope(error)["error"]
        details |= {"code": code or details["code"], "event_id": event_id}
        return {"type": "error", "error": details}

    def messages(self, event: events.Event) -> list[Json]:
        item_id = f"{self._item_prefix}_{event.turn}"
        content = {"item_id": item_id, "content_index": 0}
        match event:
            case events.Started(at_s=at_s):
                started = {"item_id": item_id, "audio_start_ms": round(1000 * at_s)}
                return [{"type": "input_audio_buffer.speech_started", **started}]
            case events.Ended(at_s=at_s, was_detected=was_detected):
                stopped = {"item_id": item_id, "audio_end_ms": round(1000 * at_s)}
                speech = [{"type": "input_audio_buffer.speech_stopped", **stopped}]
                return (speech if was_detected else []) + self._committed(item_id)
            case events.Words():
                return [{"type": f"{_TRANSCRIPTION}.delta", **content, "delta": event.text}]
            case events.Failed(error=error):
                return [{"type": f"{_TRANSCRIPTION}.failed", **content, **statuses.envelope(error)}]
            case events.Final(transcript=transcript):
                usage = {"type": "duration", "seconds": round(transcript.duration, 3)}
                final: Json = {"transcript": transcript.text, "usage": usage}
                final |= openai.detected_languages(transcript) | openai.caveats(transcript)
                if self.logprobs:
                    final |= {"logprobs": openai.logprobs(transcript.segments)}
                if event.cause == "shutdown":
                    final["interrupted"] = True
                completed = {"type": f"{_TRANSCRIPTION}.completed", **content, **final}
                return [*_by_speaker(transcript.segments, item_id), completed]
        return []

    def _committed(self, item_id: str) -> list[Json]:
        link, self._previous_item_id = {"previous_item_id": self._previous_item_id}, item_id
        item = {
            "id": item_id, "object": "realtime.item", "type": "message", "status": "completed",
            "role": "user", "content": [{"type": "input_audio", "transcript": None}],
        }  # fmt: skip
        steps = ("created",) if self.is_beta else ("added", "done")
        return [
            {"type": "input_audio_buffer.committed", "item_id": item_id, **link},
            *({"type": f"conversation.item.{step}", "item": item, **link} for step in steps),
        ]


def _by_speaker(segments: Sequence[Segment], item_id: str) -> list[Json]:
    return [
        {
            "type": f"{_TRANSCRIPTION}.segment", "item_id": item_id, "content_index": 0,
            "id": f"{item_id}_{index}", "speaker": segment.speaker, "text": segment.text,
            "start": segment.start, "end": segment.end,
        }
        for index, segment in enumerate(segments)
        if segment.speaker
    ]  # fmt: skip


class VllmDialect:
    def error(self, error: EarfulError, code: str | None, event_id: str | None) -> Json:
        return {"type": "error", "error": error.message, "code": code or "processing_error"}

    def messages(self, event: events.Event) -> list[Json]:
        match event:
            case events.Words():
                return [{"type": "transcription.delta", "delta": event.text}]
            case events.Failed(error=error):
                return [self.error(error, None, None)]
            case events.Final(transcript=transcript):
                count = sum(len(segment.tokens) for segment in transcript.segments)
                usage = {"prompt_tokens": 0, "completion_tokens": count, "total_tokens": count}
                done: Json = {"type": "transcription.done", "text": transcript.text, "usage": usage}
                done |= {"interrupted": True} if event.cause == "shutdown" else {}
                return [done | openai.caveats(transcript)]
        return []
