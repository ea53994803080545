"""Markdown, TSV and dicts, read back by other people's parsers."""

import csv
import io
import json
import re

import pysubs2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from earful import OptionError, Segment, Skipped, Transcript, Turn, Word
from earful.formats.paragraphs import paragraphs
from earful.transcript import Token

MARKUP = [*'*_`\\[]()<>#|~&!$"=-+@\t\n', "**", "<b>", "&amp;", "&#35;", "http://a.b", "1.", " a "]
texts = st.lists(st.sampled_from(MARKUP), max_size=8).map(lambda parts: "".join(parts) + "x")


def spoken(*items):
    """Each item is a segment's text, lasting 1 s, or the length of a pause."""
    segments, now_s = [], 0.0
    for item in items:
        if isinstance(item, str):
            segments.append(Segment(f" {item}", now_s, now_s + 1, language="en"))
        now_s += 1 if isinstance(item, str) else item
    return segments


@pytest.mark.parametrize(
    ("items", "sizes"),
    [
        (("One.", 0.5, "Two.", 2, "Three."), [2, 1]),
        (("One, and", 3, "two.", 3, "Ask Dr.", 3, "Smith."), [2, 2]),
        (("No full stop", 5, "at all"), [1, 1]),
        (("This sentence is forty-nine characters in length.",) * 30, [14, 14, 2]),
        (("and on it goes with no pause or end for so long a",) * 30, [28, 2]),
    ],
)
def test_paragraphs_break_at_pauses_and_never_grow_endless(items, sizes):
    assert [len(paragraph) for paragraph in paragraphs(spoken(*items))] == sizes


def test_markdown_gives_each_speakers_paragraph_its_time():
    said = (("One.", 7.9, "A"), ("Two.", 9, "A"), ("Three.", 10, "Bo"), ("Four.", 3727, "Bo"))
    segments = tuple(Segment(f" {text}", at_s, at_s + 1, speaker=who) for text, at_s, who in said)
    assert Transcript(segments, 4000, "en").render("markdown") == (
        "**[0:07] A:** One. Two.\n\n**[0:10] Bo:** Three.\n\n**[1:02:07] Bo:** Four.\n"
    )


@given(texts, texts)
def test_text_stays_text_in_markdown_and_tsv(text, speaker):
    transcript = Transcript((Segment(f" {text}", 1.25, 2.5, speaker=speaker),), 3, "en")
    text, speaker = " ".join(text.split()), " ".join(speaker.split())
    _, inline, _ = (
        MarkdownIt().enable(["table", "strikethrough"]).parse(transcript.render("markdown"))
    )
    assert [(part.type, part.content) for part in inline.children if part.content] == [
        ("text", f"[0:01] {speaker}:"),
        ("text", f" {text}"),
    ]
    (row,) = csv.DictReader(io.StringIO(transcript.render("tsv")), dialect="excel-tab")
    assert [cell.strip() for cell in row.values()] == ["1250", "2500", text, speaker]
    assert not any(cell.startswith(tuple("=+-@")) for cell in row.values())


WHOLE = Transcript(
    (
        Segment(
            " Grüß Gott.", 0.5, 1.5, (Token(7, b" Gr\xc3", -0.25),),
            (Word(" Grüß", 0.5, 1.0, 0.5), Word(" Gott.", 1.0, 1.5, 0.75)), "de", "A", 0.2, -0.3,
        ),
    ),
    9.0, "de", {"de": 0.9}, ("a warning",), True, (Skipped(3, 4, "unclear"),),
    (Turn(0.4, 1.6, "A"),), True,
)  # fmt: skip


def test_a_transcript_survives_json_and_an_edit_reaches_the_subtitles():
    data = json.loads(json.dumps(WHOLE.to_dict()))
    assert Transcript.from_dict(data) == WHOLE
    data["segments"][0]["text"] = "Guten Tag."
    data["segments"].append({"text": "Tschüss.", "start": 5, "end": 6})
    edited = Transcript.from_dict(data)
    assert edited.text == "Guten Tag. Tschüss."
    cues = pysubs2.SSAFile.from_string(edited.render("srt"))
    assert [(cue.start, cue.text) for cue in cues] == [(500, "[A] Guten Tag."), (5000, "Tschüss.")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": float("nan")}, "segments[0].start must be from 0"),
        ({"end": -1}, "segments[0].end must be from 0"),
        ({"text": 3}, "segments[0].text must be text"),
        ({"words": [{"text": "a"}]}, "segments[0].words[0] has no start"),
        ({"tokens": [{"id": 1, "piece": [256], "logprob": 0}]}, "piece must be a list of bytes"),
    ],
)
def test_a_bad_dict_is_refused_with_the_place(change, message):
    with pytest.raises(OptionError, match=re.escape(message)):
        Transcript.from_dict({"segments": [{"text": "a", "start": 0, "end": 1} | change]})


@settings(max_examples=150)
@given(st.data(), st.sampled_from([None, True, -1, 10**400, 1e9, "", "\ud800", [], [[]], {}]))
def test_any_dict_is_either_refused_or_rendered(data, value):
    whole = parent = WHOLE.to_dict()
    while True:
        key = data.draw(
            st.sampled_from([*(parent if type(parent) is dict else range(len(parent)))])
        )
        has_parts = isinstance(parent[key], dict | list) and parent[key]
        if not has_parts or data.draw(st.integers(0, 5)) == 5:
            break
        parent = parent[key]
    parent[key] = value
    try:
        transcript = Transcript.from_dict(whole)
    except OptionError as error:
        assert error.message.startswith("transcript.")
        return
    for format in ("text", "tsv", "markdown", "verbose_json"):
        assert ("Gott" in transcript.text) <= (b"Gott" in transcript.render(format).encode())


def test_rendering_says_what_the_transcript_lacks():
    untimed = Transcript((Segment(" A long window.", 0, 29),), 30, "en")
    with pytest.warns(UserWarning, match="word_timestamps=True"):
        assert "window." in untimed.render("srt")
    with pytest.raises(OptionError, match="diarize=True"):
        untimed.render("rttm")
    with pytest.raises(OptionError, match="must be one of json, text"):
        untimed.render("pdf")
