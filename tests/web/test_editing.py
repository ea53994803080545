"""Runs the tests of the page's editing model, which are in JavaScript."""

import subprocess
from pathlib import Path

import playwright

NODE = Path(playwright.__file__).parent / "driver" / "node"  # Debian's is older than the page needs


def test_the_editing_model():
    tests = Path(__file__).with_name("editing.test.mjs")
    done = subprocess.run([NODE, tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
