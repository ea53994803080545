"""Runs the named stages of the Dockerfile, all on the one overlay that check-deploy has set up."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

_SETTINGS = ("VOLUME", "EXPOSE", "HEALTHCHECK", "ENTRYPOINT", "CMD", "USER")


def stages():
    """Each stage's instructions, as pairs of a verb and the rest."""
    found = {}
    for line in Path("Dockerfile").read_text().replace("\\\n", "").splitlines():
        verb, _, rest = line.partition(" ")
        if verb == "FROM":
            steps = found[rest.split()[-1]] = []
        elif re.fullmatch("[A-Z]+", verb):
            steps.append((verb, rest))
    return found


def variables_in(text):
    return dict(word.split("=", 1) for word in shlex.split(text))


def copy(*sources, target):
    sent = {line[1:] for line in Path(".dockerignore").read_text().split() if line[0] == "!"}
    for source in sources:
        assert source in sent, f".dockerignore keeps {source} out"
        if Path(source).is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns("lib", "__pycache__"))
        else:
            Path(target).mkdir(exist_ok=True)
            shutil.copy(source, target)


def build(names):
    environment = dict(os.environ)
    for name in names:
        # CUDA's libraries are gigabytes, so pip only resolves them.
        dry_run = {"PIP_DRY_RUN": "1"} if name == "cuda" else {}
        for verb, rest in stages()[name]:
            if verb == "RUN":
                print(f"{name}: {rest}", flush=True)
                run = {"cwd": "/", "env": environment | dry_run, "stdout": subprocess.DEVNULL}
                subprocess.run(rest, shell=True, check=True, **run)
            elif verb in ("ARG", "ENV"):
                environment |= variables_in(rest)
            elif verb == "COPY" and rest.startswith("--from="):
                assert Path(rest.split()[1]).exists(), f"no stage has made the source of {rest}"
            elif verb == "COPY":
                copy(*rest.split()[:-1], target=rest.split()[-1])
            else:
                assert verb in _SETTINGS, f"this check cannot run {verb}"


if __name__ == "__main__":
    build(sys.argv[1:])
