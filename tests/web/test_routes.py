"""The routes that only the page calls."""

import io
import json

import pytest

from earful.errors import TooLargeError
from earful.server.web import document
from earful.transcript import Skipped, Transcript
from harness import spoken
from harness.transcripts import said
from tests.server.helpers import error_of, events_of

RENDER = "/web/api/render"


def test_an_uncorrected_transcript_gives_the_subtitles_of_the_public_route(server):
    story = spoken.PATHS["story"]
    *progress, done = events_of(server.post(story, "/web/api/transcriptions").text)
    whole = done["transcript"]
    segments = [each for paragraph in whole["paragraphs"] for each in paragraph["segments"]]
    streamed = [each["text"] for event in progress for each in event["segments"]]
    assert streamed == [each["text"] for each in segments]
    content = json.dumps(whole | {"segments": segments}).encode()
    rendered = server.post(content, RENDER, response_format="srt").text
    assert "farmer" in rendered
    assert rendered == server.post(story, response_format="srt").text


def test_a_skipped_span_divides_its_paragraph():
    segments = (said("One and", 0), said("two and", 2), said("three.", 3))
    whole = document.document_of(Transcript(segments, 4, "en", skipped=(Skipped(1, 2, "why"),)))
    found = [([s["text"] for s in p["segments"]], p.get("skipped")) for p in whole["paragraphs"]]
    assert found == [([" One and"], None), ([""], "why"), ([" two and", " three."], None)]


@pytest.mark.parametrize(
    ("content", "format", "cause"),
    [
        (b"{", "srt", "not valid JSON"),
        (b"\xff\xfe\xfd", "srt", "not valid JSON"),
        (b"[" * 50_000, "srt", "not valid JSON"),
        (b"[]", "srt", "must be an object"),
        (b'{"segments": [{"text": "a", "start": NaN, "end": 1}]}', "srt", "start must be"),
        (b'{"segments": []}', "odt", "response_format must be one of"),
    ],
    ids=["cut short", "binary", "deep", "a list", "no time", "no such format"],
)
def test_a_bad_transcript_is_refused_with_its_cause(server, content, format, cause):
    assert cause in error_of(server.post(content, RENDER, response_format=format), 400)["message"]


@pytest.mark.parametrize(
    ("field", "unit", "count"),
    [
        ("text", "a ", document.MAX_WORDS + 1),
        ("text", "a", 11 * document.MAX_WORDS),
        ("speaker", "a", 101),
        ("other", ",", 9 * document.MAX_WORDS),
        ("other", " ", document.MAX_BYTES),
    ],
)
def test_a_transcript_past_a_limit_is_refused(field, unit, count):
    segment = {"text": "a", "start": 0, "end": 1, field: unit * count}
    with pytest.raises(TooLargeError):
        document.read_transcript(io.BytesIO(json.dumps({"segments": [segment]}).encode()))
