import json
import resource
import ssl
import subprocess

import httpx
import pytest

from earful.engines.gguf.trial import try_file
from earful.errors import ModelError
from harness import floods
from harness.audio import silence, wav
from harness.raw_client import MULTIPART, multipart, open_upload
from harness.server import TRANSCRIPTIONS, Server, wait_until
from tests.programs import needs_program
from tests.server.helpers import HELLO, error_of, raw_error_of

KEY = {"authorization": "Bearer second-secret"}
PAGE = "https://app.example"


@pytest.fixture(scope="module")
def strict():
    with Server(
        "--model", "tiny", "--api-key", "first-secret", "--api-key", "second-secret",
        "--cors-origin", "HTTPS://App.Example:443/", "--max-upload", "3MiB", "--max-json", "100KB",
        "--max-duration", 60, "--upload-timeout", 2, "--log-format", "json",
        client={"headers": KEY},
    ) as server:  # fmt: skip
        yield server


def test_keys(strict):
    assert httpx.get(f"{strict.url}/health").json() == {"status": "ok"}
    for route in ("/v1/models", "/metrics", "/openapi.json"):
        assert error_of(httpx.get(strict.url + route), 401)["code"] == "invalid_api_key"
        assert strict.http.get(route, headers={"authorization": "bearer first-secret"}).is_success
    for route in (TRANSCRIPTIONS, "/inference", "/load"):
        assert strict.http.post(route, headers={"authorization": b"Bearer \xe9"}).status_code == 401
    with open_upload(strict, HELLO, share=0) as connection:
        assert "needs a key" in raw_error_of(connection, 401)
    assert "secret" not in strict.log


def test_cors(strict, server):
    asking = {"origin": PAGE, "access-control-request-headers": "authorization,x-stainless-os"}
    for target, allowed in ((strict, PAGE), (server, "*")):
        reply = httpx.options(target.url + TRANSCRIPTIONS, headers=asking)
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (204, allowed)
        assert "x-stainless-os" in reply.headers["access-control-allow-headers"]
    assert server.post(b"").headers["access-control-allow-origin"] == "*"
    refused = strict.http.post(TRANSCRIPTIONS, headers={"origin": "https://other.example"})
    assert "--cors-origin" in error_of(refused, 403)["message"]
    assert "access-control-allow-origin" not in refused.headers
    for origin, status in ((f"{PAGE}:443", 200), (PAGE.upper(), 200), (f"{PAGE}:80", 403),
                           ("http://app.example", 403), (f"{PAGE}:1443", 403)):  # fmt: skip
        assert strict.http.get("/v1/models", headers={"origin": origin}).status_code == status


@pytest.mark.parametrize(
    ("variable", "value"),
    [("EARFUL_API_KEY", ""), ("EARFUL_API_KEY", "a,"), ("EARFUL_ADMIN_KEY", " ")],
)
def test_an_empty_key_stops_the_start(variable, value):
    with pytest.raises(RuntimeError, match=r"(KEY|key) .*empty"):
        Server("--model", "tiny", env={variable: value}, wait=False).close()


@pytest.mark.parametrize("name", ["~no-such-user/x.bin", "~\0", "a\0b", "b" * 5000], ids=len)
def test_a_path_that_cannot_exist_is_a_bad_model(server, name):
    reply = server.http.post("/load", data={"model": name})
    assert (reply.status_code, reply.json()["error"][:16]) == (400, "cannot use model")


def test_the_gguf_trial_imports_nothing_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("open('imported', 'w')")
    (tmp_path / "bad.gguf").write_bytes(b"GGUF")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError, match="refuses it"):
        try_file(tmp_path / "bad.gguf")
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    "headers",
    [{"origin": PAGE}, {"origin": "null"}, {"host": "rebound.example"},
     {"x-forwarded-for": "127.0.0.1"}, {"forwarded": "for=127.0.0.1"},
     {"x-forwarded-host": "localhost"}, {"x-real-ip": "127.0.0.1"},
     {"origin": "http://localhost.example"}],
    ids=str,
)  # fmt: skip
def test_load_is_only_for_local_callers(server, headers):
    assert server.http.post("/load", data={"model": "tiny"}, headers=headers).status_code == 403


