"""The server that the page's tests share, and what they give it."""

import contextlib
import signal

import pysubs2

from harness import spoken
from harness.audio import silence, wav
from harness.server import Server
from tests.server.helpers import Switches

KEY = "s3cret/(key)="
MARKUP = "<img src=x onerror=alert(1)> it's; a,b"
# With the server's prompt, this switch makes every window fail.
FAILING = "fail prompted windows"


class Site:
    """A server that can be stopped, and started again at the same address with the same jobs."""

    def __init__(self, folder):
        self.switches, self._data_dir, self._port = Switches(folder), folder / "data", 0
        self.start()

    def start(self, *flags):
        self.server = Server(
            "--model", "tiny", "--api-key", KEY, "--request-path", "/speech", "--port", self._port,
            "--data-dir", self._data_dir, "--job-tries", 1, "--max-upload", "5MB",
            "--language", "en", "--keywords", "Earful", "--prompt", "Good morning.", *flags,
            env=self.switches.env, client={"headers": {"authorization": f"Bearer {KEY}"}},
        )  # fmt: skip
        self.url, self._port = self.server.url, self.server.port

    def restart(self, *flags):
        self.server.close()
        self.start(*flags)

    @contextlib.contextmanager
    def frozen(self):
        self.server.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.server.process.send_signal(signal.SIGCONT)

    def jobs(self):
        """Newest first."""
        return self.server.http.get("/v1/jobs").json()["data"]


def large(names):
    """Large enough to become a job, and yet with little to transcribe."""
    speech = spoken.in_a_row(names, 5.5)
    return wav(speech, silence(max(0, 64 - len(speech) / 16_000)))


def cues_of(subtitles):
    return pysubs2.SSAFile.from_string(subtitles)


def words_of(cues):
    return " ".join(cue.plaintext for cue in cues).split()
