"""The ways in which clients spell a request, and what they are told when it is wrong."""

import base64
import json
import subprocess

import pytest

from harness import spoken
from harness.audio import pcm16
from harness.raw_client import MULTIPART, multipart
from harness.server import TRANSCRIPTIONS
from tests.programs import needs_program
from tests.server.helpers import HELLO, error_of

ENCODED = base64.b64encode(HELLO).decode()


@pytest.mark.parametrize(
    "flags",
    [
        ["-F", "file=@audio.wav"],
        ["-H", "Content-Type: application/json", "-d", "@body.json"],
        ["-d", "@body.json"],
        ["-F", "file=@audio.wav", "-H", "Transfer-Encoding: chunked"],
        ["-F", "file=@audio.wav", "--http2"],  # sends Upgrade: h2c
        ["-F", "file=<audio.wav"],
        ["--data-binary", "@audio.wav"],
    ],
    ids=" ".join,
)
def test_curl(server, tmp_path, flags):
    (tmp_path / "audio.wav").write_bytes(HELLO)
    (tmp_path / "body.json").write_text(json.dumps({"audio_base64": ENCODED}))
    command = [needs_program("curl"), "-sSv", "--noproxy", "*", server.url + TRANSCRIPTIONS, *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ("Upgrade: h2c" in done.stderr) == ("--http2" in flags)
    assert "welcome to the meeting" in json.loads(done.stdout)["text"]


@pytest.mark.parametrize(
    "body",
    [
        {"file": f"data:audio/wav;base64,{ENCODED}"},
        {"model": "x", "language": None, "input_audio": {"data": ENCODED, "format": "mp3"}},
        {"audio_base64": base64.encodebytes(HELLO).decode().replace("\n", "\r\n")},
        {"audio_base64": base64.urlsafe_b64encode(HELLO).decode().rstrip("="), "vad": False},
    ],
    ids=["data url", "input_audio", "wrapped", "url-safe"],
)
def test_json_bodies(server, body):
    reply = server.http.post(TRANSCRIPTIONS, json=body).json()
    assert "welcome to the meeting" in reply["text"]
    assert reply["duration"] == pytest.approx(1.93, abs=0.01)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_editors_save_it_needs_no_content_type(server, encoding):
    body = json.dumps({"audio_base64": ENCODED}, indent=2).encode(encoding)
    assert "welcome" in server.http.post(TRANSCRIPTIONS, content=body).json()["text"]


@pytest.mark.parametrize("media_type", ["", "application/x-www-form-urlencoded", "audio/L16"])
@pytest.mark.parametrize(
    "route", [f"{TRANSCRIPTIONS}?encoding=s16le&sample_rate=16000", "/asr?encode=false"]
)
def test_raw_audio_that_starts_like_json_is_audio(server, media_type, route):
    body = '{"'.encode("utf-16-le") + pcm16(spoken.samples("hello"))  # the samples 123 and 34
    reply = server.http.post(route, content=body, headers={"content-type": media_type})
    assert "welcome" in reply.text


def test_json_beats_query_beats_form(server):
    route = f"{TRANSCRIPTIONS}?response_format=vtt"
    assert server.post(HELLO, route, response_format="json").text.startswith("WEBVTT")
    body = {"audio_base64": ENCODED, "response_format": "srt"}
    assert server.http.post(route, json=body).text.startswith("1\n")


@pytest.mark.parametrize(
    "name", ["timestamp_granularities", "timestamp_granularities[]", "timestamp_granularities[0]"]
)
def test_lists_with_or_without_brackets(server, name):
    assert server.transcribe(HELLO, **{name: "word"})["words"][-1]["word"] == "meeting"


def test_what_other_clients_send_along(server):
    fields = {
        "language": "en-US",
        "temperature": "0.7",
        "vad_filter": "True",
        "prompt": "",
        "beam_size": "",
    }
    reply = server.transcribe(HELLO, **fields, model="gpt-4o-mini-transcribe", unknown_field="1")
    assert reply["languages"] == [{"code": "en"}]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"response_format": "xml"}, "response_format"),
        ({"temperature": "warm"}, "temperature"),
        ({"temperature": "inf"}, "temperature"),
        ({"beam_size": "2.5"}, "beam_size"),
        ({"logprob_thold": "x"}, "logprob_thold"),
        ({"language": "klingon"}, "language"),
        ({"language": "en", "languages[]": "de"}, "languages"),
        ({"stream": "perhaps"}, "stream"),
        ({"stream": "true", "response_format": "srt"}, "stream"),
        (
            {"timestamp_granularities[]": "word", "response_format": "json"},
            "timestamp_granularities",
        ),
        ({"chunking_strategy[threshold]": "7"}, "chunking_strategy[threshold]"),
        ({"known_speaker_names[]": "Ann"}, "known_speaker_names"),
    ],
    ids=str,
)
def test_a_bad_field_is_named(server, fields, param):
    error = error_of(server.post(HELLO, **fields), 400)
    assert (error["param"], error["type"]) == (param, "invalid_request_error")


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({}, "no audio"),
        ({"data": {"model": "x"}}, "no audio"),
        ({"json": {"audio_base64": "not base64!"}}, "not valid base64"),
        ({"json": {"audio_base64": 7}}, "must be a string"),
        ({"json": [1]}, "must be an object"),
        (
            {"content": b"[" * 100_000, "headers": {"content-type": "application/json"}},
            "not valid JSON",
        ),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, "no boundary"),
        ({"content": b"--cut-here\r\nbad header\r\n", "headers": MULTIPART}, "malformed"),
        ({"content": multipart(HELLO)[:-500], "headers": MULTIPART}, "closing boundary"),
        ({"files": [("file", HELLO), ("file", HELLO)]}, "several files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_explained(server, request_, cause):
    assert cause in error_of(server.http.post(TRANSCRIPTIONS, **request_), 400)["message"]


def test_warnings_reach_every_format(server):
    truncated = spoken.PATHS["story"].read_bytes()[:60_000]
    assert "truncated" in server.transcribe(truncated)["warnings"][-1]
    header = server.post(truncated, response_format="text").headers["x-earful-warnings"]
    assert "truncated" in json.loads(header)[-1]


def test_unknown_routes(server):
    assert "no route" in error_of(server.http.get("/v2/audio"), 404)["message"]
    error_of(server.http.get(TRANSCRIPTIONS), 405)
