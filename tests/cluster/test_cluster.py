import subprocess
from pathlib import Path

import pytest

from earful.models.locate import locate
from harness.cluster import isolated
from tests.programs import needs_program


@pytest.mark.timeout(600)
def test_on_a_real_ray_cluster():
    needs_program("unshare"), needs_program("ip")
    locate("tiny")
    checks = Path(__file__).with_name("inside_namespace.py")
    command = isolated("-m", "pytest", "-x", "-n0", "-p", "no:cacheprovider", checks)
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "4 passed" in done.stdout
