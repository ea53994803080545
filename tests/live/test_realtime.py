"""/v1/realtime on a real server."""

import asyncio
import base64
import contextlib
import json
import random
import threading

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from harness import corpus, realtime, spoken
from harness.audio import pcm16, read_samples, silence
from harness.server import Server, wait_until
from tests.server.helpers import THREE

MANUAL = {"turn_detection": None, "format": {"type": "audio/pcm", "rate": 16000}}


class Client:
    def __init__(self, socket):
        self.socket = socket
        self.greeting = self.receive()

    def receive(self):
        return json.loads(self.socket.recv(90))

    def send(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}))

    def configure(self, **audio_input):
        self.send("session.update", session={"audio": {"input": audio_input}})
        return self.receive()

    def append(self, data, block_bytes=3201):  # which splits samples
        for start in range(0, len(data), block_bytes):
            audio = base64.b64encode(data[start : start + block_bytes]).decode()
            self.send("input_audio_buffer.append", audio=audio)

    def until(self, ending):
        events = [self.receive()]
        while not events[-1]["type"].endswith(ending):
            events.append(self.receive())
        return events

    def say(self, data):
        self.append(data)
        self.send("input_audio_buffer.commit")
        return self.until("completed")[-1]


@contextlib.contextmanager
def client_of(server, **options):
    with connect(f"{server.url.replace('http', 'ws')}/v1/realtime", **options) as socket:
        yield Client(socket)


def test_the_sdk_gets_words_while_they_are_spoken_and_a_turn_for_each_sentence(server):
    pause = np.zeros(realtime.RATE, np.float32)
    story, river = (read_samples(spoken.PATHS[name], realtime.RATE) for name in ("story", "river"))
    audio = np.concatenate([pause, story, pause, river, pause])
    events = asyncio.run(realtime.speak(server, audio, turn_detection={"silence_duration_ms": 800}))
    for _, event in events:
        type(event).model_validate(event.to_dict())
    first, second = (event for _, event in realtime.of_kind(events, "speech_started"))
    kinds = [e.type.split(".")[-1] for _, e in events if getattr(e, "item_id", "") == first.item_id]
    assert kinds[:2] == ["speech_started", "delta"]
    assert [k for k in kinds if k != "delta"][1:] == ["speech_stopped", "committed", "completed"]
    assert first.audio_start_ms == pytest.approx(700, abs=150)
    assert second.audio_start_ms == pytest.approx(1700 + len(story) / 24, abs=150)
    assert realtime.of_kind(events, "committed")[1][1].previous_item_id == first.item_id
    expected = [f"{spoken.TEXTS['story']} {spoken.TEXTS['river']}"]
    assert corpus.error_rate(expected, [realtime.final_text(events)]) < 5
    deltas = " ".join(event.delta for _, event in realtime.of_kind(events, "delta"))
    assert corpus.error_rate(expected, [deltas]) < 12


def test_finals_of_real_speech_are_as_good_as_the_file_route(server, real_speech):
    clips = real_speech("clips", 10)
    samples = [read_samples(clip.path, realtime.RATE) for clip in clips]
    live = [asyncio.run(realtime.speak(server, s, paced=False)) for s in samples]
    from_files = [server.transcribe(clip.path)["text"] for clip in clips]
    rate = corpus.clips_error_rate(clips, list(map(realtime.final_text, live)))
    assert corpus.missing_sentences(clips, " ".join(map(realtime.final_text, live))) == []
    assert rate < corpus.clips_error_rate(clips, from_files) + 1.5


def test_long_speech_without_a_pause_is_cut_and_goes_on_however_fast_it_comes(server):
    names = spoken.SENTENCES * 4
    with client_of(server) as client:
        client.configure(format=MANUAL["format"], transcription={"language": "en"})
        audio = pcm16(np.concatenate([spoken.in_a_row(names, 0), silence(1)]))
        sender = threading.Thread(target=client.append, args=(audio, 10**6))
        sender.start()
        events = client.until("completed")
        sender.join()
    assert spoken.landmarks_in(events[-1]["transcript"]) == names
    assert spoken.landmarks_in("".join(event.get("delta", "") for event in events)) == names


def test_turns_in_quick_succession_each_get_only_their_own_words(server):
    names = ["river", "river", "yes", "garden", "doctor"]
    with client_of(server) as client:
        client.configure(format=MANUAL["format"], transcription={"language": "en"})
        client.append(pcm16(spoken.in_a_row(names, 0.8)))
        finals = [client.until("completed")[-1]["transcript"] for _ in names]
    assert [corpus.normalized(text) for text in finals] == [
        corpus.normalized(spoken.TEXTS[name]) for name in names
    ]
    assert all(text[0].isalpha() for text in finals)


