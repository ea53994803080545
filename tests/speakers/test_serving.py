"""Speakers by voice on real servers, read by OpenAI's SDK and by pysubs2."""

import base64
import html
import re
import time
from pathlib import Path

import httpx
import numpy as np
import openai
import pysubs2
import pytest
from huggingface_hub import constants
from openai.types import audio

import earful
from harness.audio import silence, wav
from harness.server import TRANSCRIPTIONS, Server, wait_until
from tests.jobs.test_jobs import result, serving, stored, submit
from tests.server.helpers import Switches, error_of

MODEL = "gpt-4o-transcribe-diarize"
DIARIZED = {"response_format": "diarized_json"}


@pytest.fixture(scope="module")
def server(speaker_model):
    with Server("--model", "tiny", "--speakers", "--speaker-model", speaker_model) as running:
        yield running


@pytest.fixture(scope="module")
def create(server):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)
    return client.audio.transcriptions.create


def url(content, media_type="audio/wav"):
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def known(voices):
    return {
        "known_speaker_names": [*voices],
        "known_speaker_references": [*map(url, voices.values())],
    }


def lines(body):
    return [(segment["speaker"], segment["text"]) for segment in body["segments"]]


def test_the_sdk_reads_the_reply_and_the_stream(create, interview):
    fields = {"model": MODEL, "file": interview.audio, "chunking_strategy": "auto"} | DIARIZED
    body = audio.TranscriptionDiarized.model_validate(create(**fields).model_dump(warnings=False))
    assert interview.speakers_in((s.speaker, s.text) for s in body.segments) == list("ABAB")
    *events, done = create(stream=True, **fields)
    deltas, segments = events[::2], events[1::2]
    for event in segments:
        audio.TranscriptionTextSegmentEvent.model_validate(event.model_dump(), strict=True)
    assert [s.model_dump() for s in segments] == [s.model_dump() for s in body.segments]
    assert [delta.segment_id for delta in deltas] == [segment.id for segment in segments]
    assert "".join(delta.delta for delta in deltas) == done.text == body.text


def test_known_names_come_back_on_their_voices(create, interview):
    assert len(url(interview.woman)) > 64 << 10  # the default of --max-field
    voices = known({"A": interview.stranger, "Zoë": interview.woman})
    body = create(model=MODEL, file=interview.audio, **voices, **DIARIZED)
    assert interview.speakers_in((s.speaker, s.text) for s in body.segments) == ["B", "Zoë"] * 2


def test_a_reference_may_be_a_file_or_have_codecs_in_its_type(server, interview):
    files = [
        ("file", interview.audio),
        ("known_speaker_references[]", ("ann.wav", interview.woman)),
        ("known_speaker_references[]", (None, url(interview.man, "video/webm;codecs=vp8,opus"))),
    ]
    names = {"known_speaker_names[]": [" Ann ", "Bob"]}
    body = server.http.post(TRANSCRIPTIONS, files=files, data=names).json()
    assert interview.speakers_in(lines(body)) == ["Bob", "Ann"] * 2


def test_every_format_shows_the_speakers_and_a_name_stays_text(server, interview):
    name = "<i>Dr {\\b1}A&B --> 李"
    job = submit(server, interview.audio, **known({name: interview.man}))
    wanted = [name, "A"] * 2

    def text(format):
        return result(server, job, response_format=format).text

    for format in ("json", "verbose_json", "diarized_json"):
        body = result(server, job, response_format=format).json()
        assert interview.speakers_in(lines(body)) == wanted
    words = result(server, job, timestamp_granularities="word").json()["words"]
    assert interview.speakers_in((word["speaker"], word["word"]) for word in words) == wanted
    dialogue = [line.split(": ", 1) for line in text("text").splitlines()]
    assert [who for who, _ in dialogue] == interview.speakers_in(dialogue) == wanted
    voices = re.findall(r"<v ([^<>]*)>(.*?)\n\n", text("vtt"), re.DOTALL)
    assert interview.speakers_in((html.unescape(who), said) for who, said in voices) == wanted
    cues = [cue.plaintext[1:].split("] ", 1) for cue in pysubs2.SSAFile.from_string(text("srt"))]
    assert interview.speakers_in(cues) == ["＜i>Dr ｛＼b1｝A&B --＞ 李", "A"] * 2
    rows = [line.split() for line in text("rttm").splitlines()]
    assert [(len(row), row[7]) for row in rows] == [(10, who.replace(" ", "_")) for who in wanted]
    assert [float(row[3]) + float(row[4]) for row in rows] == pytest.approx(interview.ends_s, abs=1)


