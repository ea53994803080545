"""Audio by URL, and callbacks. Every address here is one of the test's own servers."""

import base64
import json
import ssl
import subprocess

import openai
import pytest

from harness.server import TRANSCRIPTIONS, wait_until
from harness.site import REFUSAL, Site
from tests import programs
from tests.doors.conftest import SECRET
from tests.jobs.test_jobs import serving, stored, submit
from tests.server.helpers import HELLO, error_of


def job_of(server, **fields):
    reply = server.http.post("/v1/jobs", json=fields)
    assert reply.status_code == 202, reply.text
    return f"/v1/jobs/{reply.json()['id']}"


def awaited(server, job):
    return server.http.get(job, params={"wait": 200}).json()


def delivered(server, job):
    def delivery():
        found = server.http.get(job).json()["callback"]
        return found["status"] == "delivered" and found

    return wait_until(delivery)


@pytest.mark.parametrize("path", ["/hello.wav", "/old?to=/hello.wav%3Fhow%3Dgzip"])
def test_a_url_gives_what_an_upload_gives(door, site, path):
    reply = door.http.post(TRANSCRIPTIONS, data={"file_url": site.url + path})
    assert reply.json() == door.transcribe(HELLO)


def test_without_the_flag_nothing_is_called(server, site):
    url = f"{site.url}/unasked"
    for reply in (
        server.http.post(TRANSCRIPTIONS, json={"url": url}),
        server.http.post("/v1/jobs", json={"url": url}),
        server.post(HELLO, route="/v1/jobs", callback_url=url),
    ):
        assert "--allow-url" in error_of(reply, 403)["message"]
    page = server.http.post(TRANSCRIPTIONS, json={"url": url}, headers={"origin": "https://a.test"})
    assert "--cors-origin" in error_of(page, 403)["message"]
    assert not site.seen("/unasked")


def test_a_redirect_is_judged_too(door, site):
    with Site({}, "127.0.0.2") as other:
        for url in (other.url, f"{site.url}/old?to={other.url}"):
            reply = door.http.post(TRANSCRIPTIONS, json={"url": url})
            assert "--allow-url" in error_of(reply, 403)["message"]
        assert not other.calls


