import contextlib
import functools
import json
import os
from pathlib import Path

from harness import spoken
from harness.audio import wav

HELLO = spoken.PATHS["hello"].read_bytes()
THREE = ["garden", "river", "doctor"]
_PATHS = (str(Path(__file__).parents[1] / "faults"), os.environ.get("PYTHONPATH"))
FAULTS = {"PYTHONPATH": os.pathsep.join(filter(None, _PATHS))}


class Switches:
    """Turns on the faults of tests/faults, in a server that was started with `env`."""

    def __init__(self, folder):
        self._folder = folder
        self.env = FAULTS | {"SWITCHES": str(folder)}

    @contextlib.contextmanager
    def on(self, name):
        (self._folder / name).touch()
        try:
            yield
        finally:
            (self._folder / name).unlink()


@functools.cache
def three_windows():
    return wav(spoken.in_a_row(THREE, 3))


@functools.cache
def long_recording():
    """About 40 minutes of speech, which keep tiny busy for over 10 s on two fast cores."""
    return wav(*[spoken.in_a_row(spoken.SENTENCES)] * 120)


def error_of(reply, status):
    assert reply.status_code == status, reply.text
    error = reply.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return error


def raw_error_of(connection, status):
    reply = connection.getresponse()
    assert reply.status == status
    return json.load(reply)["error"]["message"]


def events_of(text):
    frames = [line[6:] for line in text.splitlines() if line.startswith("data: ")]
    return [json.loads(frame) for frame in frames if frame != "[DONE]"]
