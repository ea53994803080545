"""Random Voxtral models, served over HTTP by the GGUF engine, against transformers."""

import copy
import os
import random
import threading

import gguf
import numpy as np
import pysubs2
import pytest
import torch

import earful
from earful.engines.families import read_model
from earful.models.files.gguf_file import read_gguf, write_gguf
from earful.models.llama import Stack
from earful.models.voxtral.layout import Layout
from harness import corpus, spoken
from harness.audio import pcm16, wav
from harness.server import Server, wait_until
from tests import programs
from tests.gguf.mock_hub import mock_hub
from tests.server.helpers import error_of, three_windows
from tests.voxtral import random_models as voxtral

SAMPLES = np.frombuffer(pcm16(spoken.samples("garden")), "<i2") / np.float32(32768)


@pytest.fixture(scope="module", params=voxtral.KINDS)
def checkpoint(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return folder, voxtral.write_checkpoint(folder, request.param)


@pytest.fixture(scope="module")
def served(checkpoint):
    with Server("--model", checkpoint[0], "--precision", "float32", "--engine", "gguf") as server:
        yield server


def said_by(server):
    return voxtral.token_ids(server.transcribe(wav(SAMPLES), vad="false", language="en")["text"])


def load(server, path):
    return server.http.post("/load", data={"model": str(path)})


def test_both_dialects_give_the_tokens_of_transformers(served, checkpoint, tmp_path):
    folder, model = checkpoint
    foreign = voxtral.write_for_voxtral_cpp(folder, model.config, tmp_path / "f32.gguf")
    before = foreign.read_bytes()
    for source in (foreign, folder):
        assert load(served, source).status_code == 200
        said = said_by(served)
        assert voxtral.oracle_logits(model, SAMPLES, said).argmax(1).tolist() == said
        assert len(set(said)) > 20
    assert foreign.read_bytes() == before


def test_a_quantized_voxtral_cpp_file_keeps_its_bytes(checkpoint, tmp_path):
    folder, model = checkpoint
    q8 = gguf.GGMLQuantizationType.Q8_0
    foreign = voxtral.write_for_voxtral_cpp(folder, model.config, tmp_path / "theirs.gguf", q8)
    for source, name in ((foreign, "rewritten"), (folder, "direct")):
        assert programs.earful("quantize", source, tmp_path / name).returncode == 0
    rewritten, direct = (gguf.GGUFReader(tmp_path / n).tensors for n in ("rewritten", "direct"))
    assert [(t.name, t.data.tobytes()) for t in rewritten] == [
        (t.name, t.data.tobytes()) for t in direct
    ]


@pytest.mark.parametrize("kind", voxtral.KINDS)
def test_quantized_models_follow_transformers_on_their_own_weights(kind, tmp_path):
    exact = voxtral.write_checkpoint(tmp_path, kind, width=256)
    stack = Stack(*[2] * 9)
    names = {n.own: n.hugging_face for n in Layout(kind, stack, stack, 128, 1).tensor_names()}
    # With K types, ggml also rounds the activations coarsely. The random "voxtral" model amplifies
    # that rounding until it picks other tokens, so only the realtime model is tried with them.
    for type in ("Q5_0", "Q4_0") if kind == "voxtral" else ("F16", "Q6_K", "Q5_K_M", "Q4_K_M"):
        path, model = tmp_path / f"{type}.gguf", copy.deepcopy(exact)
        assert programs.earful("quantize", tmp_path, path, "--type", type).returncode == 0
        state = {name.removeprefix("model."): values for name, values in model.state_dict().items()}
        tensors = {t.name: t for t in gguf.GGUFReader(path).tensors if t.name in names}
        for name, tensor in tensors.items():
            values = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))
            assert (values - state[names[name]]).std() < 0.12 * values.std()
            state[names[name]].copy_(values)
        assert tensors["dec.blocks.0.attn.q.weight"].tensor_type.name == type.removesuffix("_M")
        with earful.Transcriber(path, threads=1, engine="gguf") as transcriber:
            text = transcriber.transcribe(SAMPLES, vad=False, language="en").text
        said = voxtral.token_ids(text)
        logits = voxtral.oracle_logits(model, SAMPLES, said)
        gaps = (logits.max(1) - logits[range(len(said)), said]) / logits.std()
        assert len(set(said)) > 20
        assert np.mean(gaps == 0) > 0.9
        assert gaps.max() < 0.1


