import asyncio
import re
import subprocess
import sys
import threading

import numpy as np
import pytest

import earful
from earful.audio.decode import Recording
from earful.audio.files.opening import open_audio
from earful.python.arguments import as_raw_audio
from harness import spoken
from harness.audio import read_samples, wav

PROGRAM = """
import pathlib, earful
transcriber = earful.Transcriber("tiny", threads=1)
text: str = transcriber.transcribe("a.wav", keywords=["a"], replacements={"a": "b"}).text
transcriber.stream(b"", earful.Options(languages=["de"]), progress=print, sample_rate=8e3)
transcriber.transcribe(audio="a.wav", known_speaker_references=[pathlib.Path()])
earful.Transcriber(thread=1)  # wrong
earful.Transcriber(gpu="fast")  # wrong
transcriber.transcribe("a.wav", langauge="de")  # wrong
transcriber.stream_async("a.wav", beam_size="5")  # wrong
number: int = transcriber.transcribe("a.wav").text  # wrong
"""


@pytest.mark.slow
def test_mypy_checks_the_keyword_arguments(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "program.py"]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    wrong = {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"program.py:(\d+): error", output))) == wrong, output


def test_a_misspelt_argument_is_told_the_nearest_name(tiny):
    with pytest.raises(earful.OptionError, match="did you mean 'word_timestamps'"):
        tiny.transcribe(b"", word_timestamp=True)
    with pytest.raises(earful.OptionError, match="did you mean 'prompt'"):
        earful.Options(initial_prompt="Hello.")
    with pytest.raises(earful.OptionError, match="did you mean 'threads'"):
        earful.Transcriber("tiny", thread=1)


@pytest.mark.parametrize("kind", ["f8", "f2", "i1", "u1", "<i2", ">i2", "i4"])
@pytest.mark.parametrize("shape", [(-1,), (-1, 1), (-1, 2), (2, -1)])
def test_an_array_decodes_to_the_sound_that_it_holds(kind, shape):
    tone = 0.5 * np.sin(np.arange(1600) / 10)
    sound = tone.reshape(shape) if 2 not in shape else np.stack([tone, -tone], shape.index(2))
    if np.dtype(kind).kind != "f":
        half = 2 ** (8 * np.dtype(kind).itemsize - 1)
        sound = np.rint(sound * half + half * (kind == "u1"))
    content, options = as_raw_audio(sound.astype(kind), earful.Options())
    with open_audio(content) as file:
        decoded = np.concatenate(
            [block for block in Recording(file, options) if block.size], axis=1
        )
    np.testing.assert_allclose(decoded, [tone, -tone][: 1 + (2 in shape)], atol=0.005)


def test_a_recording_as_sounddevice_gives_it(tiny):
    mono = (read_samples(spoken.PATHS["hello"], 44_100) * 32767).astype(np.int16)
    transcript = tiny.transcribe(np.stack([mono, mono], 1), sample_rate=np.float64(44_100))
    assert transcript.text.endswith("welcome to the meeting.")


@pytest.mark.parametrize(
    ("audio", "cause"),
    [
        (np.zeros(9, np.int64), "int64"),
        (np.zeros((0, 2)), "at least one sample"),
        (np.zeros((20, 20)), "shape"),
        ((np.zeros(9), 16_000), "not tuple"),
    ],
)
def test_what_is_not_audio_is_explained(tiny, audio, cause):
    with pytest.raises(earful.AudioError, match=cause):
        tiny.transcribe(audio)


def test_progress_and_the_async_forms(tiny):
    audio, calls, shares = wav(spoken.in_a_row(["yes", "hello"], 2.5)), [], []
    plain = tiny.transcribe(audio, progress=lambda s: calls.append((s, threading.get_ident())))
    assert {thread for _, thread in calls} == {threading.get_ident()}

    async def streamed():
        return [segment.text async for segment in tiny.stream_async(audio)]

    async def main():
        cancelled = asyncio.create_task(
            tiny.transcribe_async(audio, progress=lambda _: cancelled.cancel())
        )
        done = await asyncio.gather(
            tiny.transcribe_async(audio, progress=shares.append), streamed()
        )
        assert cancelled.cancelled()
        return done

    transcript, texts = asyncio.run(main())
    assert transcript.text == "".join(texts).strip() == plain.text
    assert shares == [share for share, _ in calls] == sorted(shares)
    assert (shares[0], 0 < shares[1] < 1, shares[-1]) == (0, True, 1)
    assert earful.Transcript.from_dict(plain.to_dict()) == plain


def test_many_files_each_give_a_transcript_or_an_error(tiny, tmp_path):
    files, shares = [spoken.PATHS["garden"], tmp_path / "gone.wav", spoken.samples("train")], []
    garden, gone, train = tiny.transcribe_many(iter(files), language="en", progress=shares.append)
    assert spoken.landmarks_in(f"{garden.text} {train.text}") == ["garden", "train"]
    assert isinstance(gone, earful.AudioError) and "gone.wav" in str(gone)
    assert shares == [1 / 3, 2 / 3, 1]
    with pytest.raises(earful.OptionError, match="did you mean 'language'"):
        tiny.transcribe_many(files, langauge="en")
    with pytest.raises(earful.OptionError, match="not one"):
        tiny.transcribe_many("talk.wav")
