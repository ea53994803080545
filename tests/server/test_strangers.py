"""A server without keys keeps out whoever comes through a proxy or a web page."""

import contextlib
import os
import socket
import subprocess

import httpx
import psutil
import pytest

from earful.server.http.local_peer import is_own_process, is_own_user
from harness.server import wait_until
from tests.jobs.test_jobs import result, submit
from tests.programs import needs_program, skip_except_in_ci
from tests.server.helpers import HELLO, error_of

NOBODY = 65534
OWN_PAGE = {"x-earful-page": "1"}


@pytest.fixture(params=["1.0", "1.1"])
def nginx(request, server, tmp_path):
    """As it is installed: root starts it, and its workers have a user of their own."""
    if os.geteuid():
        skip_except_in_ci("only root can run nginx as another user")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(f"""
        daemon off; user nobody nogroup; pid nginx.pid; error_log stderr; events {{}}
        http {{
            access_log off; client_body_buffer_size 1m;
            {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            server {{
                listen 127.0.0.1:{port};
                location / {{ proxy_pass {server.url}; proxy_http_version {request.param}; }}
            }}
        }}""")
    command = [needs_program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command) as process, httpx.Client(base_url=url, timeout=120) as client:

        def is_up():
            with contextlib.suppress(httpx.TransportError):
                return client.get("/health").is_success

        try:
            wait_until(is_up)
            assert {each.uids().real for each in psutil.Process(process.pid).children()} == {NOBODY}
            yield client
        finally:
            process.terminate()


def test_a_stranger_behind_a_stock_nginx_cannot_list_jobs_or_load(server, nginx):
    job = submit(server, HELLO)
    error_of(nginx.get("/v1/jobs"), 403)
    replies = [nginx.post("/load", data={"model": path}) for path in ("tiny", "/etc", "/nowhere")]
    assert {(reply.status_code, reply.text) for reply in replies} == {(403, replies[0].text)}
    assert job.split("/")[-1] in server.http.get("/v1/jobs").text
    assert "missing" in server.http.post("/load").json()["error"]
    # The server's own page works through the proxy, although that rewrites Host.
    page = OWN_PAGE | {"origin": "https://speech.example"}
    made = nginx.post("/v1/jobs", files={"file": HELLO}, headers=page).json()
    for each in (job, f"/v1/jobs/{made['id']}"):
        assert "welcome" in result(server, each).text
        assert nginx.delete(each, headers=page).json()["deleted"]


@pytest.mark.parametrize("is_own", [is_own_user, is_own_process])
def test_the_system_tells_who_holds_a_connection(is_own):
    if os.geteuid():
        skip_except_in_ci("only root can run a client as another user")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        for user in (0, NOBODY):
            command = [needs_program("curl"), "-s", "--noproxy", "*", f"127.0.0.1:{port}"]
            with subprocess.Popen(command, user=user) as client:
                accepted, (_, peer_port) = listener.accept()
                with accepted:
                    accepted.recv(1000)
                    assert is_own(peer_port, port) == (user == 0)
                    client.kill()
                    client.wait()
                    assert not is_own(peer_port, port)  # a caller that has hung up is nobody


@pytest.mark.parametrize(
    ("origin", "headers", "status"),
    [
        ("https://visited.example", {}, 403),
        ("http://localhost:3000", {}, 403),
        ("null", {}, 403),
        ("http://rebound.example:8080", OWN_PAGE | {"host": "rebound.example:8080"}, 403),
        ("http://192.0.2.7:8080", {"host": "192.0.2.7:8080"}, 400),
        ("http://[::1]:8080", {"host": "[::1]:8080"}, 400),
        ("http://nas.local", OWN_PAGE, 400),
        ("https://speech.example", {"host": "speech.example"}, 400),
    ],
    ids=str,
)
def test_only_the_servers_own_page_may_make_jobs(server, origin, headers, status):
    """A 400 is for the missing audio, so that request was let in."""
    headers = headers | {"origin": origin}
    error_of(server.http.post("/v1/jobs", headers=headers), status)
    error_of(server.http.post("/v1/audio/transcriptions", headers=headers), 400)


@pytest.mark.parametrize("asked", ["content-type,x-earful-page", "*"])
def test_no_other_origin_is_allowed_the_pages_header(server, asked):
    headers = {"origin": "https://visited.example", "access-control-request-headers": asked}
    allowed = server.http.options("/v1/jobs", headers=headers).headers
    assert allowed["access-control-allow-headers"] == "Content-Type, Authorization"
