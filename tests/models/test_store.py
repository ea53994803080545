"""Downloading, listing and removing models. The hub here is a mock on loopback."""

import json

import pytest

from earful.models.store.cache import built_once
from tests import programs
from tests.gguf.mock_hub import COMMIT, mock_hub

WHISPER = {"config.json": b'{"model_type": "whisper"}', "model.safetensors": b"weights"}


@pytest.fixture
def models(tmp_path):
    """Runs `earful models` on caches of the test's own, and returns what it prints."""

    def run(*words, **env):
        env |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "EARFUL_CACHE_DIR": str(tmp_path / "cache")}
        done = programs.earful("models", *words, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def names_in(listing):
    return [line.split()[0] for line in listing.partition("\n\n")[0].splitlines()[1:]]


def test_a_download_takes_only_what_it_needs_and_completes_an_earlier_one(models, tmp_path):
    shards = {"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}
    needed = {
        "config.json": WHISPER["config.json"], "tokenizer.json": b"{}", "one.safetensors": b"1",
        "two.safetensors": b"2", "model.safetensors.index.json": json.dumps(shards).encode(),
    }  # fmt: skip
    folder = tmp_path / "hub" / "models--owner--name" / "snapshots" / COMMIT
    with mock_hub(needed | {"pytorch_model.bin": b"pickle", "modeling.py": b"code"}) as url:
        for _ in range(2):
            assert models("download", "owner/name", HF_ENDPOINT=url) == f"{folder}\n"
            assert {path.name: path.read_bytes() for path in folder.iterdir()} == needed
            (folder / "two.safetensors").unlink()


def test_only_speech_models_are_listed_and_only_the_named_one_is_removed(models, tmp_path):
    """All the repositories have the same commit, as mirrors of one model do."""
    mirrors = [f"owner/mirror{number}" for number in range(8)]
    repositories = dict.fromkeys(["owner/tuned", *mirrors], WHISPER) | {
        "owner/bert": WHISPER | {"config.json": b'{"model_type": "bert"}'},
        "owner/faster-whisper": {"config.json": b"{}", "model.bin": b"weights"},
    }
    for name, files in repositories.items():
        snapshot = tmp_path / "hub" / f"models--{name.replace('/', '--')}" / "snapshots" / COMMIT
        snapshot.mkdir(parents=True)
        for file, content in files.items():
            (snapshot / file).write_bytes(content)
    models("remove", "owner/tuned")
    assert names_in(models()) == mirrors
    assert len(list(tmp_path.glob("hub/models--*"))) == len(repositories) - 1


def test_removing_a_model_of_ones_own_removes_only_its_conversion(models, tmp_path):
    def convert(folder):
        (folder / "weights").write_bytes(bytes(3_000_000))

    removed, kept = tmp_path / "removed.bin", tmp_path / "kept.bin"
    for path in (removed, kept):
        path.write_text("weights")
        built_once(tmp_path / "cache", "test", 1, [path], convert)
    assert models("remove", removed) == f"removed {removed}: 3 MB freed\n"
    assert removed.read_text() == "weights"
    assert names_in(models()) == [str(kept)]
