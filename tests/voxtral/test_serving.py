"""Both models behind real doors, and the choice between our engine and the GGUF engine."""

import asyncio
import base64
import json
import shutil

import gguf
import numpy as np
import pytest

import earful
from earful.engines.families import load_model, read_model
from earful.engines.voxtral import loading, trial
from earful.engines.voxtral.rows import Shelf
from earful.live import events
from earful.models.files.gguf_file import read_gguf, write_gguf
from earful.pools.opening import open_model
from earful.request.settings import EngineSettings
from harness import spoken
from harness.audio import RATE, pcm16, wav
from harness.live_session import Caller
from harness.server import Server, wait_until
from tests.doors.test_sockets import MISTRAL, appended, exchange, opened
from tests.server.helpers import error_of
from tests.voxtral import random_models as voxtral
from tests.voxtral.conftest import run, tokens_of

GARDEN = np.frombuffer(pcm16(spoken.samples("garden")), "<i2") / np.float32(32768)
EXACT = {"precision": "float32", "threads": 1}


@pytest.fixture(scope="module")
def served(realtime, offline, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "live").symlink_to(realtime.folder)
    (folder / "3b").symlink_to(offline.folder)
    flags = ("--model", folder / "live", "--model", folder / "3b", "--engine", "own")
    with Server(*flags, "--precision", "float32") as server:
        yield server
        assert "Traceback" not in server.log


def test_realtime_times_words_and_takes_a_delay(served, realtime):
    fields = {"model": "live", "vad": "false", "response_format": "verbose_json"}
    reply = served.transcribe(
        wav(GARDEN), streaming_delay_ms=240, timestamp_granularities="word", **fields
    )
    said = voxtral.token_ids(reply["text"])
    assert voxtral.oracle_logits(realtime.oracle, GARDEN, said, 3).argmax(1).tolist() == said
    assert [word["end"] for word in reply["words"][:3]] == [0, 0.08, 0.16]
    assert "may be wrong, so try --engine gguf: it wrote" in served.log


def test_3b_translates_and_keeps_to_max_tokens(served):
    fields = {"model": "3b", "max_tokens": 5}
    plain = served.transcribe(wav(GARDEN), language="de", streaming_delay_ms=80, **fields)
    translated = served.transcribe(wav(GARDEN), route="/v1/audio/translations", **fields)
    assert len(plain["text"].split()) == len(translated["text"].split()) == 5
    assert plain["text"] != translated["text"]
    assert (plain["truncated"], plain["languages"]) == (True, [{"code": "de"}])
    assert "streaming_delay_ms has no effect on this model" in plain["warnings"]
    refused = served.post(wav(GARDEN), timestamp_granularities="word", **fields)
    assert "cannot time words" in error_of(refused, 400)["message"]


@pytest.mark.parametrize("model", ["live", "3b"])
def test_every_door_for_files_gives_the_same_text(served, model):
    audio, fields = wav(GARDEN), {"model": model, "max_tokens": 20}
    text = served.transcribe(audio, **fields)["text"]
    assert len(voxtral.token_ids(text)) == 20
    assert served.transcribe(audio, route="/inference", **fields)["text"].strip() == text
    assert served.http.post("/asr", files={"audio_file": audio}, params=fields).text.split() == (
        text.split()
    )
    heard = served.http.post("/v1/listen", content=audio, params=fields).json()
    (best,) = heard["results"]["channels"][0]["alternatives"]
    assert best["transcript"].lower().split()[:20] == text.lower().split()
    job = f"/v1/jobs/{served.post(audio, route='/v1/jobs', **fields).json()['id']}"
    wait_until(lambda: served.http.get(job).json()["status"] == "done", 30)
    assert served.http.get(f"{job}/result").json()["text"] == text


def test_mistrals_socket_sets_the_delay(served):
    def said(model, **session):
        sent = {"type": "session.update", "session": session}, appended(GARDEN[:RATE])
        socket = opened(served, f"{MISTRAL}?model={model}")
        messages = exchange(socket, *sent, {"type": "input_audio.end"})
        assert messages[1]["session"].items() >= session.items()
        deltas = [each["text"] for each in messages if each["type"].endswith("text.delta")]
        assert "".join(deltas).split() == messages[-1]["text"].split()
        return deltas and messages[-1]["text"].split()

    # These weights write a word at every position, and the delay adds no position to write at.
    quick, slow = (said("live", target_streaming_delay_ms=ms) for ms in (160, 960))
    assert len(quick) == len(slow) > 15
    assert quick != slow
    assert said("3b")


def test_live_words_come_as_they_are_spoken_and_a_long_turn_keeps_one_row(realtime, monkeypatch):
    lineup = open_model(str(realtime.folder), EngineSettings(engine="own", threads=1))
    caller, take, taken = Caller(lineup), Shelf.take, []

    def noting(shelf, window):
        row, shared = take(shelf, window)
        taken.append((window, row.index, shared))
        return row, shared

    monkeypatch.setattr(Shelf, "take", noting)
    data = pcm16(spoken.in_a_row(spoken.SENTENCES[:3], 0.2) / 20)  # so quiet that it is raised

    async def call():
        async with caller.calling(None, vad_max_speech_duration_s=5) as session:
            for start in range(0, len(data), 5120):
                await session.push(data[start : start + 5120])
                while any(t._decode and not t._decode.done() for t in session._tracks):
                    await asyncio.sleep(0.001)

    try:
        asyncio.run(call())
    finally:
        lineup.close()
    given = caller.of_kind(events.Words)
    (final,) = caller.of_kind(events.Final)
    assert caller.heard_at_s[id(given[0])] < 1.2
    assert len(given) > 15
    assert final.transcript.words[-1].end > 9
    assert {row for _, row, _ in taken} == {0}
    assert max(window.duration_s for window, _, _ in taken) < 5.1
    new_samples = (
        sum(len(window.samples) - shared for window, _, shared in taken) / 2
    )  # two shelves
    assert new_samples < 1.6 * len(data) / 2


