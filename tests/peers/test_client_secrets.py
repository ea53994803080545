"""A backend trades the key for a secret, and a page opens the live socket with that."""

import time
from types import SimpleNamespace

import openai
import pytest
from starlette.requests import HTTPConnection
from websockets.exceptions import InvalidStatus

from earful.errors import KeyRequiredError, QueueFullError
from earful.server.api.realtime import secrets
from harness import spoken
from harness.audio import pcm16
from tests.live.test_realtime import MANUAL, client_of
from tests.peers import KEY
from tests.server.helpers import error_of

ROUTE = "/v1/realtime/client_secrets"


@pytest.fixture
def backend(keyed):
    with openai.OpenAI(base_url=f"{keyed.url}/v1", api_key=KEY) as client:
        yield client


def as_page(server, secret, *more):
    return client_of(server, subprotocols=["realtime", f"openai-insecure-api-key.{secret}", *more])


def test_a_secret_opens_the_socket_with_its_session_and_nothing_else(keyed, backend):
    transcription = {"language": "en", "replacements": ["yes=Aye"], "promt": "x"}
    session = {
        "type": "transcription",
        "audio": {"input": MANUAL | {"transcription": transcription}},
    }
    made = backend.realtime.client_secrets.create(
        session=session, expires_after={"anchor": "created_at", "seconds": 100}
    )
    assert made.value.startswith("ek_")
    assert made.expires_at == pytest.approx(time.time() + 100, abs=30)
    assert made.session.audio.input.transcription.language == "en"
    with as_page(keyed, made.value) as page, as_page(keyed, made.value) as second:
        final = page.say(pcm16(spoken.samples("yes")))
        assert (final["transcript"][:3], "'prompt'?" in final["warnings"][0]) == ("Aye", True)
        assert second.greeting["session"]["audio"]["input"]["turn_detection"] is None
    routes = keyed.http.get("/openapi.json").json()["paths"]
    for path, methods in routes.items():
        for method in methods if not path.endswith(("/health", "/status")) else ():
            headers = {"authorization": f"Bearer {made.value}"}
            reply = keyed.http.request(method, path.removeprefix("/speech"), headers=headers)
            assert reply.status_code == 401, path
    for wrong in (made.value[:-1], "other"):
        with pytest.raises(InvalidStatus, match="401"), as_page(keyed, wrong):
            pass
    assert made.value not in keyed.log


def test_the_beta_route_gives_a_secret_too(keyed, backend):
    made = backend.beta.realtime.transcription_sessions.create(input_audio_format="g711_ulaw")
    with as_page(keyed, made.client_secret.value, "openai-beta.realtime-v1") as page:
        assert page.greeting["session"]["input_audio_format"] == made.input_audio_format
    assert made.input_audio_format == "g711_ulaw"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"expires_after": {"seconds": 7201}}, "from 10 to 7200"),
        ({"expires_after": 60}, "must be an object"),
        ({"session": {"type": "realtime"}}, "'transcription'"),
        ({"session": {"audio": {"input": {"transcription": {"language": "xx"}}}}}, "is unknown"),
    ],
)
def test_a_bad_request_makes_no_secret(keyed, body, cause):
    assert cause in error_of(keyed.http.post(ROUTE, json=body), 400)["message"]


def test_secrets_expire_and_one_client_cannot_take_all_the_room(monkeypatch):
    clock, grants = SimpleNamespace(time=lambda: 99.9), secrets.Grants()
    monkeypatch.setattr(secrets, "time", clock)
    large = secrets.Grant("first", None, expires_at=100, size_bytes=20 << 20)
    headers = [(b"authorization", f"Bearer {grants.add(large)}".encode())]
    request = HTTPConnection({"type": "websocket", "headers": headers})
    assert grants.offered_by(request, is_token=True) is large
    with pytest.raises(QueueFullError):
        grants.add(large)
    grants.add(secrets.Grant("second", None, 100, large.size_bytes))
    clock.time = lambda: 100.0
    with pytest.raises(KeyRequiredError, match="expired"):
        grants.offered_by(request, is_token=True)
    grants.add(secrets.Grant("first", None, 200, large.size_bytes))


def test_an_empty_list_clears_the_keywords_and_an_omitted_one_keeps_them(keyed):
    with client_of(keyed, additional_headers={"x-api-key": KEY}) as client:
        for given, kept in (({}, ["Earful"]), ({"keywords": ["a"]}, ["a"]), ({"keywords": []}, [])):
            session = client.configure(transcription=given)["session"]
            assert session["audio"]["input"]["transcription"]["keywords"] == kept