@pytest.mark.parametrize(("eagerness", "turns"), [("high", 2), ("low", 1)])
def test_semantic_vad_waits_by_its_eagerness(server, eagerness, turns):
    with client_of(server) as client:
        detection = {"type": "semantic_vad", "eagerness": eagerness}
        client.configure(format=MANUAL["format"], turn_detection=detection)
        client.append(pcm16(np.concatenate([spoken.in_a_row(["yes", "hello"], 0.8), silence(1)])))
        client.send("input_audio_buffer.clear")
        kinds = [event["type"] for event in client.until("cleared")]
    assert kinds.count("input_audio_buffer.committed") == turns


def test_a_session_is_described_as_it_was_set_and_may_go_without_guesses(server):
    with client_of(server) as client:
        detection = {"type": "semantic_vad", "eagerness": "high"}
        wishes = {"languages": ["en", "de"], "interim_results": False}
        updated = client.configure(transcription=wishes, turn_detection=detection)
        described = updated["session"]["audio"]["input"]
        assert described["transcription"]["languages"] == ["en", "de"]
        assert described["turn_detection"] == detection
        client.configure(**MANUAL)
        client.append(pcm16(spoken.in_a_row(["garden", "river"])))
        client.send("input_audio_buffer.commit")
        *events, final = client.until("completed")
    assert [event["delta"] for event in events if "delta" in event] == [final["transcript"]]
    assert "interrupted" not in final and "warnings" not in final


def test_manual_commits_clearing_and_logprobs(server):
    with client_of(server) as client:
        client.configure(**MANUAL)
        client.send(
            "session.update", session={"include": ["item.input_audio_transcription.logprobs"]}
        )
        assert client.receive()["session"]["audio"]["input"]["turn_detection"] is None
        client.send("input_audio_buffer.commit")
        assert client.receive()["error"]["code"] == "input_audio_buffer_commit_empty"
        client.append(pcm16(spoken.in_a_row(["kitchen", "train"], 1.5)))
        client.send("input_audio_buffer.clear")
        client.until("cleared")
        final = client.say(pcm16(spoken.in_a_row(THREE, 2)))
        assert spoken.landmarks_in(final["transcript"]) == THREE
        assert final["usage"]["seconds"] == pytest.approx(
            len(spoken.in_a_row(THREE, 2)) / 16000, 0.01
        )
        assert "".join(each["token"] for each in final["logprobs"]).strip() == final["transcript"]
        assert client.say(pcm16(silence(1)))["transcript"] == ""


@pytest.mark.parametrize(("name", "encoding"), [("g711_ulaw", "mulaw"), ("g711_alaw", "alaw")])
def test_the_beta_form_with_telephone_audio(server, ffmpeg, name, encoding):
    with client_of(server, additional_headers={"OpenAI-Beta": "realtime=v1"}) as client:
        assert client.greeting["type"] == "transcription_session.created"
        session = {"input_audio_format": name, "input_audio_transcription": {"language": "en-US"}}
        client.send("transcription_session.update", session=session)
        updated = client.receive()
        assert updated["type"] == "transcription_session.updated"
        assert updated["session"]["input_audio_format"] == name
        client.append(
            ffmpeg(f"-i {spoken.PATHS['garden']} -af apad=pad_dur=1 -ar 8000 -f {encoding} -")
        )
        events = client.until("completed")
    assert "conversation.item.created" in [event["type"] for event in events]
    assert "garden" in events[-1]["transcript"]


def test_the_dialect_of_vllm(server):
    with client_of(server) as client:
        assert {"id", "created"} <= client.greeting.keys()
        client.send("session.update", model="mistralai/Voxtral-Mini-4B-Realtime-2602")
        for names in (["river", "doctor"], ["garden"]):
            client.send("input_audio_buffer.commit")
            client.append(pcm16(spoken.in_a_row(names, 1.5)))
            client.send("input_audio_buffer.commit", final=True)
            *deltas, done = client.until("transcription.done")
            assert spoken.landmarks_in("".join(event["delta"] for event in deltas)) == names
            assert spoken.landmarks_in(done["text"]) == names
        client.send("input_audio_buffer.append", audio="*")
        error = client.receive()
        assert (error["code"], type(error["error"])) == ("invalid_audio", str)


