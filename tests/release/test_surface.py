"""A program that follows a release's manual must keep working. See docs/development.md."""

from pathlib import Path

import pytest

from tests.release.surface import surface

RELEASES = sorted((Path(__file__).parent / "pinned").iterdir())


@pytest.fixture(scope="module")
def current(server):
    return surface(server)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_nothing_that_was_released_is_gone(current, release):
    released = release.read_text().splitlines()
    assert {"flag", "variable", "export", "route", "reply", "event"} == {
        line.split()[0] for line in released
    }
    assert [line for line in released if line not in current] == []
