"""The project's own checks must be able to fail."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import corpus
from tests import programs

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)]
)
def test_a_missing_program_fails_in_ci_and_skips_elsewhere(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        programs.needs_program("no-such-program")
    assert raised.type is outcome


def test_a_missing_corpus_fails_in_ci(tmp_path):
    test = "tests/pipeline/test_real_speech.py::test_words_are_whole_characters[ja]"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-n0", "-p", "no:cacheprovider", test],
        cwd=ROOT,
        env=os.environ | {"CI": "true", "EARFUL_CORPUS": str(tmp_path / "absent")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "Failed: EARFUL_CORPUS names no folder" in done.stdout


@pytest.mark.parametrize(
    ("is_met", "code", "complaint"), [(True, 0, ""), (False, 1, "MISSED: it is fast\n")]
)
def test_a_benchmark_that_misses_a_target_finishes_and_fails(is_met, code, complaint):
    script = f"""if True:
        import argparse
        from benchmarks.common.measure import expect, run_parts
        parts = dict(first=lambda _: expect({is_met}, "it is fast"), last=lambda _: print("ran"))
        run_parts(argparse.ArgumentParser(), parts)
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (code, "ran\n", complaint)


def test_scoring_finds_a_lost_sentence():
    texts = ["The children played outside.", "Our train leaves early.", "Please send a letter."]
    clips = [corpus.Clip(Path(), 1.0, "en", text.upper()) for text in texts]
    assert corpus.missing_sentences(clips, " ".join(texts)) == []
    assert corpus.missing_sentences(clips, f"{texts[0]} {texts[2]}") == ["our train leaves early"]
    assert corpus.clips_error_rate(clips, [texts[0], "", texts[2]]) == pytest.approx(100 / 3)
