"""A script gets its times."""

import httpx
import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful import OptionError, Segment, Transcript, Word
from earful.text.scripts.timing import aligned
from harness import spoken
from harness.audio import wav
from harness.server import TRANSCRIPTIONS
from tests.jobs.test_jobs import result, submit
from tests.programs import earful

FIRST, SECOND = "The boat left at dawn.", "The harbour was quiet and nobody waved goodbye."
THIRD = "The crew slept until noon."


def heard(text):
    """Word n lasts from n to n + 0.5 s."""
    words = tuple(Word(f" {word}", n, n + 0.5, 1.0) for n, word in enumerate(text.split()))
    return Transcript((Segment(f" {text}", 0, len(words), words=words),), len(words), "en")


@pytest.mark.parametrize(
    "script",
    [
        "\ufeffZoë: Warning: the boat\r\nleft at dawn."
        "\r\n\r\n\r\nDr. Bo:\tIt cost $25 — too much.\r\n",
        "Zoë:\nWarning: the boat left at dawn.\n\nDr. Bo:\nIt cost $25 — too much.",
        "**[0:00] Zoë:** Warning: the boat left at dawn.\n\n**Dr. Bo**: It cost $25 — too much.",
        "   ZOË\nWarning: the boat left at dawn.\n\n   DR. BO\nIt cost $25 — too much.",
    ],
)
def test_names_become_speakers_and_the_spelling_is_the_scripts(script):
    timed = aligned(
        heard("warning the boat left at don it cost twenty five dollars too much"), script
    )
    assert [(s.speaker.title(), s.text, s.start, s.end) for s in timed.segments] == [
        ("Zoë", " Warning: the boat left at dawn.", 0, 5.5),
        ("Dr. Bo", " It cost $25 — too much.", 6, 12.5),
    ]
    assert (timed.words[8].start, timed.words[8].end, timed.warnings) == (8, 10.5, ())


def test_both_kinds_of_difference_are_reported():
    lacking = aligned(heard(f"{FIRST} {SECOND} {THIRD}"), f"{FIRST} {THIRD}")
    assert [(s.start, s.end) for s in lacking.segments] == [(0, 4.5), (13, 17.5)]
    assert lacking.warnings == ("the script lacks the speech at: 0:05.0 to 0:12.5",)
    longer = aligned(heard(f"{FIRST} {THIRD}"), f"{FIRST}\n\n{SECOND}\n{THIRD}")
    assert [(each.line, each.text) for each in longer.unspoken] == [(3, SECOND)]
    assert (longer.segments[2].start, longer.skipped) == (5, ())
    with pytest.raises(OptionError, match="not of this recording"):
        aligned(heard(SECOND), "script.txt")


@given(*[st.lists(st.sampled_from(["a", "Big", "cat.", "42", "-", "\n", "你好", "elephants"]))] * 2)
def test_the_words_are_the_scripts_and_time_runs_forward(before, after):
    script = " ".join([*before, FIRST * 9, *after]).replace(".T", ". T")
    timed = aligned(heard(" ".join([*after, *[FIRST] * 9, *before])), script)
    assert "".join(timed.text.split()) == "".join(script.split())
    times = [time for word in timed.words for time in (word.start, word.end)]
    assert times == sorted(times) and times[-1] <= timed.duration


def test_a_script_becomes_subtitles_on_every_door(tiny, server, tmp_path):
    audio, script = tmp_path / "talk.wav", tmp_path / "script.txt"
    audio.write_bytes(wav(spoken.in_a_row(["garden", "train"])))
    lines = [spoken.TEXTS["garden"].upper(), spoken.TEXTS["train"]]
    script.write_text(f"Zoë: {lines[0]}\n\nBo: {lines[1]}\n" + " " * 70_000, encoding="utf-16")
    timed = tiny.transcribe(audio, align=script)
    assert timed.text == " ".join(lines) and not timed.warnings
    second = next(segment for segment in timed.segments if segment.speaker == "Bo")
    assert second.start == pytest.approx(len(spoken.samples("garden")) / 16000 + 0.5, abs=0.6)
    printed = earful("transcribe", audio, "-m", "tiny", "--align", script, "-f", "srt").stdout
    assert pysubs2.SSAFile.from_string(printed)[0].text.startswith("[Zoë] ")
    files = {"file": audio.read_bytes(), "align": script.read_bytes()}
    url, fields = server.url + TRANSCRIPTIONS, {"response_format": "srt"}
    assert (
        httpx.post(url, files=files, data=fields, timeout=60).text == printed == timed.render("srt")
    )
    job = submit(server, audio.read_bytes(), align=" ".join(lines))
    assert result(server, job).json()["text"] == timed.text
