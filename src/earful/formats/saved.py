"""Reads a transcript back from any JSON that Earful writes, by reshaping it for `dicts`."""

import itertools
import string
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from earful.errors import OptionError
from earful.formats import dicts
from earful.formats.openai import Json
from earful.text.languages import known_code
from earful.text.sentences import ends_sentence
from earful.text.words import bare, spaced
from earful.transcript import Segment, Transcript, Word


def from_any_json(data: object) -> Transcript:
    if not isinstance(data, Mapping) or "turns" in data:  # only `to_dict` writes that key
        return dicts.from_dict(data)
    try:
        given = _from_deepgram(data) if "results" in data else _from_reply(data)
        listed = [_with_text(word) for word in data.get("words") or ()]
    except (AttributeError, LookupError, TypeError):
        given, listed = dict(data), []  # `dicts` will name the place
    transcript = dicts.from_dict(given)
    words = deque(dicts.read(tuple[Word, ...], listed, "transcript.words"))
    if not words:
        return transcript
    return replace(transcript, segments=tuple(_with_words(s, words) for s in transcript.segments))


def _from_reply(reply: Mapping[str, Any]) -> Json:
    """For the shapes of OpenAI, Mistral, whisper-server and whisper-asr-webservice."""
    duration_s = reply.get("duration") or reply.get("usage", {}).get("prompt_audio_seconds", 0)
    segments = [_segment(each) for each in reply.get("segments") or ()]
    if "text" in reply and not any("start" in each for each in segments):
        text = " ".join(reply["text"].split())
        segments = [{"text": text, "start": 0, "end": duration_s}] if text else []
    elif "segments" not in reply:
        raise OptionError("this is no transcript: it has neither text nor segments")
    language = reply.get("language") or (reply.get("languages") or [{}])[0].get("code")
    return dict(reply) | {
        "segments": segments,
        "duration": duration_s,
        "language": language and known_code(language),
        "translated": reply.get("translated", reply.get("task") == "translate"),
    }


def _segment(given: Json) -> Json:
    return given | {
        "speaker": given.get("speaker", given.get("speaker_id")),
        "tokens": [each for each in given.get("tokens", ()) if not isinstance(each, int)],
        # whisper-server's words may have no times.
        "words": [_with_text(w) for w in given.get("words", ()) if "start" in w or "word" not in w],
    }


def _with_text(word: Json) -> Json:
    return {"text": word["word"], "probability": 1.0} | word if "word" in word else word


def _with_words(segment: Segment, words: deque[Word]) -> Segment:
    """Takes the segment's words off the list, and gives them their punctuation back."""
    text, own, starts, stop = segment.text, [], [], 0
    # An earlier segment that was edited or removed has left words behind.
    while words and words[0].start < segment.start and words[0].end <= segment.start:
        words.popleft()
    while words and (at := text.find(words[0].text, stop)) >= 0 and not bare(text[stop:at]):
        space = text.rfind(" ", stop, at)
        starts.append(space if space >= 0 else at)
        own.append(words.popleft())
        stop = at + len(own[-1].text)
    if not own or bare(text[stop:]):
        return segment
    edges = itertools.pairwise([0, *starts[1:], len(text)])
    timed = (replace(word, text=text[a:b]) for word, (a, b) in zip(own, edges, strict=True))
    return replace(segment, words=tuple(timed))


def _from_deepgram(reply: Mapping[str, Any]) -> Json:
    channels, about = reply["results"]["channels"], reply["metadata"]
    segments = [
        segment
        for number, channel in enumerate(channels)
        for segment in _sentences(
            channel["alternatives"][0]["words"], number if len(channels) > 1 else None
        )
    ]
    return dict(about) | {
        "segments": sorted(segments, key=lambda each: each["start"]),
        "language": channels[0].get("detected_language"),
        "warnings": [each["message"] for each in about.get("warnings", ())],
    }


def _sentences(words: Sequence[Json], channel: int | None) -> list[Json]:
    found: list[Json] = []
    for word in words:
        text = spaced(word.get("punctuated_word") or word["word"])
        number = word.get("speaker") if channel is None else channel
        speaker = None if number is None else string.ascii_uppercase[number : number + 1] or "?"
        last = found[-1] if found else None
        if not last or last["speaker"] != speaker or ends_sentence(last["text"], text, None):
            found.append(last := {"text": "", "start": word["start"], "speaker": speaker})
        last.setdefault("words", []).append(
            word | {"text": text, "probability": word["confidence"]}
        )
        last |= {"text": last["text"] + text, "end": word["end"]}
    return found
