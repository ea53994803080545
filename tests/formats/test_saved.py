"""Saved transcripts as working files, and Word documents read as the XML that they are."""

import io
import json
import zipfile
from xml.etree import ElementTree

import httpx
import pytest
from hypothesis import example, given, settings
from markdown_it import MarkdownIt

from earful import Segment, Transcript, Word
from harness import spoken
from tests.formats.test_documents import texts
from tests.programs import earful

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


def styled_paragraphs(content):
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        body, styles = (
            ElementTree.fromstring(file.read(f"word/{part}.xml")) for part in ("document", "styles")
        )
    names = {
        s.get(f"{W}styleId"): s.find(f"{W}name").get(f"{W}val") for s in styles.iter(f"{W}style")
    }
    return [
        (names[p.find(f"{W}pPr/{W}pStyle").get(f"{W}val")], "".join(p.itertext()))
        for p in body.iter(f"{W}p")
    ]


def said(speaker, start_s, *texts):
    words = tuple(Word(text, start_s + i, start_s + i + 1, 0.5) for i, text in enumerate(texts))
    return Segment("".join(texts), start_s, words[-1].end, words=words, speaker=speaker)


TALK = Transcript(
    (said("A", 1, " “Well,", " shivon?”"), said("B", 65, " About", " $5 million.", " 你", "好。")),
    70, "en",
)  # fmt: skip


@settings(max_examples=10)
@given(texts)
@example("</w:t> C #")
def test_titles_names_and_text_stay_text(text):
    transcript = Transcript((Segment(f" {text}\0\uffff", 7, 8, speaker=text),), 3725, "en")
    plain = " ".join(text.split())
    assert styled_paragraphs(transcript.render("docx", title=text, date="3 May")) == [
        ("Title", plain),
        ("Subtitle", "3 May · Length 1:02:05"),
        ("Speaker", f"{plain}  0:07"),
        ("Body Text", f"{plain} \ufffd"),
    ]
    opening, heading, *_ = MarkdownIt().parse(transcript.render("markdown", title=text))
    assert (opening.tag, [part.content for part in heading.children]) == ("h1", [plain])


def test_verbose_json_gives_its_words_back_and_an_edit_costs_only_its_own():
    data = json.loads(TALK.render("verbose_json"))
    assert Transcript.from_dict(data) == TALK
    data["segments"][0]["text"] = "Well, Siobhán?"
    first, second = Transcript.from_dict(data).segments
    assert (first.text, first.words, second) == (" Well, Siobhán?", (), TALK.segments[1])


def post(server, path, field="file", **fields):
    audio = spoken.PATHS["garden"].read_bytes()
    body = {"content": audio} if "listen" in path else {"files": {field: ("Zoë.flac", audio)}}
    return httpx.post(
        server.url + path, params=fields or None, timeout=60, **body
    ).raise_for_status()


@pytest.mark.parametrize(
    ("path", "has_words"),
    [
        ("/v1/audio/transcriptions", False),
        ("/v1/audio/transcriptions?timestamp_granularities=word", True),
        ("/inference", False),
        ("/inference?response_format=verbose_json", True),
        ("/inference?response_format=verbose_json&no_timestamps=true", False),
        ("/asr?output=json&word_timestamps=true", True),
        ("/v1/listen?punctuate=true", True),
    ],
)
def test_every_routes_json_is_read(server, path, has_words):
    transcript = Transcript.from_dict(post(server, path).json())
    assert len(transcript.text.split()) == len(spoken.TEXTS["garden"].split())
    assert "garden" in transcript.text and bool(transcript.words) == has_words


@pytest.mark.parametrize("path", ["/v1/audio/transcriptions", "/inference"])
def test_routes_give_word_documents(server, path):
    reply = post(server, path, response_format="docx")
    assert reply.headers["content-type"].endswith("wordprocessingml.document")
    title, _, _, (_, text) = styled_paragraphs(reply.content)
    assert title == ("Title", "Zoë") and "garden" in text


def test_render_names_speakers_and_replaces_words(tmp_path):
    saved, document = tmp_path / "talk.verbose.json", tmp_path / "talk.docx"
    saved.write_text(TALK.render("verbose_json"), encoding="utf-16")
    line = ("render", saved, "-o", document, "--replacements", "shivon=Siobhán", "--rename")
    assert "speakers are: 'A', 'B'" in earful(*line, "C=Zoë").stderr
    assert earful(*line, "A=Zoë").returncode == 0
    assert "exists: give --overwrite" in earful(*line, "A=Bo").stderr
    title, _, *rest = (text for _, text in styled_paragraphs(document.read_bytes()))
    assert title == "talk"
    assert rest == ["Zoë  0:01", "“Well, Siobhán?”", "B  1:05", "About $5 million. 你好。"]
