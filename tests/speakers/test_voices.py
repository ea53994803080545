"""Real voices through the real models, from Python and the command line."""

import asyncio
import io
import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from onnx import load, save

import earful
from earful.host import onnx
from earful.host.steps import AT_ONCE, result_of
from earful.pipeline.settling import settle
from earful.pipeline.transcription import Transcription
from earful.speakers.embeddings import Embeddings
from earful.speakers.features import filter_bank
from earful.speakers.networks import Embedder
from harness import spoken
from harness.audio import RATE, silence, wav
from tests import programs
from tests.speakers.conftest import clip


@pytest.fixture(scope="module")
def transcriber(speaker_model):
    with earful.Transcriber("tiny", threads=1, speaker_model=speaker_model) as opened:
        yield opened


def lines(transcript):
    return [(segment.speaker, segment.text) for segment in transcript.segments]


def voices_in(transcript):
    return "".join(turn.speaker for turn in transcript.turns)


@pytest.mark.parametrize(
    ("his", "hers", "method", "is_by_voice", "wanted"),
    [
        ([1, 1], [1, 1], "auto", True, "ABAB"),
        ([0.5, 1], [1, 0.5], "auto", True, "ABAB"),
        ([0, 1], [1, 0], "auto", False, "BABA"),
        ([0, 1], [1, 0], "voices", True, "ABAB"),
    ],
)
def test_methods(transcriber, interview, his, hers, method, is_by_voice, wanted):
    transcript = transcriber.transcribe(wav(interview.panned(his, hers)), speakers=method)
    assert interview.speakers_in(lines(transcript)) == list(wanted)
    assert voices_in(transcript) == (wanted if is_by_voice else "")


def test_one_voice_is_one_speaker_unless_more_are_asked_for(transcriber):
    audio = wav(spoken.in_a_row(spoken.SENTENCES[:4]))
    assert set(voices_in(transcriber.transcribe(audio, diarize=True))) == {"A"}
    assert set(voices_in(transcriber.transcribe(audio, min_speakers=2))) == {"A", "B"}


def test_max_speakers_and_a_part_of_the_recording(transcriber, interview):
    first_s, _, last_s, _ = interview.ends_s
    part = {"offset_ms": round(first_s * 1000), "duration_ms": round((last_s - first_s) * 1000)}
    transcript = transcriber.transcribe(interview.audio, diarize=True, **part)
    assert interview.speakers_in(lines(transcript)) == list(voices_in(transcript)) == ["A", "B"]
    assert first_s <= transcript.turns[0].start < transcript.turns[-1].end <= last_s + 0.001
    merged = transcriber.transcribe(interview.audio, max_speakers=1, **part)
    assert interview.speakers_in(lines(merged)) == ["A", "A"]


@pytest.mark.parametrize(
    ("names", "count"),
    [
        (["1998-15444-0008", "3331-159605-0004"], 2),
        (["3331-159605-0001", "3331-159605-0004", "3331-159605-0006"], 1),
    ],
)
def test_speakers_who_say_a_sentence_each_are_counted(transcriber, real_speech, names, count):
    audio = wav(*(0.7 * clip(name) / np.abs(clip(name)).max() for name in names))
    assert len({s.speaker for s in transcriber.transcribe(audio, diarize=True).segments}) == count


def test_an_old_runtime_gets_only_whole_pooling_windows(speaker_model, interview, monkeypatch):
    session, lengths = onnx.open_session(speaker_model, 1), []
    embedder, run = Embedder(session), session.run
    banks = [filter_bank(interview.turns[0][: int(seconds * RATE)])[None] for seconds in (1.2, 2.3)]
    expected = [embedder.embeddings(bank)[0] for bank in banks]
    monkeypatch.setattr(onnx, "AVERAGES_PARTIAL_WINDOWS", False)
    session.run = lambda names, fed: lengths.append(fed["x"].shape[1]) or run(names, fed)
    assert all(embedder.embeddings(b)[0] @ e > 0.85 for b, e in zip(banks, expected, strict=True))
    assert lengths == [200, 400]


