import os
import shutil
import subprocess
import sys

import pytest

EARFUL = [sys.executable, "-m", "earful"]


def skip_except_in_ci(reason):
    """For a test that lacks a program or data. CI must have them all, so there the test fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def needs_program(name):
    path = shutil.which(name)
    if path is None:
        skip_except_in_ci(f"{name} is not installed")
    return path


def earful(*words, env=None, **options):
    options = {"capture_output": True, "text": True, "timeout": 200} | options
    return subprocess.run([*EARFUL, *map(str, words)], env=os.environ | (env or {}), **options)
