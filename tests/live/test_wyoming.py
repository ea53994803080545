import asyncio
import socket
import struct

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.event import Event, write_event
from wyoming.info import Describe, Info

from harness import spoken
from harness.audio import pcm16, read_samples
from harness.floods import wyoming_port
from harness.server import Server, wait_until


@pytest.fixture(scope="module")
def port():
    with Server("--model", "tiny", "--wyoming-port", 0) as server:
        yield wyoming_port(server)
        assert "Traceback" not in server.log


def test_its_own_client_gets_info_and_transcripts(port):
    replies = []

    async def say(client, samples, rate, channels):
        data = pcm16(np.repeat(samples, channels))
        await client.write_event(AudioStart(rate, 2, channels).event())
        for start in range(0, len(data), 2048):
            await client.write_event(
                AudioChunk(rate, 2, channels, data[start : start + 2048]).event()
            )
        await client.write_event(AudioStop().event())
        replies.append(await client.read_event())
        return Transcript.from_event(replies[-1])

    async def converse():
        async with AsyncTcpClient("127.0.0.1", port) as client:
            await client.write_event(Describe().event())
            (model,) = Info.from_event(await client.read_event()).asr[0].models
            assert (model.name, "de" in model.languages) == ("tiny", True)
            await client.write_event(
                Transcribe(language="en-GB", transcript_names=["Anna"]).event()
            )
            first = await say(client, spoken.samples("garden"), 16000, 1)
            assert (first.text, first.language) == (spoken.TEXTS["garden"], "en")
            second = await say(client, read_samples(spoken.PATHS["river"], 44100), 44100, 2)
            assert second.text == spoken.TEXTS["river"]
            assert (await say(client, np.zeros(0), 16000, 1)).text == ""
            await client.write_event(Transcribe(language="de").event())
            await say(client, spoken.samples("garden"), 16000, 1)
            assert "sounds like English" in replies[-1].data["warnings"][0]

    asyncio.run(converse())


def test_a_client_may_vanish_before_its_transcript():
    audio = AudioChunk(16000, 2, 1, pcm16(spoken.samples("garden"))).event()
    with Server("--model", "tiny", "--wyoming-port", 0) as server:
        with socket.create_connection(("127.0.0.1", wyoming_port(server))) as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            with client.makefile("wb") as writer:
                for event in (audio, Event("ping"), AudioStop().event()):
                    write_event(event, writer)
            assert b"pong" in client.recv(100)
        wait_until(lambda: "method=wyoming" in server.log)
        assert server.http.get("/health").status_code == 200
        assert "Traceback" not in server.log


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"type": "audio-chunk", "payload_length": 99999999999}', "--max-message"),
        ('{"type": "transcribe", "data_length": 12000000}', "data is larger"),
        ('{"type": "audio-chunk", "data": {"rate": 5, "width": 2}}', "sample_rate"),
        ('{"type": "transcribe", "data": {"language": "klingon"}}', "klingon"),
        ("[]", "not a Wyoming event"),
    ],
)
def test_a_bad_event_gets_an_error(port, line, cause):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(f"{line}\n".encode())
        connection.shutdown(socket.SHUT_WR)
        error, transcript = connection.makefile().read().split('{"type": "transcript"')
        assert cause in error
        assert '"text": ""' in transcript


def turn(name, extra=b"", rate=16000):
    data = pcm16(spoken.samples(name)) + extra
    chunks = [AudioChunk(rate, 2, 1, data[at : at + 9001]) for at in range(0, len(data), 9001)]
    return [each.event() for each in (AudioStart(rate, 2, 1), *chunks, AudioStop())]


def replies_to(events, port):
    async def converse():
        async with AsyncTcpClient("127.0.0.1", port) as client:
            for event in [*events, Event("ping")]:
                await client.write_event(event)
            heard = []
            while (event := await client.read_event()).type != "pong":
                heard.append(event.data["text"] if event.type == "transcript" else event.type)
            return heard

    return asyncio.run(converse())


@pytest.mark.parametrize(
    ("before", "replies"),
    [
        (lambda: turn("garden", extra=b"\x01"), [spoken.TEXTS["garden"]]),
        (lambda: turn("garden", extra=b"\x01")[:-1], []),
        (lambda: turn("garden", rate=5), ["error", ""]),
        (lambda: turn("garden", rate=5)[:-1], ["error", ""]),
        (lambda: [Transcribe(language="klingon").event(), *turn("garden")], ["error", ""]),
    ],
    ids=["odd byte", "abandoned", "failed", "failed and abandoned", "bad language"],
)
def test_a_turn_leaves_nothing_behind_for_the_next(port, before, replies):
    assert replies_to([*before(), *turn("river")], port) == [*replies, spoken.TEXTS["river"]]


def test_more_names_than_fit_do_not_cost_the_turn(port):
    names = [f"Lamp {number} in the room upstairs" for number in range(5000)]
    events = [Transcribe(transcript_names=names).event(), *turn("river")]
    assert ["river" in text for text in replies_to(events, port)] == [True]
