import os
import subprocess

import pytest

import earful
from earful.models.store.cache import built_once
from harness import spoken
from tests.programs import EARFUL


@pytest.fixture
def convert(tmp_path):
    source = tmp_path / "model"
    source.write_text("weights")

    def build(folder):
        run.builds += 1
        (folder / "graph").write_text(source.read_text().upper())

    def run(version=1, build=build):
        return built_once(tmp_path / "cache", "test", version, [source], build)

    run.builds, run.source = 0, source
    return run


def test_built_once(convert):
    assert convert() == convert()
    assert convert.builds == 1


@pytest.mark.parametrize("name", ["graph", "manifest.json"])
@pytest.mark.parametrize("content", ["WEIGHTZ", "", "[]", None])
def test_damage_is_repaired(convert, name, content):
    path = convert() / name
    path.unlink() if content is None else path.write_text(content)
    assert (convert() / "graph").read_text() == "WEIGHTS"
    assert convert.builds == 2


def test_a_changed_source_or_recipe_is_rebuilt(convert):
    convert()
    convert.source.write_text("other weights")
    assert (convert() / "graph").read_text() == "OTHER WEIGHTS"
    convert(version=2)
    assert convert.builds == 3


def test_a_source_edited_to_the_same_size_is_rebuilt(convert):
    convert()
    convert.source.write_text("changed")
    os.utime(convert.source, (0, 0))
    assert (convert() / "graph").read_text() == "CHANGED"


def test_what_a_killed_build_left_is_removed_by_the_next(convert, tmp_path):
    leftover = tmp_path / "cache" / ".test-0123.abcd.partial"
    leftover.mkdir(parents=True)
    convert()
    assert not leftover.exists()


def test_a_failed_build_leaves_nothing(convert, tmp_path):
    def fail(folder):
        (folder / "graph").write_text("half")
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        convert(build=fail)
    assert [path for path in (tmp_path / "cache").iterdir() if path.suffix != ".lock"] == []


def test_two_processes_start_together_with_no_hub_and_no_torch(tiny, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    env = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": str(tmp_path)}
    command = [
        *EARFUL,
        "transcribe",
        "-m",
        "tiny",
        "--cache-dir",
        tmp_path / "cache",
        "--log-level",
        "info",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    processes = [
        subprocess.Popen([*command, spoken.PATHS["hello"]], env=env, **pipes) for _ in "ab"
    ]
    outputs = [process.communicate()[0] for process in processes]
    assert all("welcome to the meeting" in output for output in outputs)
    assert sum("preparing the model" in output for output in outputs) == 1


def test_unknown_names_are_explained():
    with pytest.raises(earful.ModelError, match=r"'huge'.*no such file.*tiny, base"):
        earful.Transcriber("huge")
