"""A real server, driven by OpenAI's SDK and validated by its types."""

import asyncio

import numpy as np
import openai
import pysubs2
import pytest
from openai.types import Model, audio

from harness import spoken
from harness.audio import wav
from tests.server.helpers import HELLO, THREE, three_windows


@pytest.fixture(scope="module")
def client(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)


def raw(resource, file=HELLO, **fields):
    return resource.with_raw_response.create(model="whisper-1", file=file, **fields).http_response


def test_models(client, server):
    (listed,) = server.http.get("/v1/models").json()["data"]
    assert Model.model_validate(listed, strict=True).id == "tiny"
    assert listed["capabilities"]["word_timestamps"] is True
    assert client.models.retrieve("openai/whisper-tiny").id == "tiny"


def test_json(client):
    reply = raw(
        client.audio.transcriptions, include=["logprobs"], extra_body={"keywords": ["meeting"]}
    )
    body = audio.Transcription.model_validate_json(reply.content)
    assert "welcome to the meeting" in body.text
    assert (body.usage.seconds, body.duration) == (2, pytest.approx(1.93, abs=0.01))
    assert (
        bytes(int(byte) for token in body.logprobs for byte in token.bytes).decode().strip()
        == body.text
    )
    assert all(token.logprob <= 0 for token in body.logprobs)
    assert int(reply.headers["openai-processing-ms"]) > 0


def test_verbose_json(client):
    fields = {"response_format": "verbose_json", "timestamp_granularities": ["segment", "word"]}
    reply = raw(client.audio.transcriptions, three_windows(), **fields)
    body = audio.TranscriptionVerbose.model_validate_json(reply.content)
    assert (body.task, body.language) == ("transcribe", "english")
    assert [(s.id, *spoken.landmarks_in(s.text)) for s in body.segments] == list(enumerate(THREE))
    assert all(0.5 < s.compression_ratio < 2 and -1 < s.avg_logprob < 0 for s in body.segments)
    assert [word.word for word in body.words[8:12]] == ["sun", "went", "down", "A"]
    only_words = raw(client.audio.transcriptions, **fields | {"timestamp_granularities": ["word"]})
    assert "segments" not in only_words.json()


@pytest.mark.parametrize("format", ["text", "srt", "vtt"])
@pytest.mark.parametrize("resource", ["transcriptions", "translations"])
def test_text_formats(client, resource, format):
    text = getattr(client.audio, resource).create(model="x", file=HELLO, response_format=format)
    assert text.endswith("\n")
    if format != "text":
        (cue,) = pysubs2.SSAFile.from_string(text, format_=format)
        assert cue.start < 300 and 1400 < cue.end < 1930
    assert "welcome to the meeting" in text


def test_translation_json(client):
    assert (
        "welcome"
        in audio.Translation.model_validate_json(raw(client.audio.translations).content).text
    )
    reply = raw(client.audio.translations, response_format="verbose_json")
    body = audio.TranslationVerbose.model_validate_json(reply.content)
    assert (body.task, body.language, len(body.segments)) == ("translate", "english", 1)


def test_diarized_json_whole_and_streamed(client):
    call = wav(
        *(np.outer(spoken.in_a_row([n]), side) for n, side in zip(THREE, np.eye(2), strict=False))
    )
    reply = raw(
        client.audio.transcriptions, call, response_format="diarized_json", chunking_strategy="auto"
    )
    body = audio.TranscriptionDiarized.model_validate_json(reply.content)
    assert [(s.speaker, *spoken.landmarks_in(s.text)) for s in body.segments] == [
        ("A", "garden"),
        ("B", "river"),
    ]
    fields = {"model": "x", "response_format": "diarized_json"}
    events = client.audio.transcriptions.create(file=call, stream=True, **fields)
    assert [e.speaker for e in events if e.type == "transcript.text.segment"] == ["A", "B"]
    with pytest.raises(openai.BadRequestError, match="is mono"):
        client.audio.transcriptions.create(
            file=HELLO, extra_body={"speakers": "channels"}, **fields
        )


def test_deltas_add_up_to_the_final_text(client):
    *deltas, done = client.audio.transcriptions.create(
        model="gpt-4o-transcribe", file=three_windows(), stream=True, include=["logprobs"]
    )
    audio.TranscriptionTextDoneEvent.model_validate(done.to_dict())
    for delta in deltas:
        assert audio.TranscriptionTextDeltaEvent.model_validate(delta.to_dict()).logprobs
    assert [spoken.landmarks_in(delta.delta) for delta in deltas] == [[name] for name in THREE]
    assert "".join(delta.delta for delta in deltas) == done.text


def test_bad_audio_gets_its_status_before_a_stream_starts(client):
    with pytest.raises(openai.BadRequestError, match="not audio"):
        client.audio.transcriptions.create(model="x", file=b"notes", stream=True)


def test_chunking_strategy_takes_effect(client):
    def windows(silence_ms):
        strategy = {
            "type": "server_vad",
            "silence_duration_ms": silence_ms,
            "prefix_padding_ms": 100,
        }
        fields = {"model": "x", "file": three_windows(), "chunking_strategy": strategy}
        return len(list(client.audio.transcriptions.create(stream=True, **fields))) - 1

    assert (windows(500), windows(5000)) == (3, 1)


def test_concurrent_async_clients_each_get_their_own_text_and_options(server):
    async def ask_all():
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="unused") as client:
            return await asyncio.gather(
                *(
                    client.audio.transcriptions.create(
                        model="x",
                        file=spoken.PATHS[name],
                        extra_body={"max_tokens": 2 if n % 2 else 0},
                    )
                    for n, name in enumerate(spoken.SENTENCES)
                )
            )

    replies = asyncio.run(ask_all())
    assert [spoken.landmarks_in(r.text) for r in replies[::2]] == [
        [n] for n in spoken.SENTENCES[::2]
    ]
    assert [getattr(reply, "truncated", False) for reply in replies] == [False, True] * 3