def test_a_batch_gives_each_piece_the_vector_that_it_gets_alone(speaker_model, interview):
    embedder, random = Embedder(onnx.open_session(speaker_model, 1)), np.random.default_rng(0)
    speech, embeddings = np.concatenate(interview.turns), Embeddings(embedder, AT_ONCE)
    starts = random.integers(len(speech) - 2 * RATE, size=20)
    pieces = [speech[at : at + random.choice([4100, 16_000, 16_300, 32_000])] for at in starts]
    for piece in pieces:
        result_of(embeddings.add(piece))
    for piece, found in zip(pieces, result_of(embeddings.finish()), strict=True):
        bank = filter_bank(piece)
        (alone,) = embedder.embeddings(bank[None, : len(bank) // 8 * 8])
        assert found.vector @ alone > 0.9999


def test_a_model_that_takes_no_batches_gives_the_same_turns(
    transcriber, speaker_model, interview, tmp_path
):
    model = load(speaker_model)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    save(model, tmp_path / "single.onnx")
    audio = wav(*interview.turns)
    with earful.Transcriber("tiny", speaker_model=str(tmp_path / "single.onnx")) as single:
        turns = single.transcribe(audio, diarize=True).turns
    assert turns == transcriber.transcribe(audio, diarize=True).turns


def test_a_short_yes_goes_to_who_said_it(transcriber, interview):
    his, yes = interview.turns, spoken.samples("yes")
    audio = wav(spoken.in_a_row(["garden"], 0), his[0], yes, his[2])
    said = [(s.speaker, word.text) for s in transcriber.transcribe(audio, diarize=True).segments
            for word in s.words]  # fmt: skip
    assert [who for who, text in said if "yes" in text.lower()] == ["A"]
    assert interview.speakers_in(said) == ["B", "B"]


def test_turns_overlap_where_both_speak(transcriber, interview):
    his, hers = np.concatenate(interview.turns[::2]), np.concatenate(interview.turns[1::2])
    mix = np.pad(hers / hers.std(), (len(his) - 2 * RATE, 0))
    mix[: len(his)] += his / his.std()
    turns = transcriber.transcribe(wav(mix / 30), diarize=True).turns
    assert {turn.speaker for turn in turns} == {"A", "B"}
    assert max(earlier.end - later.start for earlier, later in itertools.pairwise(turns)) > 0.5


@pytest.mark.parametrize("seconds", [0.01, 11])
def test_silence_has_no_speakers(transcriber, seconds):
    transcript = transcriber.transcribe(wav(silence(seconds)), diarize=True)
    assert (transcript.segments, transcript.turns) == ((), ())


def test_without_word_times_windows_are_cut_at_the_changes(transcriber, interview):
    pool = transcriber._lineup
    untimed = replace(pool.capabilities, word_timestamps=False)
    request = settle(earful.Options(diarize=True), untimed)
    transcription = Transcription(pool, io.BytesIO(interview.audio), request, transcriber._settings)
    transcript = asyncio.run(transcription.run())
    assert not transcript.words
    assert interview.speakers_in(lines(transcript)) == list("ABAB")
    assert not any(s.start < end_s - 0.5 < end_s + 0.5 < s.end
                   for s in transcript.segments for end_s in interview.ends_s)  # fmt: skip


def test_python_takes_references_as_bytes_or_paths(transcriber, interview, tmp_path):
    (tmp_path / "ann.wav").write_bytes(interview.woman)
    voices = {"known_speaker_names": ["Ann", "Bob"]}
    references = [tmp_path / "ann.wav", interview.man]
    found = transcriber.transcribe(interview.audio, known_speaker_references=references, **voices)
    assert interview.speakers_in(lines(found)) == ["Bob", "Ann"] * 2
    with pytest.raises(earful.OptionError, match=r"cannot open 'gone\.wav'"):
        transcriber.transcribe(b"", known_speaker_references=["gone.wav", b""], **voices)


def test_the_command_line(speaker_model, interview, tmp_path):
    (tmp_path / "our talk.wav").write_bytes(interview.audio)
    (tmp_path / "ann.wav").write_bytes(interview.woman)
    done = programs.earful(
        "transcribe", "our talk.wav", "--model", "tiny", "--speaker-model", speaker_model,
        "--known-speaker-names", "Lee, Ann", "--known-speaker-references", "ann.wav",
        "--format", "json", "--format", "rttm", "--output-dir", "out", cwd=tmp_path,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    segments = json.loads((tmp_path / "out/our talk.json").read_text())["segments"]
    said = ((segment["speaker"], segment["text"]) for segment in segments)
    assert interview.speakers_in(said) == ["A", "Lee, Ann"] * 2
    rows = [line.split() for line in (tmp_path / "out/our talk.rttm").read_text().splitlines()]
    assert [(row[1], row[7]) for row in rows] == [("our_talk", "A"), ("our_talk", "Lee,_Ann")] * 2


@pytest.mark.parametrize(
    ("path", "cause"), [("gone.onnx", "not a file"), (__file__, "not a speaker embedding model")]
)
def test_a_bad_speaker_model_is_refused_at_once(path, cause):
    with pytest.raises(earful.ModelError, match=cause):
        earful.Transcriber("tiny", speaker_model=path)