@pytest.mark.parametrize(
    "path, status, cause",
    [
        ("/gone?", 400, "status 404"),
        ("/page?", 400, "not audio"),
        ("/hello.wav?how=cut", 400, "broke off"),
        ("/old?to=file:///audio.wav", 400, "http://"),
        ("/large.wav?", 413, "--max-upload"),
        ("/large.wav?how=unstated", 413, "--max-upload"),
        ("/large.wav?how=gzip", 413, "--max-upload"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(door, site, path, status, cause):
    site.statuses["/gone"] = [404] * 2
    url = site.url.replace("//", "//me:hunter2@") + f"{path}&token=hunter2"
    message = error_of(door.http.post(TRANSCRIPTIONS, json={"url": url}), status)["message"]
    job = job_of(door, url=url)
    told = wait_until(lambda: cause in (text := door.http.get(job).text) and text)
    door.http.delete(job)
    assert cause in message
    for secret in ("hunter2", REFUSAL.decode(), "<html>"):
        assert secret not in message + told + door.log


def test_a_job_fetches_its_audio_and_calls_back(door, site):
    site.statuses["/hello.wav"], site.statuses["/hook"] = [503], [500]
    metadata = {"row": 7, "is_urgent": True, "note": "Grüße"}
    home = site.url.replace("//", "//me:pw@")
    job = job_of(
        door, url=f"{home}/hello.wav?key=1", callback_url=f"{home}/hook", metadata=metadata
    )
    found = awaited(door, job)
    assert (found["status"], found["file_name"], found["metadata"]) == (
        "done",
        "hello.wav",
        metadata,
    )
    assert delivered(door, job)["tries"] == 2
    first, call = site.seen("/hook")
    assert (first.body, first.headers["webhook-id"]) == (call.body, call.headers["webhook-id"])
    for each in (call, site.seen("/hello.wav")[-1]):
        assert base64.b64decode(each.headers["Authorization"].split()[1]) == b"me:pw"
    webhooks = openai.OpenAI(base_url=door.url, api_key="unused", webhook_secret=SECRET).webhooks
    webhooks.verify_signature(call.body, call.headers)
    with pytest.raises(openai.InvalidWebhookSignatureError):
        webhooks.verify_signature(call.body + b" ", call.headers)
    event = json.loads(call.body)
    assert (event["type"], event["data"]["metadata"]) == ("job.done", metadata)
    assert "welcome" in event["data"]["text"]


def test_a_job_that_fails_or_is_cancelled_calls_back_too(door, site):
    hook = f"{site.url}/ends"
    site.statuses["/hello.wav"] = [404]
    failed = job_of(door, url=f"{site.url}/hello.wav", callback_url=hook)
    delivered(door, failed)
    door.http.post(f"{failed}/retry")
    site.calls_to("/ends", 2)
    held = job_of(door, url=f"{site.url}/hello.wav?how=held", callback_url=hook)
    assert door.http.get(held, params={"wait": 0.1}).json()["ended_at"] is None
    door.http.delete(held)
    events = [json.loads(call.body) for call in site.calls_to("/ends", 3)]
    assert [event["type"] for event in events] == ["job.failed", "job.done", "job.cancelled"]
    assert len({event["id"] for event in events}) == 3


@pytest.mark.parametrize(
    "metadata", ["row 7", "[1]", '{"a": [1]}', '{"a": NaN}', '{"a": "\\ud800"}']
)
def test_metadata_that_could_not_be_repeated_is_refused(door, metadata):
    reply = door.post(HELLO, route="/v1/jobs", metadata=metadata)
    assert error_of(reply, 400)["param"] == "metadata"


def test_a_download_and_a_callback_survive_a_kill(tmp_path):
    flags = ("--allow-url", "127.0.0.0/8", "--job-quota", len(HELLO) * 3)
    with Site({"/a.wav": HELLO, "/b.wav": HELLO * 4}) as site:
        site.statuses["/hook"] = [500] * 20
        with serving(tmp_path, *flags) as server:
            ended = submit(server, HELLO, callback_url=f"{site.url}/hook", **{"metadata[a]": "b"})
            fetching = job_of(server, url=f"{site.url}/a.wav?how=held")
            wait_until(lambda: server.http.get(ended).json()["callback"]["error"])
        site.statuses.clear()
        site.released.set()
        with serving(tmp_path, *flags) as server:
            assert delivered(server, ended)["error"] is None
            assert json.loads(site.seen("/hook")[-1].body)["data"]["metadata"] == {"a": "b"}
            assert awaited(server, fetching)["status"] == "done"
            assert stored(tmp_path, "SELECT DISTINCT audio_url FROM jobs") == [("",)]
            large = awaited(server, job_of(server, url=f"{site.url}/b.wav"))
            assert "--job-quota" in large["error"]["message"]
            assert not list((tmp_path / "audio").iterdir())


def test_a_certificate_is_checked_against_the_urls_name(tmp_path):
    pem = tmp_path / "site.pem"
    line = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=DNS:localhost"
    command = [programs.needs_program("openssl"), *line.split(), "-keyout", pem, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem)
    with (
        Site({"/a.wav": HELLO}, tls=tls) as site,
        serving(tmp_path, "--allow-url", "127.0.0.1", env={"SSL_CERT_FILE": str(pem)}) as server,
    ):
        named, bare = (
            server.http.post(
                TRANSCRIPTIONS, json={"url": f"https://{host}:{site.server_port}/a.wav"}
            )
            for host in ("localhost", "127.0.0.1")
        )
        assert "welcome" in named.json()["text"]
        assert site.calls[0].headers["Host"] == f"localhost:{site.server_port}"
        assert "certificate" in error_of(bare, 400)["message"]


def test_the_command_takes_a_url(site, tmp_path):
    site.statuses["/gone.wav"] = [404]
    urls = (f"{site.url}/{name}.wav?token=hunter2" for name in ("hello", "gone"))
    done = programs.earful("transcribe", "-m", "tiny", *urls, "-o", tmp_path, env={"NO_PROXY": "*"})
    assert "welcome" in (tmp_path / "hello.txt").read_text()
    assert (done.returncode, "404" in done.stderr, "hunter2" in done.stderr) == (4, True, False)
