"""POST /v1/listen. The SDK's own models check these shapes in tests/agents."""

import hashlib
import json

import numpy as np
import pytest

from harness import spoken
from harness.audio import silence, wav
from tests.server.helpers import HELLO


def listen(server, audio, status=200, **query):
    reply = server.http.post("/v1/listen", content=audio, params={"model": "nova-3"} | query)
    assert reply.status_code == status, reply.text
    return reply.json()


def best(body, channel=0):
    return body["results"]["channels"][channel]["alternatives"][0]


def test_by_default_the_text_is_bare(door):
    audio = wav(spoken.samples("river"))
    query = {"encoding": "linear16", "sample_rate": 8000, "multichannel": True, "mip_opt_out": True}
    body = listen(door, audio, tag="a", extra="row:7", **query)
    assert best(body)["transcript"] == "a small boat was moving slowly along the river"
    assert [word["word"] for word in best(body)["words"]] == best(body)["transcript"].split()
    assert 0.5 < best(body)["confidence"] <= 1
    details = body["metadata"]
    assert details["sha256"] == hashlib.sha256(audio).hexdigest()
    assert (details["channels"], details["tags"], details["extra"]) == (1, ["a"], {"row": "7"})
    assert "warnings" not in details


def test_paragraphs_utterances_terms_and_language(door):
    audio = wav(spoken.in_a_row(["garden", "river"], 3))
    body = listen(
        door, audio, smart_format=True, utterances=True, detect_language=True, keywords="river:2",
        replace="small boat:canoe", sentiment=True, profanity_filter=False,
    )  # fmt: skip
    first, second = body["results"]["utterances"]
    assert "garden" in first["transcript"] and "canoe" in second["transcript"]
    paragraphs = best(body)["paragraphs"]["paragraphs"]
    sentences = [each["text"] for paragraph in paragraphs for each in paragraph["sentences"]]
    assert sentences == [first["transcript"], second["transcript"]]
    assert " ".join(sentences) == best(body)["transcript"]
    assert body["results"]["channels"][0]["detected_language"] == "en"
    assert [each["message"] for each in body["metadata"]["warnings"]] == ["sentiment has no effect"]


def test_channels_keep_their_places_also_in_a_callback(door, site):
    voices = [spoken.samples("garden"), spoken.samples("river"), silence(1)]
    audio = wav(np.stack([np.pad(each, (0, 80_000 - len(each))) for each in voices], axis=1))
    body = listen(door, audio, multichannel=True, diarize=True)
    texts = [best(body, channel)["transcript"] for channel in range(3)]
    assert list(map(spoken.landmarks_in, texts)) == [["garden"], ["river"], []]
    hook = {"callback": f"{site.url}/dg", "callback_method": "put"}
    later = listen(door, audio, multichannel=True, diarize=True, **hook)
    (call,) = site.calls_to("/dg")
    sent = json.loads(call.body)
    assert (call.method, sent["results"]) == ("PUT", body["results"])
    assert sent["metadata"]["request_id"] == later["request_id"]
    assert sent["metadata"]["sha256"] == body["metadata"]["sha256"]
    assert door.http.get(f"/v1/jobs/{later['request_id']}").json()["status"] == "done"


@pytest.mark.parametrize("query", [{"redact": "pci"}, {"redact": ["numbers", "false"]}])
def test_redact_is_refused(door, query):
    assert "cannot find and hide" in listen(door, HELLO, 400, **query)["err_msg"]


def test_a_token_opens_only_deepgrams_routes(door):
    def status(route, key):
        return door.http.post(
            route, json={}, headers={"authorization": f"bearer {key}"}
        ).status_code

    token = door.http.post("/v1/auth/grant", json={"ttl_seconds": 600}).json()["access_token"]
    secret = door.http.post("/v1/realtime/client_secrets").json()["value"]
    assert status("/v1/listen", token) == 400  # it has no audio
    assert {status(r, token) for r in ("/v1/auth/grant", "/v1/jobs", "/asr")} == {401}
    assert {status("/v1/listen", key) for key in (secret, "wrong", "ek_earful_0")} == {401}
