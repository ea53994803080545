import pytest

from harness.audio import silence, wav
from harness.server import Server
from harness.site import Site
from tests.server.helpers import HELLO

KEY = "door-key"
SECRET = "whsec_bWFybWFsYWRlIGFuZCB0b2FzdA=="


@pytest.fixture(scope="session")
def site():
    with Site(
        {"/hello.wav": HELLO, "/large.wav": wav(silence(100)), "/page": b"<html>"}
    ) as running:
        yield running


@pytest.fixture(scope="session")
def door():
    """A server with a key, which may call 127.0.0.1."""
    flags = ("--api-key", KEY, "--allow-url", "127.0.0.1", "--webhook-secret", SECRET)
    client = {"headers": {"authorization": f"Token {KEY}"}}
    with Server("--model", "tiny", "--max-upload", "2MiB", *flags, client=client) as running:
        yield running
