"""Nothing that exists is replaced unasked, and no half-copied file gets a transcript."""

import os
import shutil
import subprocess

from harness import spoken
from harness.audio import wav
from harness.server import wait_until
from tests.programs import EARFUL, earful

TRANSCRIBE = ("transcribe", "--model", "tiny")


def test_a_corrected_transcript_is_replaced_only_by_overwrite(tmp_path):
    command, text = (*TRANSCRIBE, spoken.PATHS["garden"], "-o", tmp_path), tmp_path / "garden.txt"
    text.write_text("corrected")
    for flags in ([], ["--no-overwrite"]):
        done = earful(*command, *flags)
        assert (done.returncode, "--overwrite" in done.stderr) == (4, True)
    os.utime(text, (0, 0))
    done = earful(*command, "-f", "txt,srt", "--skip-existing")
    assert (done.returncode, "it is newer than" in done.stderr) == (0, True)
    assert text.read_text() == "corrected"
    assert "garden" in (tmp_path / "garden.srt").read_text()
    assert earful(*command, "--overwrite").returncode == 0
    assert "garden" in text.read_text()


def test_an_output_that_appears_during_the_work_is_kept(tmp_path):
    output = tmp_path / "new" / "talk.txt"
    command = [*EARFUL, *TRANSCRIBE, "-", "-o", output]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        wait_until(output.parent.exists)
        output.write_text("by hand")
        process.communicate(wav(spoken.samples("yes")))
    assert (process.returncode, output.read_text()) == (4, "by hand")


def test_a_name_with_an_extension_is_the_file(tmp_path):
    assert earful(*TRANSCRIBE, spoken.PATHS["garden"], "-o", tmp_path / "talk.VTT").returncode == 0
    assert [path.read_text()[:6] for path in tmp_path.iterdir()] == ["WEBVTT"]


def test_files_that_are_being_copied_are_left_for_the_next_run(tmp_path, ffmpeg):
    source, out = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    whole = wav(spoken.in_a_row(["garden", "river"]))
    (tmp_path / "whole.wav").write_bytes(whole)
    stream = ffmpeg("-i whole.wav -f adts -")  # which states no length
    shutil.copy2(spoken.PATHS["yes"], source)
    (source / "stalled.wav").write_bytes(whole[: len(whole) // 3])
    command = (*TRANSCRIBE, source, "-o", out, "--skip-existing")
    with open(source / "growing.aac", "wb", buffering=0) as growing:
        growing.write(stream[: len(stream) // 3])
        with subprocess.Popen([*EARFUL, *command], stderr=subprocess.PIPE, text=True) as process:

            def copy_a_byte():
                growing.write(stream[growing.tell() :][:1])
                return process.poll() is not None

            wait_until(copy_a_byte)
            assert process.stderr.read().count("left for the next run") == 2
        growing.write(stream[growing.tell() :])
    assert (process.returncode, os.listdir(out)) == (4, ["yes.txt"])
    (source / "stalled.wav").write_bytes(whole)
    assert earful(*command).returncode == 0
    for name in ("growing.txt", "stalled.txt"):
        assert spoken.landmarks_in((out / name).read_text()) == ["garden", "river"]


def test_quantize_keeps_a_file_that_exists(tmp_path):
    target = tmp_path / "model.bin"
    target.write_text("mine")
    done = earful("quantize", "tiny", target)
    assert (done.returncode, "--overwrite" in done.stderr, target.read_text()) == (1, True, "mine")
