"""Every door, on a real server. The model's words are random, but must be the same at each."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pysubs2
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient

from earful import Transcriber
from harness import realtime, spoken
from harness.audio import pcm16, read_samples, silence, wav
from harness.floods import wyoming_port
from harness.models.parakeet_gguf import write_parakeet_gguf
from harness.server import Server
from tests import programs
from tests.jobs.test_jobs import result, submit

STORY = spoken.PATHS["story"]


@pytest.fixture(scope="module")
def server(folder):
    with Server("--model", folder, "--wyoming-port", 0) as running:
        yield running
        assert "Traceback" not in running.log


@pytest.fixture(scope="module")
def text(server):
    text = server.transcribe(STORY)["text"]
    assert len(text.split()) > 10
    return text


def test_openais_client_gets_words_sentences_and_a_stream(server, text):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused")
    asked = {"file": STORY, "model": "whisper-1"}
    reply = client.audio.transcriptions.create(
        **asked, response_format="verbose_json", timestamp_granularities=["word", "segment"]
    )
    assert (reply.text, reply.language) == (text, "english")
    assert "".join(segment.text for segment in reply.segments).strip() == text
    edges_s = [edge for word in reply.words for edge in (word.start, word.end)]
    assert len(reply.words) > 10 and edges_s == sorted(edges_s) and edges_s[-1] <= reply.duration
    *deltas, done = client.audio.transcriptions.create(**asked, stream=True)
    assert "".join(event.delta for event in deltas) == done.text == text
    scored = client.audio.transcriptions.create(**asked, include=["logprobs"])
    spoken = server.transcribe(STORY, verbatim=True)["text"]  # tokens stay the model's own
    assert "".join(token.token for token in scored.logprobs).strip() == spoken


def test_inference_jobs_and_subtitles(server, text):
    reply = server.transcribe(STORY, route="/inference", response_format="verbose_json")
    assert reply["text"].split() == text.split()
    assert all(0 < w["probability"] <= 1 for each in reply["segments"] for w in each["words"])
    job = submit(server, STORY)
    assert result(server, job).json()["text"] == text
    cues = pysubs2.SSAFile.from_string(result(server, job, response_format="srt").text)
    assert " ".join(cue.plaintext for cue in cues).split() == text.split()


def test_the_command_line_and_python(folder, text):
    assert programs.earful("transcribe", "--model", folder, STORY).stdout.split() == text.split()
    with Transcriber(folder) as transcriber:
        assert transcriber.transcribe(STORY).text == text


def test_a_gguf_file_runs_on_the_gguf_engine(server, folder, tmp_path):
    """The engines round differently, and after one different token random weights go apart."""
    garden = spoken.PATHS["garden"]
    with Transcriber(write_parakeet_gguf(folder, tmp_path / "p.gguf"), gpu="none") as transcriber:
        words = transcriber.transcribe(garden, word_timestamps=True, verbatim=True).words
    ours = server.transcribe(garden, verbatim="true")["text"]
    assert [word.text.strip() for word in words[:3]] == ours.split()[:3]


def test_load_changes_no_reply(server):
    def transcribe(name):
        return server.transcribe(spoken.PATHS[name], response_format="verbose_json")

    names = spoken.SENTENCES * 2
    with ThreadPoolExecutor(len(names)) as threads:
        assert list(threads.map(transcribe, names)) == list(map(transcribe, names))


def test_realtime(server):
    samples = read_samples(spoken.PATHS["garden"], realtime.RATE)
    events = asyncio.run(realtime.speak(server, samples, paced=False))
    deltas = "".join(event.delta for _, event in realtime.of_kind(events, "delta"))
    assert deltas and realtime.final_text(events) and not realtime.of_kind(events, "failed")


def test_wyoming(server):
    async def say():
        async with AsyncTcpClient("127.0.0.1", wyoming_port(server)) as client:
            audio = AudioChunk(16000, 2, 1, pcm16(spoken.samples("garden")))
            asked = Transcribe(language="de", transcript_names=["Anna"])
            for each in (asked, AudioStart(16000, 2, 1), audio, AudioStop()):
                await client.write_event(each.event())
            return Transcript.from_event(await client.read_event())

    heard = asyncio.run(say())
    assert heard.text and heard.language == "de"


def test_fillers_stay_only_if_asked_for(server, text):
    verbatim = server.transcribe(STORY, verbatim="true")["text"]
    assert "um" in verbatim.split() and "um" not in text.split()


def test_what_it_cannot_use_gets_a_warning_and_what_it_cannot_do_a_400(server):
    def unused(reply):
        return [w.split()[0] for w in reply.get("warnings", []) if "has no effect" in w]

    hinted = server.transcribe(STORY, prompt="Hello.", temperature=0.5)
    assert unused(hinted) == ["prompt", "temperature"]
    fields = {"keywords": "Bonn", "language": "fr", "verbatim": "true"}
    usable = server.transcribe(STORY, **fields, response_format="verbose_json")
    assert (unused(usable), usable["language"]) == ([], "french")
    for refused, cause in (
        (server.post(STORY, route="/v1/audio/translations"), "cannot translate"),
        (server.post(STORY, language="ja"), "does not know language 'ja'"),
        (server.post(STORY, route="/v1/jobs", language="ja"), "does not know language 'ja'"),
    ):
        assert refused.status_code == 400 and cause in json.dumps(refused.json())


def test_text_of_which_the_model_is_unsure_gets_a_warning(server):
    assert "may be nonsense" in server.transcribe(STORY)["warnings"][-1]


def test_silence_gives_no_text(server):
    assert server.transcribe(wav(silence(3)))["text"] == ""
