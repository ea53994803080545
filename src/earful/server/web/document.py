"""A transcript on its way to the page, in paragraphs, and on its way back with corrections."""

import bisect
import itertools
import json
from dataclasses import replace
from typing import BinaryIO

from earful.errors import OptionError, TooLargeError
from earful.formats.dicts import from_dict, to_dict
from earful.formats.openai import Json
from earful.formats.paragraphs import paragraphs
from earful.request.settings import MIB
from earful.text.words import split_words
from earful.transcript import Transcript

# The longest recording that a server takes by default, a day, has about 250,000 words.
MAX_BYTES = 48 * MIB
MAX_WORDS = 400_000
_MAX_CHARACTERS = 10 * MAX_WORDS
_MAX_NAME_CHARACTERS = 100  # every cue repeats its speaker's name
_MAX_VALUES = 8 * MAX_WORDS  # a word takes five, and its share of a segment about one


def document_of(transcript: Transcript) -> Json:
    """The transcript's dict, with `paragraphs` in place of its segments and skipped spans.

    Each skipped span is a paragraph of its own, with an empty segment for the user to fill. Tokens
    and turns are left out, since corrections would make them untrue.
    """
    bare = tuple(replace(segment, tokens=()) for segment in transcript.segments)
    document = to_dict(replace(transcript, segments=bare))
    segments, gaps = iter(document.pop("segments")), document.pop("skipped")
    gap_starts_s = sorted(gap["start"] for gap in gaps)
    spoken = [
        {"segments": [next(segments) for _ in paragraph]}
        for _, run in itertools.groupby(bare, lambda s: bisect.bisect(gap_starts_s, s.start))
        for paragraph in paragraphs(run)
    ]
    skipped = [
        {"segments": [{"text": "", "start": g["start"], "end": g["end"]}], "skipped": g["reason"]}
        for g in gaps
    ]
    del document["text"], document["turns"]
    return document | {
        "paragraphs": sorted(skipped + spoken, key=lambda each: each["segments"][0]["start"]),
        "has_word_times": any(segment.words for segment in bare),
    }


def check_size(size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise TooLargeError(f"the transcript is larger than {MAX_BYTES} bytes", "file")


def read_transcript(file: BinaryIO) -> Transcript:
    """The file holds a transcript's dict as JSON. Each step's cost is bounded before it is paid."""
    file.seek(0)
    content = file.read(MAX_BYTES + 1)
    check_size(len(content))
    too_long = TooLargeError(f"the transcript is longer than {MAX_WORDS} words", "file")
    if sum(map(content.count, b"{[,")) > _MAX_VALUES:
        raise too_long
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise OptionError(f"the transcript is not valid JSON: {error}", "file") from None
    transcript = from_dict(data)
    segments = transcript.segments
    if any(len(segment.speaker or "") > _MAX_NAME_CHARACTERS for segment in segments):
        raise TooLargeError(f"a speaker's name has more than {_MAX_NAME_CHARACTERS} characters")
    if sum(len(segment.text) for segment in segments) > _MAX_CHARACTERS:
        raise too_long
    if sum(len(segment.words or split_words(segment.text)) for segment in segments) > MAX_WORDS:
        raise too_long
    return transcript
