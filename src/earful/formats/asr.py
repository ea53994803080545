"""A transcript in whisper-asr-webservice's output formats."""

import json
from dataclasses import replace
from typing import Literal

from earful.formats import subtitles
from earful.formats.cues import one_line
from earful.formats.openai import Json, Reply, caveats, labelled_cues, verbose_segment
from earful.formats.tsv import tsv
from earful.request.options import Needs, Options
from earful.transcript import Segment, Transcript

Output = Literal["txt", "srt", "vtt", "tsv", "json"]
_LABEL = "[{}]: "


def needs(output: str) -> Needs:
    return Reply(output).needs | Needs.SEGMENT_TIMES


def render(transcript: Transcript, output: str, options: Options) -> str:
    transcript = _with_numbered_speakers(transcript, options)
    if output == "json":
        return json.dumps(_body(transcript), ensure_ascii=False)
    if output == "tsv":
        return tsv(transcript)
    if output == "srt":
        return subtitles.srt(labelled_cues(transcript, options, _LABEL))
    if output == "vtt":
        cues = labelled_cues(transcript, options, _LABEL)
        return subtitles.vtt(
            replace(cue, speaker=None, lines=((cue.speaker or "") + cue.lines[0], *cue.lines[1:]))
            for cue in cues
        )
    return "".join(
        f"{_LABEL.format(s.speaker) if s.speaker else ''}{one_line(s.text).strip()}\n"
        for s in transcript.segments
    )


def _with_numbered_speakers(transcript: Transcript, options: Options) -> Transcript:
    """SPEAKER_00, SPEAKER_01 and so on. Known speakers keep their names, and "?" gets none."""
    heard = dict.fromkeys(segment.speaker for segment in transcript.segments)
    named = {name: name for name in heard if name in options.known_speaker_names}
    others = (label for label in heard if label not in (None, "?", *named))
    names = named | {label: f"SPEAKER_{number:02}" for number, label in enumerate(others)}
    segments = (replace(each, speaker=names.get(each.speaker)) for each in transcript.segments)
    return replace(transcript, segments=tuple(segments))


def _body(transcript: Transcript) -> Json:
    """It has the keys of both Whisper's and WhisperX's replies, since clients expect either."""
    segments = [
        verbose_segment(index, segment) | ({"words": _words(segment)} if segment.words else {})
        for index, segment in enumerate(transcript.segments)
    ]
    body = {"text": transcript.text, "language": transcript.language, "segments": segments}
    if words := [word for segment in segments for word in segment.get("words", ())]:
        body["word_segments"] = words
    return body | caveats(transcript)


def _words(segment: Segment) -> list[Json]:
    return [
        {"word": word.text, "start": word.start, "end": word.end}
        | {"probability": word.probability, "score": word.probability}
        | ({"speaker": segment.speaker} if segment.speaker else {})
        for word in segment.words
    ]
