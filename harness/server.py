"""Runs `earful serve` as a real process on loopback."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

TRANSCRIPTIONS = "/v1/audio/transcriptions"


def wait_until(condition, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"not true after {timeout_s} s")
        time.sleep(0.02)
    return result


def peak_memory_mib(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


class Server:
    def __init__(self, *flags, wait=True, env=None, client=None, **popen):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        began = time.monotonic()
        command = [sys.executable, "-m", "earful", "serve", "--port", "0", *map(str, flags)]
        env = os.environ | {"XDG_DATA_HOME": self._folder.name} | (env or {})
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, text=True, env=env, **popen
            )
        announced = self.process.stdout.readline()
        if not announced:
            raise RuntimeError(f"the server did not start: {self.log}")
        address = urlsplit(announced.split()[-1])
        self.port = address.port
        self.url = f"{address.scheme}://127.0.0.1:{self.port}{address.path}"
        self._client = {"timeout": 1800, "limits": httpx.Limits(max_connections=None)} | (
            client or {}
        )
        self.http = httpx.Client(base_url=self.url, **self._client)
        self._model_count = sum(flag in ("-m", "--model") for flag in flags)
        try:
            if wait:
                wait_until(self._is_ready, 900)
        except BaseException:
            self.close()
            raise
        self.start_up_s = time.monotonic() - began

    def _is_ready(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the server exited: {self.log}")
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/health").status_code == 200 and self._serves_every_model()

    def _serves_every_model(self):
        """The server is healthy as soon as its first model is ready."""
        count = self._model_count
        return count < 2 or len(self.http.get("/v1/models").json()["data"]) >= count

    @property
    def log(self):
        return self._log.read_text()

    @property
    def usage(self):
        return psutil.Process(self.process.pid)

    def cpu_s(self):
        return sum(self.usage.cpu_times()[:2])

    def post(self, audio, route=TRANSCRIPTIONS, **fields):
        content = audio.read_bytes() if isinstance(audio, Path) else audio
        return self.http.post(route, files={"file": ("audio", content)}, data=fields)

    def transcribe(self, audio, **fields):
        reply = self.post(audio, **fields)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"earful_{name}" and labels.items() <= sample.labels.items()
        )

    def close_connections(self):
        self.http.close()
        self.http = httpx.Client(base_url=self.url, **self._client)

    def close(self):
        self.http.close()
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self._folder.cleanup()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
