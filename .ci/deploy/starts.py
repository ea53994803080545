"""Starts the installed server as each deployment would, as the image's user, with whisper-tiny."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml
from dockerfile import stages, variables_in

BASE = stages()["base"]
USER = int(dict(stages()["cpu"])["USER"])
ENTRYPOINT, CMD = (json.loads(dict(BASE)[verb]) for verb in ("ENTRYPOINT", "CMD"))
HEALTHCHECK = json.loads(dict(BASE)["HEALTHCHECK"].partition("CMD")[2])
IMAGE_VARIABLES = variables_in(" ".join(rest for verb, rest in BASE if verb == "ENV"))


def as_user(variables):
    own = {name: value for name, value in os.environ.items() if not name.startswith("EARFUL_")}
    env = own | {"HOME": "/home/earful", "EARFUL_MODEL": "tiny"} | variables
    env |= {"PYTHONPYCACHEPREFIX": "/home/earful/compiled", "PYTHONDONTWRITEBYTECODE": ""}
    return {"user": USER, "group": USER, "extra_groups": [], "cwd": "/", "env": env}


def check_start(name, command, variables, *logged):
    command = ["tiny" if word == "auto" else word for word in command]
    with tempfile.TemporaryFile("w+") as file:
        server = subprocess.Popen(command, stdout=file, stderr=file, **as_user(variables))
        is_healthy, deadline_s = False, time.monotonic() + 90
        while not is_healthy and server.poll() is None and time.monotonic() < deadline_s:
            time.sleep(0.5)
            is_healthy = subprocess.run(HEALTHCHECK, capture_output=True).returncode == 0
        server.terminate()
        code = server.wait(20)
        file.seek(0)
        log = file.read()
    assert is_healthy and code == 0, f"{name}:\n{log}"
    assert all(text in log for text in ("kernels", *logged)), f"{name}:\n{log}"
    print(f"{name} starts, is healthy and stops", flush=True)


def check_starts():
    service = yaml.safe_load(subprocess.check_output(["docker-compose", "config"]))["services"]
    given = {name: value for name, value in service["earful"]["environment"].items() if value}
    check_start("compose.yaml", ENTRYPOINT + CMD, IMAGE_VARIABLES | given, "port 10300")

    stateful = next(yaml.safe_load_all(Path("deploy/kubernetes.yaml").read_text()))
    (container,) = stateful["spec"]["template"]["spec"]["containers"]
    injected = {"EARFUL_API_KEY": "secret", "EARFUL_PORT": "tcp://earful:8080"}
    check_start("kubernetes.yaml", ENTRYPOINT + container["args"], IMAGE_VARIABLES | injected)

    Path("/var/cache/earful").symlink_to("/data")  # which has the model
    subprocess.run(["install", "-d", "-o", str(USER), "/var/lib/earful"], check=True)
    unit = Path("deploy/earful.service").read_text()
    unit = unit.replace("%C", "/var/cache").replace("%S", "/var/lib")
    settings = [line.partition("=") for line in unit.splitlines()]
    variables = variables_in(" ".join(value for key, _, value in settings if key == "Environment"))
    (command,) = (shlex.split(value) for key, _, value in settings if key == "ExecStart")
    check_start("earful.service", command, variables)


if __name__ == "__main__" and sys.argv[1:] == ["--isolated"]:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    check_starts()
elif __name__ == "__main__":
    clip = Path("tests/clips/hello.wav").absolute()
    text = subprocess.check_output([*ENTRYPOINT, "transcribe", clip], **as_user(IMAGE_VARIABLES))
    assert b"welcome" in text, text
    # The model is downloaded now. The servers' ports are fixed, so they get a network of their own.
    subprocess.run(["unshare", "--net", sys.executable, __file__, "--isolated"], check=True)
