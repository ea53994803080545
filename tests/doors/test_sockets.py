"""Deepgram's and Mistral's sockets, message by message. Their SDKs are in tests/agents."""

import base64
import hashlib
import json

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from harness import spoken
from harness.audio import pcm16, silence
from harness.server import Server, wait_until
from tests.doors.conftest import KEY

RAW = "encoding=linear16&sample_rate=16000"
MISTRAL = "/v1/audio/transcriptions/realtime"
CLOSE = {"type": "CloseStream"}


def opened(server, path, **options):
    options = options or {"additional_headers": {"authorization": f"Token {KEY}"}}
    return connect(f"ws://127.0.0.1:{server.port}{path}", proxy=None, max_queue=None, **options)


def exchange(socket, *sent):
    """Sends each item, and returns every message until the server closes."""
    with socket:
        for item in sent:
            if isinstance(item, dict):
                socket.send(json.dumps(item))
                continue
            data = item if isinstance(item, bytes) else pcm16(item)
            for start in range(0, len(data), 6401):  # an odd size cuts samples in half
                socket.send(data[start : start + 6401])
        return rest_of(socket)


def rest_of(socket):
    messages = []
    with pytest.raises(ConnectionClosed):
        while True:
            messages.append(json.loads(socket.recv(100)))
    return messages


def text_of(results):
    return results["channel"]["alternatives"][0]["transcript"]


def finals_in(messages):
    return [each for each in messages if each.get("is_final")]


def appended(samples):
    return {"type": "input_audio.append", "audio": base64.b64encode(pcm16(samples)).decode()}


def test_results_cover_the_stream_in_order(door):
    audio = np.append(spoken.in_a_row(["garden", "river"], 1.5), silence(1.5))
    query = "interim_results=true&vad_events=true&utterance_end_ms=1000&profanity_filter=true"
    socket = opened(door, f"/v1/listen?{RAW}&{query}&endpointing=400")
    *messages, last = exchange(socket, audio, {"type": "KeepAlive"}, CLOSE)
    first, second = finals_in(messages)
    assert [spoken.landmarks_in(text_of(each)) for each in (first, second)] == [
        ["garden"],
        ["river"],
    ]
    assert first["speech_final"] and not first["from_finalize"]
    assert (first["start"], first["duration"]) == (0, second["start"])
    assert first["warnings"] == ["profanity_filter has no effect"]
    kinds = [each["type"] for each in messages]
    assert kinds.count("SpeechStarted") == kinds.count("UtteranceEnd") == 2
    assert messages.index(first) < kinds.index("UtteranceEnd") < messages.index(second)
    assert (last["type"], last["sha256"]) == ("Metadata", hashlib.sha256(pcm16(audio)).hexdigest())
    assert (last["duration"], socket.close_code) == (pytest.approx(len(audio) / 16000, 0.01), 1000)


def test_each_finalize_gets_one_answer(door):
    speech, finalize = spoken.samples("river"), {"type": "Finalize"}
    sent = (finalize, speech, finalize, speech, silence(0.6), finalize, CLOSE)
    messages = exchange(opened(door, f"/v1/listen?{RAW}&endpointing=500"), *sent)
    answers = [each for each in messages if each.get("from_finalize")]
    assert (len(answers), text_of(answers[0])) == (3, "")
    assert spoken.landmarks_in(" ".join(map(text_of, finals_in(messages)))) == ["river"] * 2
    assert all(each["is_final"] for each in messages[:-1])


def test_a_browser_sends_a_token_and_a_container_with_two_channels(door, ffmpeg):
    sources = " ".join(f"-i {spoken.PATHS[name]}" for name in ("garden", "river"))
    audio = ffmpeg(f"{sources} -filter_complex [1]apad[b];[0][b]amerge -c:a libopus -live 1 a.webm")
    token = door.http.post("/v1/auth/grant", json={"ttl_seconds": 600}).json()["access_token"]
    path = "/v1/listen?multichannel=true&endpointing=false"
    socket = opened(door, path, subprotocols=["bearer", token])
    assert socket.subprotocol == "bearer"
    configure = {"type": "Configure", "keyterms": ["river"]}
    messages = exchange(socket, configure, configure | {"features": {"redact": True}}, audio, CLOSE)
    assert [each["type"] for each in messages[:2]] == ["ConfigureSuccess", "ConfigureFailure"]
    heard = {
        tuple(f["channel_index"]): spoken.landmarks_in(text_of(f)) for f in finals_in(messages)
    }
    assert heard == {(0, 2): ["garden"], (1, 2): ["river"]}


def test_audio_that_cannot_be_read_closes_the_socket(door):
    socket = opened(door, "/v1/listen")
    error = exchange(socket, b"Dear diary, " * 100, CLOSE)[-1]
    assert (error["type"], error["variant"], socket.close_code) == ("Error", "INVALID_AUDIO", 1008)


