"""whisper-asr-webservice's routes, called as Bazarr, Speakr and Obsidian's plugin call them."""

import json

import numpy as np
import pysubs2
import pytest
import requests

from earful import Options, Segment, Transcript, Word
from earful.formats import asr
from harness import corpus, spoken
from harness.audio import pcm16, read_samples, silence, wav
from harness.server import Server
from tests.peers import KEY
from tests.server.helpers import HELLO

TWO = ["garden", "river"]


def as_bazarr(url, pcm, **params):
    params |= {"encode": "false"}
    return requests.post(url, params=params, files={"audio_file": pcm}, timeout=(5, 3600))


def test_bazarr_gets_subtitles_with_its_key_in_the_url(keyed):
    url = keyed.url.replace("//", f"//bazarr:{KEY}@")
    fields = {"task": "transcribe", "language": "en", "output": "srt", "video_file": "/a b.mkv"}
    reply = as_bazarr(f"{url}/asr", pcm16(spoken.in_a_row(TWO, 3)), **fields)
    cues = pysubs2.SSAFile.from_string(reply.text, "srt")
    assert [spoken.landmarks_in(cue.plaintext) for cue in cues] == [["garden"], ["river"]]
    assert cues[1].start / 1000 == pytest.approx(len(spoken.samples("garden")) / 16000 + 3, abs=0.4)
    assert reply.headers["content-disposition"] == 'attachment; filename="audio_file.srt"'
    assert "x-earful-warnings" not in reply.headers
    status = requests.get(f"http://127.0.0.1:{keyed.port}/status", allow_redirects=False)
    assert status.json()["version"].startswith("Earful ")


@pytest.mark.parametrize("route", ["/asr", "/detect-language"])
def test_a_refusal_lets_bazarrs_upload_finish_and_is_no_result(keyed, route):
    """After a broken connection Bazarr stays away for a day, and it never reads the status."""
    reply = as_bazarr(keyed.url.replace("//", "//bazarr:wrong@") + route, bytes(20 << 20))
    assert (reply.status_code, reply.text) == (401, "error: the API key is wrong\n")


def test_no_speech_gives_no_language_and_no_subtitles(server):
    assert as_bazarr(f"{server.url}/detect-language", pcm16(silence(2))).json() == {}
    assert as_bazarr(f"{server.url}/asr", pcm16(silence(2)), output="srt").text == ""


def test_music_and_an_opening_in_another_language_do_not_decide(server, real_speech):
    music = read_samples(real_speech("nonspeech")[2].path)[: 20 * 16000]
    german = corpus.joined_samples(real_speech("languages")[:3])
    film = np.concatenate([music, spoken.in_a_row(["garden"], 3), german])
    found = as_bazarr(f"{server.url}/detect-language", pcm16(film)).json()
    assert (found["language_code"], found["detected_language"]) == ("de", "german")
    assert 0.5 < found["confidence"] < 0.95


def test_speakr_gets_its_text_when_the_models_for_voices_are_missing(keyed):
    params = {
        "encode": True, "task": "transcribe", "output": "json", "diarize": True,
        "enable_diarization": True, "min_speakers": 1, "hotwords": "meeting", "model": "large-v3",
        "initial_prompt": "Hello.", "return_speaker_embeddings": False,
    }  # fmt: skip
    body = keyed.http.post("/asr", params=params, files={"audio_file": HELLO}).json()
    assert ("welcome" in body["segments"][0]["text"], body["language"]) == (True, "en")
    (warning,) = body["warnings"]
    assert "--speakers" in warning
    params |= {"diarize": False, "enable_diarization": False}
    assert "warnings" not in keyed.http.post("/asr", params=params, files={"file": HELLO}).json()


def test_obsidian_gets_words_within_segments(server):
    part = ("blob", wav(spoken.samples("yes")), '"application/octet-stream"')
    reply = server.http.post("/asr?output=json&word_timestamps=true", files={"audio_file": part})
    assert reply.headers["content-type"] == "text/plain; charset=utf-8"
    (segment,) = reply.json()["segments"]
    (word,) = segment["words"]
    assert word["word"] == segment["text"]
    assert word["word"].startswith(" Yes")
    assert 0 <= word["start"] < word["end"]


def test_obsidian_gets_its_text_from_a_model_that_cannot_time_words(ggml_tiny):
    with Server("--model", ggml_tiny, "--engine", "gguf") as server:
        body = server.transcribe(HELLO, route="/asr?output=json&word_timestamps=true")
    assert "welcome" in body["segments"][0]["text"]
    assert body["warnings"] == ["this model cannot time words"]


def test_every_output_labels_speakers_as_whisperx_does():
    first = Segment(" One.", 0, 2.5, words=(Word(" One.", 0, 2.5, 0.5),), speaker="B")
    transcript = Transcript((first, Segment(" Two.", 3, 4, speaker="A")), 4, "en")
    shown = {name: asr.render(transcript, name, Options()) for name in asr.Output.__args__}
    assert shown["txt"] == "[SPEAKER_00]: One.\n[SPEAKER_01]: Two.\n"
    assert shown["tsv"].splitlines()[1] == "0\t2500\tOne.\tSPEAKER_00"
    for name in ("srt", "vtt"):
        cues = pysubs2.SSAFile.from_string(shown[name], name)
        assert [cue.text for cue in cues] == shown["txt"].splitlines()
    assert json.loads(shown["json"])["word_segments"][0]["speaker"] == "SPEAKER_00"
