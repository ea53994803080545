"""Runs the checks beside this file in namespaces, with only loopback and their own mounts."""

import subprocess
from pathlib import Path

import pytest

from earful.models.store.locate import locate
from harness.cluster import isolated
from tests.programs import needs_program


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("checks", "count"), [("ray_cluster.py", 6), ("own_machine.py", 3)])
def test_in_isolation(checks, count):
    needs_program("unshare"), needs_program("ip")
    locate("tiny")
    path = Path(__file__).with_name(checks)
    command = isolated("-m", "pytest", "-x", "-n0", "-p", "no:cacheprovider", path)
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{count} passed" in done.stdout
