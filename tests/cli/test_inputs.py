"""Which files a command line names, and where their results go."""

import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful import OptionError
from earful.cli.inputs import plan_inputs

FOLDERS = st.sampled_from(["", "x/", "X/", "y/", "y/x/"])
STEMS = st.sampled_from(["a", "A", "a.wav", "a.verbose", "caf\u00e9", "cafe\u0301"])
EXTENSIONS = st.sampled_from(["", ".wav", ".WAV", ".mp3"])


def test_no_two_inputs_share_an_output():
    names = ["x/a.wav", "y/a.wav", "z/x/a.wav", "x/A.WAV", "a.verbose.mp3", "a.wav.mp3", "b.wav"]
    planned = plan_inputs([*names, "./b.wav"], "out", ["json", "verbose_json"])
    outputs = [str(path).lower() for each in planned for path in each.outputs.values()]
    assert len(set(outputs)) == len(outputs) == 14
    assert all(Path(path).parts[0] == "out" and ".." not in path for path in outputs)
    assert "out/b.json" in outputs


@given(st.lists(st.tuples(FOLDERS, STEMS, EXTENSIONS).map("".join), min_size=2, unique=True))
def test_outputs_differ_even_on_a_disk_that_ignores_case_and_the_form_of_accents(names):
    planned = plan_inputs(names, "out", ["json", "verbose_json"])
    outputs = [str(path) for each in planned for path in each.outputs.values()]
    assert len({unicodedata.normalize("NFD", path).lower() for path in outputs}) == 2 * len(names)


def test_a_folder_gives_its_recordings_but_no_hidden_file_or_document(tmp_path):
    recordings = ["a.WAV", "day 2/no extension", "z.unheard-of"]
    for name in [*recordings, "._a.WAV", ".git/index", "Notes.TXT", "day 2/cover.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = [each.source for each in plan_inputs([str(tmp_path)], None, ["text"])]
    assert found == [str(tmp_path / name) for name in recordings]


def test_a_folder_with_no_recording_is_refused(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(OptionError, match="holds no recordings"):
        plan_inputs([str(tmp_path)], None, ["text"])


@pytest.mark.parametrize("output_dir", ["in", "./in/", "in/../in", "link"])
def test_an_output_never_overwrites_an_input(tmp_path, monkeypatch, output_dir):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("link").symlink_to("in")
    with pytest.raises(OptionError, match="would overwrite an input"):
        plan_inputs(["in/talk.json"], output_dir, ["json"])


def test_linked_folders_are_searched_once(tmp_path):
    for name in ("in", "other disk"):
        (tmp_path / name).mkdir()
    (tmp_path / "other disk/a.wav").touch()
    (tmp_path / "in/more").symlink_to(tmp_path / "other disk")
    (tmp_path / "other disk/back").symlink_to(tmp_path / "in")
    [found] = plan_inputs([str(tmp_path / "in")], None, ["text"])
    assert found.source == str(tmp_path / "in/more/a.wav")
