"""A download that fails says why. The hub here is a mock on loopback."""

import errno
import json

import pytest
from huggingface_hub import constants, hf_api

from earful import ModelError
from earful.engines.families import find_model
from earful.models.store.hub_errors import cause_of
from tests import programs
from tests.gguf.mock_hub import COMMIT, mock_hub

WHISPER = {
    "config.json": b'{"model_type": "whisper"}', "tokenizer.json": b"{}",
    "model.safetensors": b"weights",
}  # fmt: skip


@pytest.fixture
def find(tmp_path, monkeypatch):
    """Finds a model on the hub at this URL, with a cache of the test's own."""

    def run(url, name="owner/name"):
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(hf_api.api, "endpoint", url)
        return find_model(name)

    return run


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (("/resolve/", 401, "GatedRepo"), "gated: accept its terms"),
        (("/", 401, "RepoNotFound"), "no repository of that name"),
        (("/", 429, ""), "rate limit"),
        (("/", 503, ""), "the hub answered 503"),
    ],
)
def test_the_hubs_refusal_is_named(find, refusal, cause):
    with mock_hub(WHISPER, refusal=refusal) as url, pytest.raises(ModelError, match=cause):
        find(url)


def test_all_files_come_from_the_commit_of_the_config(find):
    with mock_hub(WHISPER, listed_commit="d" * 40) as url:
        folder = find(url)
    assert (folder.name, {path.name for path in folder.iterdir()}) == (COMMIT, set(WHISPER))


def test_a_full_disk_is_named(tmp_path):
    resource = pytest.importorskip("resource")
    with mock_hub(WHISPER | {"model.safetensors": bytes(2 << 20)}) as url:
        done = programs.earful(
            "models", "download", "owner/name",
            env={"HF_ENDPOINT": url, "HF_HUB_CACHE": str(tmp_path)},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
        )  # fmt: skip
    assert (done.returncode, f"the disk of {tmp_path} is full" in done.stderr) == (2, True)
    assert "is full" in cause_of(OSError(errno.ENOSPC, "Kein Platz"))


def test_a_snapshot_without_its_tokenizer_is_completed_and_then_needs_no_network(find, tmp_path):
    with mock_hub(WHISPER) as url:
        folder = find(url)
        (folder / "tokenizer.json").unlink()
        assert (find(url) / "tokenizer.json").is_file()
    assert find(url) == folder
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ModelError, match="copy is incomplete: the hub cannot be reached"):
        find(url)


@pytest.mark.parametrize(
    ("name", "config", "cause"),
    [
        ("owner/name", {"model_type": "wav2vec2"}, "its model_type is 'wav2vec2'"),
        ("Systran/faster-whisper-small.en", {"suppress_ids": []}, "openai/whisper-small.en$"),
        ("a/faster-whisper-large-v3-turbo-ct2", {"suppress_ids": []}, "whisper-large-v3-turbo$"),
        ("a/faster-distil-whisper-large-v3", {"suppress_ids": []}, "whisper/distil-large-v3$"),
        ("a/faster-whisper-small-german", {"suppress_ids": []}, "CTranslate2.*its model card"),
    ],
)
def test_a_model_of_another_kind_is_refused_before_its_weights(find, tmp_path, name, config, cause):
    files = WHISPER | {"config.json": json.dumps(config).encode()}
    with mock_hub(files) as url, pytest.raises(ModelError, match=cause):
        find(url, name)
    assert [path.name for path in tmp_path.glob(f"*/snapshots/{COMMIT}/*")] == ["config.json"]


def test_several_matching_files_are_listed_and_none_is_downloaded(find, tmp_path):
    names = ["ggml-large-v3-q5_0.bin", "ggml-medium-q5_0.bin", "ggml-medium.bin"]
    with mock_hub({name: name.encode() for name in names}) as url:
        with pytest.raises(ModelError, match=f"2 files match q5_0.* of {names[0]}, {names[1]}$"):
            find(url, "owner/name:q5_0")
        with pytest.raises(ModelError, match=f"no config.json.*{names[2]}$"):
            find(url)
        assert not list(tmp_path.rglob("*.bin"))
        assert find(url, "owner/name:medium-Q5_0").name == names[1]
    assert find(url, "owner/name:medium-q5_0").name == names[1]
    with pytest.raises(ModelError, match="2 files match"):  # whichever of them is cached
        find(url, "owner/name:q5_0")
