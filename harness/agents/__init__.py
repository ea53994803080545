"""Runs the programs of this folder, which are voice agents' clients, in their own environment."""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness.audio import RATE, pcm16

PYTHON = Path(sys.prefix, "agents", "bin", "python")
_WITHOUT_TELEMETRY = {"OTEL_SDK_DISABLED": "true", "DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1"}
_WITHOUT_TELEMETRY["MISTRAL_SDK_TELEMETRY"] = "false"


def call(program, server, samples, until, rate=RATE, repeats=False, **settings):
    """The client's final texts. It speaks at the natural pace, and then waits for `until`.

    If it `repeats`, it waits by saying the same again.
    """
    speaking = {"until": until, "rate": rate, "repeats": repeats}
    given = json.dumps({"port": server.port, "settings": settings} | speaking)
    env = {name: os.environ[name] for name in ("PATH", "HOME")} | _WITHOUT_TELEMETRY
    command = [PYTHON, Path(__file__).with_name(f"{program}.py"), given]
    done = subprocess.run(command, input=pcm16(samples), capture_output=True, env=env, timeout=240)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout.splitlines()[-1])
