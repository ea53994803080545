"""A transcript in whisper-server's response formats."""

import json
import re
from dataclasses import replace

from earful.formats import subtitles
from earful.formats.cues import Cue, one_line, timed_words, without_overlap, wrapped
from earful.formats.openai import (
    Json,
    Reply,
    caveats,
    chosen_models,
    language_name,
    scored_segment,
)
from earful.request.options import Needs, Options
from earful.request.whisper_cpp import WhisperCppOptions
from earful.transcript import Segment, Transcript, divided

MEDIA_TYPES = {
    "json": "application/json",
    "verbose_json": "application/json",
    "text": "text/plain; charset=utf-8",
    "srt": "application/x-subrip",
    "vtt": "text/vtt; charset=utf-8",
}
# whisper-server lacks these, so they are as on other routes.
OWN_FORMATS = ("tsv", "markdown", "docx")
_LEAST_LISTED_PROBABILITY = 0.001


def needs(format: str, extra: WhisperCppOptions) -> Needs:
    if format in OWN_FORMATS:
        return Reply(format).needs
    shows_times = format in ("srt", "vtt", "verbose_json") and not extra.no_timestamps
    times = Needs.SEGMENT_TIMES if shows_times else Needs.NOTHING
    return times | Needs.WORD_TIMES_IF_ABLE if format == "verbose_json" else times


def render(transcript: Transcript, format: str, options: Options, extra: WhisperCppOptions) -> str:
    segments = transcript.segments
    if format in ("srt", "vtt"):
        label = "(speaker {})" if format == "srt" else "Speaker{}"
        cues = without_overlap(
            [Cue(s.start, s.end, (one_line(s.text),), _speaker(s, label)) for s in segments]
        )
        return subtitles.srt(cues, 1 + extra.offset_n) if format == "srt" else subtitles.vtt(cues)
    text = "".join(f"{_speaker(s, '(speaker {})') or ''}{s.text}\n" for s in segments)
    if format == "text":
        return text
    body = _verbose(transcript, options, extra) if format == "verbose_json" else {}
    return json.dumps(body | {"text": text} | caveats(transcript), ensure_ascii=False)


def split_segments(transcript: Transcript, max_characters: int) -> Transcript:
    """For `max_len`. Segments break only between words."""
    if not max_characters:
        return transcript
    parts = []
    for segment in transcript.segments:
        parts += divided(segment, wrapped(timed_words(segment), max_characters))
    return replace(transcript, segments=tuple(parts))


def _speaker(segment: Segment, template: str) -> str | None:
    """Speakers A to Z are numbered from 0 here."""
    if segment.speaker is None:
        return None
    is_letter = re.fullmatch("[A-Z]", segment.speaker)
    return template.format(ord(segment.speaker) - ord("A") if is_letter else segment.speaker)


def _verbose(transcript: Transcript, options: Options, extra: WhisperCppOptions) -> Json:
    body: Json = {
        "task": "translate" if options.translate else "transcribe",
        "language": language_name(transcript.language),
        "duration": round(transcript.duration, 3),
        "segments": [_verbose_segment(*pair, extra) for pair in enumerate(transcript.segments)],
    } | chosen_models(transcript)
    if extra.no_language_probabilities:
        return body
    chances = transcript.language_probabilities
    detected = max(chances, key=chances.__getitem__, default=None)
    return body | {
        "detected_language": language_name(detected),
        "detected_language_probability": chances.get(detected or "", 0.0),
        "language_probabilities": {
            code: chance for code, chance in chances.items() if chance > _LEAST_LISTED_PROBABILITY
        },
    }


def _verbose_segment(index: int, segment: Segment, extra: WhisperCppOptions) -> Json:
    body = scored_segment(index, segment)
    body["words"] = [
        {"word": word.text, "probability": word.probability}
        | ({"start": word.start, "end": word.end, "t_dtw": -1} if extra.times_words else {})
        for word in timed_words(segment)
    ]
    if segment.speaker:
        body["speaker"] = _speaker(segment, "{}")
    if extra.no_timestamps:
        del body["start"], body["end"]
    return body