def test_load_with_a_key_or_from_a_local_page(server, strict):
    assert server.http.post("/load", headers={"origin": "http://localhost:3000"}).status_code == 400
    assert strict.http.post("/load", headers={"x-forwarded-for": "127.0.0.1"}).status_code == 400


def test_size_limits_name_their_flag(strict):
    with open_upload(strict, bytes(5 << 20), 0, KEY) as connection:
        assert "--max-upload" in raw_error_of(connection, 413)
    chunked = iter([multipart(bytes((3 << 20) + 1))])
    for reply, flag in [
        (strict.http.post(TRANSCRIPTIONS, content=chunked, headers=MULTIPART), "--max-upload"),
        (strict.http.post(TRANSCRIPTIONS, json={"audio_base64": "A" * 100_000}), "--max-json"),
        (strict.post(HELLO, prompt="a" * 65_537), "--max-field"),
        (strict.post(wav(silence(61))), "--max-duration"),
    ]:
        assert flag in error_of(reply, 413)["message"]
    assert strict.transcribe(wav(silence(60)))["text"] == ""
    assert "duration" in strict.transcribe(HELLO, prompt="a" * 65_536)


def test_a_stalled_upload_is_dropped(strict):
    with open_upload(strict, HELLO, 0.5, KEY) as connection:
        assert "--upload-timeout" in raw_error_of(connection, 408)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk(strict):
    before = resource.prlimit(strict.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(strict.process.pid, resource.RLIMIT_FSIZE, (1_200_000, before[1]))
    try:
        assert "no room" in error_of(strict.post(wav(silence(50))), 507)["message"]
        assert "welcome" in strict.transcribe(HELLO)["text"]
    finally:
        resource.prlimit(strict.process.pid, resource.RLIMIT_FSIZE, before)


def test_one_log_line_and_metrics_for_each_request(strict):
    counted = strict.metric("requests_total", route="transcriptions", status="200")
    request_id = strict.post(HELLO).headers["x-request-id"]
    wait_until(lambda: request_id in strict.log)
    (line,) = [
        line for line in map(json.loads, strict.log.splitlines()) if line.get("id") == request_id
    ]
    assert (line["status"], line["audio_s"]) == (200, 1.927)
    assert 0 < line["compute_s"] < line["total_s"] > line["queue_s"] > 0
    assert "welcome" not in strict.log
    assert strict.metric("requests_total", route="transcriptions", status="200") == counted + 1
    for name in ("audio_seconds_total", "batch_size_count", "request_seconds_sum"):
        assert strict.metric(name) > 0


def test_client_text_cannot_forge_a_log_line(server):
    server.http.get("/a%0Aforged%1B[2J", headers={"x-request-id": "x status=200"})
    server.post(HELLO, language="\nforged\u2028too")
    wait_until(lambda: server.log.count("forged") == 2)
    assert not any(line.startswith(("forged", "too")) for line in server.log.splitlines())
    assert "\x1b" not in server.log and "id=x status" not in server.log


def test_tls(tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [needs_program("openssl"), *make.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    client = {"verify": ssl.create_default_context(cafile=certificate)}
    with Server(
        "-m", "tiny", "--ssl-certfile", certificate, "--ssl-keyfile", key,
        "--header-timeout", 2, client=client,
    ) as server, floods.sockets(server.port, 2, b"\x16\x03") as unfinished:  # fmt: skip
        assert server.url.startswith("https://")
        assert "welcome" in server.transcribe(HELLO)["text"]
        unfinished[0].settimeout(30)  # asyncio's own limit for a handshake is 60 s
        assert unfinished[0].recv(1) == b""
        assert "Traceback" not in server.log