@pytest.mark.parametrize("model", ["realtime", "offline"])
def test_every_source_gives_the_same_tokens(request, model, tmp_path):
    sample, q8 = request.getfixturevalue(model), gguf.GGMLQuantizationType.Q8_0
    write_gguf(read_model(sample.folder), tmp_path / "ours.gguf")
    theirs = voxtral.write_for_voxtral_cpp(sample.folder, sample.oracle.config, tmp_path / "a.gguf")
    rounded = voxtral.write_for_voxtral_cpp(
        sample.folder, sample.oracle.config, tmp_path / "b.gguf", q8
    )

    def said(path):
        with earful.Transcriber(path, engine="own", **EXACT) as transcriber:
            text = transcriber.transcribe(GARDEN, vad=False, language="en", max_tokens=40).text
        return voxtral.token_ids(text)

    assert said(sample.folder) == said(tmp_path / "ours.gguf") == said(theirs)
    tokens = said(rounded)
    filler = [voxtral.FIRST_WORD] * 10  # the oracle wants a token for every position
    best = voxtral.oracle_logits(sample.oracle, GARDEN, tokens + filler).argmax(1)
    assert np.mean(best[:40] == tokens) > 0.75


def description(path, **settings):
    model = load_model(str(path), EngineSettings(**EXACT | settings))
    model.close()
    return model.description


def test_a_model_that_fails_its_trial_goes_to_the_gguf_engine(realtime, caplog):
    for _ in ("converting", "from the cache"):
        caplog.clear()
        assert "through transcribe-cpp" in description(realtime.folder)
        assert "using the GGUF engine" in caplog.text and "for the test sentence" in caplog.text


def test_a_model_that_passes_its_trial_stays(realtime, tmp_path, caplog):
    """One of the tokens that it writes is made to spell the sentence, and the others nothing."""
    (result,) = run(realtime.engine("numpy"), trial.trial_window())
    said = [token.id for token in tokens_of(result)]
    chosen = next(token for token in said if said.count(token) == 1)
    folder = shutil.copytree(realtime.folder, tmp_path / "model")
    tekken = json.loads((folder / "tekken.json").read_text())
    for token, entry in enumerate(tekken["vocab"], voxtral.CONTROLS):
        piece = trial.SENTENCE.encode() if token == chosen else b" "
        entry["token_bytes"] = base64.b64encode(piece).decode()
    (folder / "tekken.json").write_text(json.dumps(tekken))
    assert description(folder).startswith("Voxtral Realtime on the CPU")
    assert "GGUF" not in caplog.text


def test_a_real_model_passes_the_trial(tiny):
    assert trial.fault_in(tiny.transcribe(trial.trial_window().samples).text) is None
    assert trial.fault_in("the children play in the garden till the sun went down") is None
    for wrong in ("", "The children played", "The the the the the the the the the the the"):
        assert trial.fault_in(wrong)


def test_a_gpu_that_only_the_gguf_engine_reaches_is_still_used(realtime, monkeypatch, caplog):
    monkeypatch.setattr(loading, "_gguf_engine_has_gpu", lambda settings: True)
    monkeypatch.setattr(loading, "run_trial", lambda *_: pytest.fail("it was converted"))
    assert "through transcribe-cpp" in description(realtime.folder)
    assert not caplog.text
    monkeypatch.setattr(loading, "installed_gpu", lambda: "NVIDIA GPU")
    assert "through transcribe-cpp" in description(realtime.folder)
    assert "found no device" in caplog.text


def test_a_machine_with_too_little_memory_keeps_the_smaller_file(realtime, monkeypatch, caplog):
    monkeypatch.setattr(loading, "usable_memory_bytes", lambda: 1 << 30)
    assert "through transcribe-cpp" in description(realtime.folder)
    assert "GiB of memory" in caplog.text


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("decoder.n_layers", 2**31 - 1, "do not fit together"),
        ("decoder.n_layers", 3, "lacks 'dec.blocks.2"),
        ("decoder.n_kv_heads", 3, "do not fit together"),
        ("decoder.n_kv_heads", 4, "has the shape"),
        ("decoder.rope_theta", "high", "do not fit together"),
        ("encoder.sliding_window", 0.5, "do not fit together"),
    ],
)
def test_a_bad_file_is_explained(realtime, tmp_path, key, value, cause):
    write_gguf(read_model(realtime.folder), tmp_path / "good.gguf")
    content = read_gguf(tmp_path / "good.gguf")
    content.metadata[f"stt.voxtral_realtime.{key}"] = value
    write_gguf(content, tmp_path / "bad.gguf")
    with pytest.raises(earful.ModelError, match=cause):
        description(tmp_path / "bad.gguf", engine="own")