def test_what_voxtral_can_and_cannot_do(served, checkpoint):
    is_realtime = checkpoint[1].config.model_type != "voxtral"
    can = served.http.get("/v1/models").json()["data"][0]["capabilities"]
    assert (can["translation"], can["word_timestamps"]) == (not is_realtime, False)
    refused = served.post(wav(SAMPLES), timestamp_granularities="word")
    assert "cannot time words" in error_of(refused, 400)["message"]
    translated = served.post(wav(SAMPLES), route="/v1/audio/translations")
    assert translated.status_code == (400 if is_realtime else 200)
    reply = served.transcribe(
        wav(SAMPLES), language="en", prompt="a", temperature=0.7, max_tokens=5
    )
    ignored = {warning.split()[0] for warning in reply["warnings"] if "no effect" in warning}
    assert ignored == {"prompt", "temperature"} | ({"language"} if is_realtime else set())
    assert (len(reply["text"].split()), reply["truncated"]) == (5, True)
    assert reply.get("languages") == (None if is_realtime else [{"code": "en"}])


def test_windows_give_times(served):
    reply = served.transcribe(three_windows(), response_format="verbose_json")
    second_s = len(spoken.samples("garden")) / 16000 + 3
    assert reply["segments"][0]["start"] < 0.3
    assert any(abs(segment["start"] - second_s) < 0.3 for segment in reply["segments"])
    cues = pysubs2.SSAFile.from_string(served.post(three_windows(), response_format="srt").text)
    assert " ".join(cue.plaintext for cue in cues).split() == reply["text"].split()


def test_bad_files_never_take_the_server_down(served, checkpoint, tmp_path):
    good, bad = tmp_path / "good.gguf", tmp_path / "bad.gguf"
    write_gguf(read_model(checkpoint[0]), good)
    data, prefix = good.read_bytes(), f"stt.{checkpoint[1].config.model_type}"
    expected = said_by(served)

    def refusal():
        reply = load(served, bad)
        assert reply.status_code == 400
        assert "\n" not in reply.json()["error"]
        return reply.json()["error"]

    for damaged in (data[:30], data[:-100], data[:8] + b"\xff" * 7 + data[15:]):
        bad.write_bytes(damaged)
        assert "truncated or damaged" in refusal()
    for changes in (
        {"general.architecture": "llama"},
        {f"{prefix}.decoder.n_layers": 2**31 - 1},
        {f"{prefix}.decoder.n_kv_heads": 3},
        {"stt.frontend.hop_length": 0},
    ):
        content = read_gguf(good)
        content.metadata.update(changes)
        write_gguf(content, bad)
        assert "transcribe-cpp" in refusal()
    assert said_by(served) == expected


def test_random_damage_to_a_header_is_read_or_explained(checkpoint, tmp_path):
    path, dice, refused = tmp_path / "model.gguf", random.Random(1), 0
    write_gguf(read_model(checkpoint[0]), path)
    data = path.read_bytes()
    for _ in range(60):
        at = dice.randrange(4, 3000)
        path.write_bytes(data[:at] + dice.randbytes(4) + data[at + 4 :])
        try:
            assert sum(t.size_bytes for t in read_gguf(path).tensors.values()) < len(data)
        except earful.ModelError:
            refused += 1
    assert refused > 10


def test_a_file_is_fetched_from_a_hub_by_its_type_and_then_starts_offline(checkpoint, tmp_path):
    write_gguf(read_model(checkpoint[0]), tmp_path / "model")
    files = {"Voxtral-F16.gguf": (tmp_path / "model").read_bytes(), "Voxtral-BF16.gguf": b"no"}
    run = ["transcribe", spoken.PATHS["yes"], "--model"]
    with mock_hub(files) as url:
        env = {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path)}
        assert "ends in Q4_K_M" in programs.earful(*run, "voxtral", env=env).stderr
        online = programs.earful(*run, "owner/name:f16", env=env)
    assert voxtral.token_ids(online.stdout), online.stderr
    assert programs.earful(*run, "owner/name:F16", env=env).stdout == online.stdout
    assert not list(tmp_path.rglob("*BF16*"))


def test_a_download_cut_short_leaves_nothing(tmp_path):
    halfway = threading.Event()
    with mock_hub({"F16.gguf": bytes(30 << 20)}, stall=halfway) as url:
        env = {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path)}
        with Server("--model", "owner/name:F16", wait=False, env=env) as server:
            assert halfway.wait(60)
            wait_until(lambda: list(tmp_path.rglob("*.incomplete")))
            server.process.terminate()
            assert server.process.wait(60) == 0
    assert not list(tmp_path.rglob("*.incomplete"))


@pytest.mark.timeout(7200)
@pytest.mark.skipif("EARFUL_REAL_VOXTRAL" not in os.environ, reason="EARFUL_REAL_VOXTRAL is unset")
def test_real_voxtral_weights(real_speech):
    clips = real_speech("clips", 30)
    with earful.Transcriber(os.environ["EARFUL_REAL_VOXTRAL"]) as transcriber:
        rate = corpus.clips_error_rate(clips, [transcriber.transcribe(c.path).text for c in clips])
    print(f"word errors: {rate:.2f}%")
    assert rate < 6  # whisper-small makes about this many errors
