"""A folder of known voices."""

import httpx
import pytest

import earful
from earful.speakers.samples import clear_spans
from harness.server import TRANSCRIPTIONS, Server
from tests import programs


@pytest.mark.slow
def test_a_voice_is_added_from_a_transcript_while_the_server_runs(
    interview, speaker_model, tmp_path
):
    voices, audio, saved = tmp_path / "voices", tmp_path / "talk.wav", tmp_path / "talk.json"
    voices.mkdir()
    (voices / "A.wav").write_bytes(interview.stranger)
    (voices / "notes.txt").write_text("no recording")
    audio.write_bytes(interview.audio)
    with Server(
        "--model", "tiny", "--speaker-model", speaker_model, "--voices", str(voices)
    ) as server:

        def heard(content):
            form = {"files": {"file": content}, "data": {"response_format": "diarized_json"}}
            return httpx.post(server.url + TRANSCRIPTIONS, timeout=120, **form)

        saved.write_text((reply := heard(interview.audio)).text)
        lines = ((each["speaker"], each["text"]) for each in reply.json()["segments"])
        assert interview.speakers_in(lines) == list("BCBC")  # the known A is absent
        adding = ("add-voice", "--voices", voices)
        assert "lasts" in programs.earful(*adding, voices / "A.wav", saved, "C=Bo").stderr
        assert "file's name" in programs.earful(*adding, audio, saved, "C=../Bo").stderr
        assert programs.earful(*adding, audio, saved, "C=Zoe\u0308").returncode == 0
        (voices / "Broken.wav").write_text("half a copy")
        hers, his = heard(interview.woman).json(), heard(interview.man).json()
    assert [{s["speaker"] for s in each["segments"]} for each in (hers, his)] == [{"Zoë"}, {"B"}]
    assert "'Broken.wav' in --voices cannot be used" in hers["warnings"][0]
    with pytest.raises(earful.OptionError, match="Broken"):
        earful.Transcriber("tiny", speaker_model=speaker_model, voices=str(voices))


def test_a_sample_has_nobody_else_in_it():
    turns = [(0, 9, "A"), (2, 3, "B"), (20, 50, "A")]
    transcript = earful.Transcript((), 50, "en", turns=tuple(earful.Turn(*each) for each in turns))
    assert clear_spans(transcript, "A") == [(3.25, 9), (20, 30)]
    with pytest.raises(earful.OptionError, match="alone for under 2 s"):
        clear_spans(transcript, "B")
