import os
import shutil
import subprocess
import sys

import pytest

EARFUL = [sys.executable, "-m", "earful"]


def needs_program(name):
    """CI installs every program, so there a missing one is a failure."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def earful(*words, env=None, **options):
    options = {"capture_output": True, "text": True, "timeout": 200} | options
    return subprocess.run([*EARFUL, *map(str, words)], env=os.environ | (env or {}), **options)