def test_whisper_servers_route_numbers_the_voices(server, interview):
    text = server.transcribe(interview.audio, route="/inference", diarize=True)["text"]
    assert interview.speakers_in(re.findall(r"\(speaker (.)\)(.*)", text)) == list("0101")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"known_speaker_references": "/etc/hostname"}, "must be a data URL"),
        ({"known_speaker_references": "data:;base64,A"}, "not valid base64"),
        ({"known_speaker_references": url(b"Dear diary")}, "cannot be read"),
        ({"known_speaker_references": url(wav(silence(2)))}, "holds no speech"),
        ({"known_speaker_references": url(wav(silence(40), rate=8000))}, "longer than 30 s"),
        ({"known_speaker_references": []}, "each name needs one reference"),
        ({"known_speaker_names": "Ann\nB: no"}, "must be one line"),
        ({"speakers": "channels"}, "not both"),
        ({"min_speakers": 3, "max_speakers": 2}, "must not be above"),
        ({"response_format": "rttm"}, "cannot be streamed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_fields_get_a_400_before_the_stream_begins(server, interview, fields, cause):
    fields = known({"Ann": interview.woman}) | fields
    assert cause in error_of(server.post(interview.man, stream=True, **fields), 400)["message"]


def test_references_past_their_limit_get_a_413(server, interview):
    reply = server.post(interview.man, **known({"Ann": bytes(7 << 20), "Bob": bytes(7 << 20)}))
    assert error_of(reply, 413)["param"] == "known_speaker_references"


def test_a_long_recording_holds_nobody_up_and_stops_on_a_hang_up(server, interview):
    files = {"file": wav(np.tile(interview.samples, 100))}
    with (
        httpx.Client(base_url=server.url) as client,
        client.stream("POST", TRANSCRIPTIONS, files=files, data=DIARIZED | {"stream": True}),
    ):
        spoken_s = server.metric("audio_seconds_total")
        assert lines(server.transcribe(interview.man, **DIARIZED))[0][0] == "A"
        assert server.metric("audio_seconds_total") - spoken_s < 3
    wait_until(lambda: server.metric("requests_total", status="499"))
    before_s = server.cpu_s()
    time.sleep(1)
    assert server.cpu_s() - before_s < 0.2


def test_progress_rises_while_the_voices_are_still_unknown(speaker_model, interview):
    shares = []
    with earful.Transcriber("tiny", speaker_model=speaker_model) as transcriber:
        audio = wav(np.tile(interview.samples, 8))
        first = next(transcriber.stream(audio, diarize=True, progress=shares.append))
    assert first.speaker == "A"
    assert shares == sorted(shares)
    assert any(0 < share < 0.9 for share in shares)


def test_a_job_keeps_its_speakers_on_a_server_without_the_models(
    tmp_path, speaker_model, interview
):
    data, hub, switches = tmp_path / "data", tmp_path / "hub", Switches(tmp_path)
    reference = url(interview.woman)[20_000:20_100].encode()

    def holds_reference():
        return any(reference in path.read_bytes() for path in data.glob("jobs.sqlite*"))

    first = serving(data, "--speaker-model", speaker_model, env=switches.env)
    with first as server, switches.on("stand still"):
        job = submit(server, interview.audio, **known({"Ann": interview.woman}))
        wait_until(lambda: stored(data, "SELECT 1 FROM voices"))
        assert holds_reference()
        server.process.kill()
    hub.mkdir()
    tiny = hub / "models--openai--whisper-tiny"
    tiny.symlink_to(Path(constants.HF_HUB_CACHE, tiny.name))
    with serving(data, env={"HF_HUB_CACHE": str(hub)}) as server:
        assert interview.speakers_in(lines(result(server, job).json())) == ["A", "Ann"] * 2
        wait_until(lambda: not list((data / "audio").iterdir()))
        assert not holds_reference()
        for route in (TRANSCRIPTIONS, "/v1/jobs"):
            refusal = error_of(server.post(interview.man, route=route, **DIARIZED), 400)
            assert "start it with --speakers" in refusal["message"]
        mix = server.transcribe(wav(interview.panned([1, 0.6], [0.6, 1])), diarize=True)
        assert interview.speakers_in(lines(mix)) == list("ABAB")
        assert "only by channel" in mix["warnings"][0]
    assert list(hub.iterdir()) == [tiny]
