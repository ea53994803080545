"""`earful transcribe --beside`."""

import os
import re
import shutil

import pysubs2

from harness import spoken
from harness.audio import silence, wav
from tests import programs

CUE = "1\n00:00:00,000 --> 00:00:01,000\nBy hand\n"


def test_a_library_gets_what_it_lacks_and_loses_nothing(tmp_path, ffmpeg):
    (tmp_path / "cue.srt").write_text(CUE)
    (tmp_path / "yes.flac").write_bytes(spoken.PATHS["yes"].read_bytes())
    muxing = "-i yes.flac -i cue.srt -c copy -metadata:s:s language=eng"
    hello = spoken.PATHS["hello"].read_bytes()
    files = {
        "New (1999)/New.v2.wav": hello, "New (1999)/New.v2.mp4": hello,
        "New (1999)/New.v2.de.srt": CUE.encode(), "Done.wav": hello, "Done.eng.ass": CUE.encode(),
        "Within.mkv": ffmpeg(f"{muxing} -metadata:s:a language=eng a.mkv"),
        "Forced.mkv": ffmpeg(f"{muxing} -disposition:s forced b.mkv"),
        "Broken.mkv": b"no film", "theme.wav": wav(silence(1)),
    }  # fmt: skip
    films = tmp_path / "Films"
    for name, content in files.items():
        (films / name).parent.mkdir(parents=True, exist_ok=True)
        (films / name).write_bytes(content)

    def run(*words):
        return programs.earful("transcribe", "-m", "tiny", "--beside", *words)

    def found():
        return {str(p.relative_to(films)): p.read_bytes() for p in films.rglob("*") if p.is_file()}

    first = run(films)
    assert first.stdout.splitlines()[-1] == "2 transcribed, 3 skipped, 1 without speech, 1 failed"
    assert (first.returncode, "Broken.mkv" in first.stderr) == (4, True)
    assert found().items() >= files.items()
    assert found().keys() - files.keys() == {"New (1999)/New.v2.en.srt", "Forced.en.srt"}
    assert "welcome" in pysubs2.load(films / "New (1999)/New.v2.en.srt")[0].text

    (films / "Forced.en.srt").write_text(CUE)
    (films / "New (1999)/New.v2.en.srt").unlink()  # as if the run had stopped before this film
    os.utime(films / "Forced.en.srt", (0, 0))
    second = run(films, "--language", "eng")
    assert "1 transcribed, 4 skipped" in second.stdout
    assert "Forced.en.srt', which was kept" in second.stderr
    assert (films / "Forced.en.srt").read_text() == CUE
    (tmp_path / "names.txt").write_text("yes=Aye")
    run(films / "Forced.mkv", "--overwrite", "--replacements-file", tmp_path / "names.txt")
    assert pysubs2.load(films / "Forced.en.srt")[0].text.startswith("Aye")


def test_subtitles_are_known_by_their_names(tmp_path):
    english = ["a.EN.srt", "b.eng.sdh.ass", "c.default.English.vtt", "d.en-GB.hi.srt"]
    others = ["e.en.forced.srt", "f.srt", "g.2.en.srt", "h.en.txt", "is.en.srt"]
    for name in english + others:
        (tmp_path / name).touch()
        shutil.copy2(spoken.PATHS["yes"], tmp_path / f"{name[0]}.flac")
    done = programs.earful("transcribe", "-m", "tiny", "--beside", "-l", "en", tmp_path)
    assert sorted(re.findall(r"wrote .*(\w)\.en\.srt", done.stdout)) == list("efghi")