def test_a_bad_event_gets_an_error_and_the_connection_lives_on(server):
    dice = random.Random(1)
    odd = [None, True, -1, 1e99, "", "x" * 99, "\ud800", [], [[1]], {}, {"type": []}, {"rate": 1}]
    places = {
        "format": ["type", "rate"],
        "transcription": ["language", "languages", "prompt", "keywords", "model", "translate"],
        "turn_detection": ["type", "threshold", "silence_duration_ms", "eagerness"],
    }
    with client_of(server) as client:
        for message in ("{", "[]", b"\0", "[" * 10**5, '{"type": "input_audio_buffer.append"}'):
            client.socket.send(message)
            assert client.receive()["type"] == "error"
        client.send("response.create", event_id="mine")
        assert client.receive()["error"]["event_id"] == "mine"
        assert (
            client.configure(transcription={"language": "klingon"})["error"]["param"] == "language"
        )
        for value in ({}, [0.5], ""):
            refusal = client.configure(turn_detection={"threshold": value})["error"]
            assert refusal["param"] == "turn_detection[threshold]"
        for _ in range(150):
            name = dice.choice(list(places))
            value = dice.choice([dice.choice(odd), {dice.choice(places[name]): dice.choice(odd)}])
            assert client.configure(**{name: value})["type"] in ("error", "session.updated")
        client.configure(
            **MANUAL, transcription={"language": "en", "prompt": "", "translate": False}
        )
        assert "river" in client.say(pcm16(spoken.samples("river")))["transcript"]


def test_keys_origins_limits_swaps_and_shutdown(ggml_tiny):
    key = {"authorization": "Bearer a/b="}
    with Server(
        "--model", "tiny", "--api-key", "a/b=", "--cors-origin", "https://ok.example",
        "--max-connections", 1, "--max-message", "50KB", client={"headers": key},
    ) as server:  # fmt: skip

        def refusal(**options):
            with pytest.raises(InvalidStatus) as raised, client_of(server, **options):
                pass
            return raised.value.response.status_code

        assert refusal() == refusal(subprotocols=["realtime", "openai-insecure-api-key.a"]) == 401
        assert refusal(additional_headers=key, origin="https://other.example") == 403
        with client_of(
            server, subprotocols=["realtime", "openai-insecure-api-key.a%2Fb%3D"]
        ) as client:
            assert client.socket.subprotocol == "realtime"
            assert refusal(additional_headers=key) == 429
            with pytest.raises(ConnectionClosed, match="1009"):
                client.append(bytes(60_000), 60_000)
                client.receive()
        wait_until(lambda: server.metric("live_connections") == 0)
        with client_of(server, additional_headers=key) as client:
            client.configure(**MANUAL)
            assert "river" in client.say(pcm16(spoken.samples("river")))["transcript"]
            assert server.http.post("/load", data={"model": str(ggml_tiny)}).status_code == 200
            wait_until(lambda: server.metric("models_in_memory") == 1)
            client.append(pcm16(spoken.samples("garden")))
            client.send("session.update", session={})
            client.until("session.updated")  # so the server has the audio
            server.process.terminate()
            last = client.until("completed")[-1]
            assert (last["transcript"], last["interrupted"]) == (spoken.TEXTS["garden"], True)
            with pytest.raises(ConnectionClosed, match=r"1012.*shutting down"):
                client.receive()  # an error event would keep LiveKit from reconnecting
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log
        assert "garden" not in server.log


def test_an_unknown_route_is_not_found(server):
    with pytest.raises(InvalidStatus, match="404"):
        connect(f"{server.url.replace('http', 'ws')}/v1/other")


def test_a_client_that_vanishes_leaves_no_work(server):
    speech, heard_s = spoken.in_a_row(spoken.SENTENCES * 20), server.metric("audio_seconds_total")
    with client_of(server) as client:
        client.configure(**MANUAL)
        client.append(pcm16(speech), 10**8)  # one message, so the server has all of it
        wait_until(lambda: server.metric("windows_running"))
        client.socket.socket.close()
    wait_until(lambda: server.metric("live_connections") == server.metric("windows_running") == 0)
    assert 0 < server.metric("audio_seconds_total") - heard_s < len(speech) / 16000 / 2
    assert "Traceback" not in server.log


def test_the_gguf_engine_gives_finals(ggml_tiny):
    with Server("--model", ggml_tiny, "--engine", "gguf") as server, client_of(server) as client:
        client.configure(**MANUAL)
        assert "river" in client.say(pcm16(spoken.samples("river")))["transcript"]
