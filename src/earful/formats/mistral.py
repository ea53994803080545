"""A transcript in Mistral's shapes."""

import math
from collections.abc import Iterable

from earful.formats.cues import timed_words
from earful.formats.openai import Json, caveats
from earful.transcript import Segment, Transcript


def reply(transcript: Transcript, model: str, segments: list[Json]) -> Json:
    tokens = sum(len(segment.tokens) for segment in transcript.segments)
    usage = {"prompt_audio_seconds": math.ceil(transcript.duration), "prompt_tokens": 0}
    return {
        "model": model,
        "text": transcript.text,
        "language": transcript.language,
        "segments": [each | {"type": "transcription_segment"} for each in segments],
        "usage": usage | {"completion_tokens": tokens, "total_tokens": tokens},
    } | caveats(transcript)


def timed(segments: Iterable[Segment], by_word: bool = False) -> list[Json]:
    """Mistral has no list of words: each word is a segment."""
    return [
        {"text": part.text, "start": part.start, "end": part.end, "speaker_id": segment.speaker}
        for segment in segments
        for part in (timed_words(segment) if by_word else [segment])
    ]