@pytest.mark.parametrize(
    "path, cause",
    [
        (f"/v1/listen?{RAW}&redact=pci", "redact"),
        (f"/v2/listen?{RAW}&redact=numbers", "redact"),
        ("/v1/listen?encoding=linear16", "sample_rate"),
        (f"/v2/listen?{RAW}&eot_threshold=0.6&eager_eot_threshold=0.8", "eager_eot_threshold"),
    ],
)
def test_the_upgrade_is_refused_with_the_cause(door, path, cause):
    with pytest.raises(InvalidStatus) as refusal:
        opened(door, path)
    assert refusal.value.response.status_code == 400
    assert cause in json.loads(refusal.value.response.body)["err_msg"]


@pytest.mark.parametrize("path", ["/v1/listen", "/v2/listen", MISTRAL])
def test_every_socket_needs_the_key(door, path):
    with pytest.raises(InvalidStatus, match="401"):
        opened(door, path, subprotocols=["token", "wrong"])


def test_flux_gives_whole_turns_and_keeps_its_eager_word(door):
    audio = spoken.in_a_row(["garden", "river"], 2.5)
    path = f"/v2/listen?{RAW}&model=flux-general-en&eager_eot_threshold=0.3&eot_threshold=0.9"
    force = {"type": "ForceEndTurn"}
    configure = {"type": "Configure", "thresholds": {"eot_timeout_ms": 3000}}
    messages = exchange(opened(door, path), force, configure, audio[:-40_000], force, CLOSE)
    assert [each["sequence_id"] for each in messages] == list(range(len(messages)))
    connected, configured, *turns = messages
    assert (connected["type"], configured["thresholds"]["eot_timeout_ms"]) == ("Connected", 3000)
    ends = [each for each in turns if each["event"] == "EndOfTurn"]
    assert [spoken.landmarks_in(each["transcript"]) for each in ends] == [["garden"], ["river"]]
    assert [(e["turn_index"], e["trigger"]) for e in ends] == [(0, "model"), (1, "manual")]
    eager = turns[turns.index(ends[0]) - 1]
    assert (eager["event"], eager["transcript"]) == ("EagerEndOfTurn", ends[0]["transcript"])
    assert turns[0]["event"] == turns[turns.index(ends[0]) + 1]["event"] == "StartOfTurn"


def test_mistral_gives_one_text_for_each_flush(door):
    update = {"type": "session.update", "session": {"turn_detection": {}, "language": "en"}}
    flush, end = ({"type": f"input_audio.{name}"} for name in ("flush", "end"))
    speech = appended(np.append(spoken.in_a_row(["garden", "river"], 2), silence(2)))
    sent = (update, speech, flush, appended(spoken.samples("doctor")), end)
    messages = exchange(opened(door, MISTRAL), *sent)
    texts = [each["text"] for each in messages if each["type"] == "transcription.done"]
    assert list(map(spoken.landmarks_in, texts)) == [["garden", "river"], ["doctor"]]
    turns = [each["type"] for each in messages if each["type"] in ("turn.start", "turn.end")]
    assert turns == ["turn.start", "turn.end"] * 3


def test_mistral_does_not_misread_audio_in_a_format_that_it_refused(door):
    format = {"encoding": "pcm_f16le", "sample_rate": 16000}
    socket = opened(door, MISTRAL)
    _, error = exchange(socket, {"type": "session.update", "session": {"audio_format": format}})
    assert (error["error"]["code"], socket.close_code) == (400, 1008)


def test_a_full_server_says_503_and_a_stopping_one_gives_the_last_words():
    speech = spoken.samples("story")[:64_000]
    with (
        Server("--model", "tiny", "--max-connections", 3) as server,
        opened(server, f"/v1/listen?{RAW}&endpointing=2000") as listen,
        opened(server, f"/v2/listen?{RAW}&eot_threshold=1") as flux,
        opened(server, MISTRAL) as mistral,
    ):
        with pytest.raises(InvalidStatus, match="503"):
            opened(server, "/v1/listen")
        for socket in (listen, flux, mistral):
            socket.send(json.dumps(appended(speech)) if socket is mistral else pcm16(speech))
            socket.send("{}")  # its error shows that the audio has been taken
        for socket in (listen, flux, mistral):
            wait_until(lambda socket=socket: "no event" in socket.recv(100))
        server.process.terminate()
        assert "winter" in text_of(rest_of(listen)[-1])
        assert "winter" in rest_of(flux)[-1]["transcript"]
        error, done = rest_of(mistral)[-2:]
        assert (error["error"]["code"], "winter" in done["text"]) == (503, True)
        assert {socket.close_code for socket in (listen, flux, mistral)} == {1012}
