"""whisper.cpp's files. transcribe-cpp is the independent reader of what we write."""

import random
import struct

import numpy as np
import pytest

import earful
from earful.engines.families import read_model
from earful.models.store.locate import blaming_model, locate
from harness import corpus, spoken
from harness.audio import silence, wav
from harness.server import Server
from tests import programs
from tests.server.helpers import THREE, three_windows


@pytest.fixture(scope="module")
def on_gguf_engine(ggml_tiny):
    with Server("--model", ggml_tiny, "--engine", "gguf") as server:
        yield server


def test_our_engine_reads_it_with_prompts_and_word_times(ggml_tiny, tiny):
    options = {"word_timestamps": True, "prompt": "A story."}
    with earful.Transcriber(ggml_tiny, threads=1) as transcriber:
        found, expected = (
            t.transcribe(spoken.PATHS["river"], **options) for t in (transcriber, tiny)
        )
    assert found.text == expected.text
    starts = [[word.start for word in each.words] for each in (found, expected)]
    assert starts[0] == pytest.approx(starts[1], abs=0.05)


@pytest.mark.parametrize(("type", "error"), [("f16", 1e-3), ("Q5_0", 0.06), ("Q4_0", 0.12)])
def test_each_type_round_trips(tmp_path, type, error):
    assert programs.earful("quantize", "tiny", tmp_path / "m.bin", "--type", type).returncode == 0
    ours, original = read_model(tmp_path / "m.bin"), read_model(locate("tiny"))
    assert ours.dimensions == original.dimensions
    assert ours.alignment_heads == original.alignment_heads
    assert ours.vocabulary.languages == original.vocabulary.languages
    for name in original.dimensions.tensor_shapes():
        expected = original.tensor(name)
        assert np.linalg.norm(ours.tensor(name) - expected) <= error * np.linalg.norm(expected)


def test_the_gguf_engine_transcribes_with_real_weights(on_gguf_engine):
    assert "through transcribe-cpp" in on_gguf_engine.log
    reply = on_gguf_engine.transcribe(
        three_windows(), response_format="verbose_json", prompt="A <|en|> story.", beam_size=3
    )
    assert [spoken.landmarks_in(segment["text"]) for segment in reply["segments"]] == [
        [name] for name in THREE
    ]
    second_s = len(spoken.samples(THREE[0])) / 16000 + 3
    assert reply["segments"][1]["start"] == pytest.approx(second_s, abs=0.3)
    assert reply["language"] == "english"
    assert reply["warnings"] == ["beam_size has no effect on this model"]
    assert on_gguf_engine.transcribe(three_windows(), max_tokens=3)["text"] == "The children played"


def test_on_the_gguf_engine_silence_gives_no_text_and_fixes_no_language(on_gguf_engine):
    noise = np.random.default_rng(0).normal(0, 0.05, 4 * 16000)
    for sound in (silence(4), noise):
        reply = on_gguf_engine.transcribe(wav(sound), vad="false")
        assert (reply["text"], reply["languages"]) == ("", [])


def test_the_gguf_engine_on_real_speech(on_gguf_engine, tiny, real_speech):
    """The clips are joined, since a short window costs this engine as much as a full one."""
    clips = real_speech("chapters")[64:76]
    audio, said = wav(corpus.joined_samples(clips)), " ".join(clip.text for clip in clips)
    theirs = on_gguf_engine.transcribe(audio, language="en")["text"]
    ours = tiny.transcribe(audio).text
    assert corpus.missing_sentences(clips, theirs) == []
    assert corpus.error_rate([said], [theirs]) < corpus.error_rate([said], [ours]) + 3


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["tiny", "{folder}/m.bin", "--type", "Q4_K_M"], 2, "width divisible by 256, not 384"),
        (["tiny", "{folder}/m.bin", "--type", "Q9"], 1, "must be one of F16, Q8_0"),
        (["tiny", "{folder}/no/m.bin"], 1, "folder that exists"),
        (["{source}", "{source}"], 1, "the source itself"),
        ([__file__, "{folder}/m.bin"], 2, "not a GGUF file"),
    ],
)
def test_quantize_explains_mistakes_and_leaves_nothing(tmp_path, ggml_tiny, words, code, message):
    done = programs.earful(
        "quantize", *(w.format(folder=tmp_path, source=ggml_tiny) for w in words)
    )
    assert (done.returncode, done.stderr.count("\n")) == (code, 1)
    assert message in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_truncated_and_absurd_files_get_one_line(ggml_tiny, tmp_path):
    data, dice, path = ggml_tiny.read_bytes(), random.Random(1), tmp_path / "bad.bin"
    cuts = [data[: dice.randrange(4, size)] for size in (60, 10**5, 10**6, len(data))]
    # The offsets of the header's numbers, without the file type at 44, which is never read.
    fields = [*range(4, 44, 4), 48, 52]
    absurd = [data[:at] + struct.pack("<i", 2**31 - 1) + data[at + 4 :] for at in fields]
    for damaged in cuts + absurd:
        path.write_bytes(damaged)
        with pytest.raises(earful.ModelError) as raised, blaming_model("bad.bin"):
            read_model(path)
        assert "cannot be read" not in str(raised.value)  # that message names no cause


@pytest.mark.parametrize("engine", ["auto", "gguf"])
def test_a_missing_gpu_says_what_to_install(ggml_tiny, engine):
    flags = ["--model", ggml_tiny, "--gpu", "cuda", "--engine", engine]
    done = programs.earful(
        "transcribe", spoken.PATHS["yes"], *flags, env={"CUDA_VISIBLE_DEVICES": ""}
    )
    assert done.returncode == 2
    assert "--gpu cuda found no device" in done.stderr
    assert ("from source with CUDA" if engine == "gguf" else "CUDA build of PyTorch") in done.stderr


def test_without_transcribe_cpp_only_its_engine_is_refused(ggml_tiny, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['transcribe_cpp'] = None")
    run, env = ["transcribe", spoken.PATHS["hello"], "-m", ggml_tiny], {"PYTHONPATH": str(tmp_path)}
    assert "welcome" in programs.earful(*run, env=env).stdout
    (refusal,) = programs.earful(*run, "--engine", "gguf", env=env).stderr.splitlines()
    assert "pip install transcribe-cpp" in refusal
