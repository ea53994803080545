"""What earlier releases stored must open, and what cannot be opened must stay as it is."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from earful.jobs import database
from earful.jobs.store import Store
from harness import spoken
from tests.jobs.test_jobs import result, serving
from tests.server.helpers import HELLO, error_of

# One data folder for each released format. They are never rewritten.
RELEASES = sorted((Path(__file__).parent / "formats").iterdir())


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(RELEASES[-1], tmp_path / "data")


def test_the_current_format_has_a_fixture():
    assert [path.name for path in RELEASES] == [str(n + 1) for n in range(len(database.MIGRATIONS))]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_data_folder_opens_whole(tmp_path, release):
    expected = json.loads((release / "expected.json").read_text())
    with serving(shutil.copytree(release, tmp_path / "data"), "--job-retention", 1e9) as server:
        for name, job in expected["jobs"].items():
            if name == "done":
                fields = {"timestamp_granularities": ["word", "segment"]}
                body = result(server, job, **fields).json()
                # Replies have gained these two fields since the first folder was made.
                expected["transcript"].setdefault("skipped", [])
                for word, before in zip(
                    body["words"], expected["transcript"]["words"], strict=True
                ):
                    assert 0 < word["probability"] <= 1
                    before.setdefault("probability", word["probability"])
                assert body == expected["transcript"]
                assert server.http.get(job).json()["metadata"] == expected.get("metadata", {})
            elif name == "interrupted":
                assert spoken.landmarks_in(result(server, job).text) == expected["landmarks"]
            elif name == "retriable":
                assert server.http.post(f"{job}/retry").status_code == 202
                assert "welcome" in result(server, job).text
            else:
                assert server.http.get(job).json()["status"] == name
                error_of(server.http.post(f"{job}/retry"), 409)
        if erased := expected.get("erased"):
            assert server.http.get("/v1/jobs", params={"after": erased}).json()["data"]


@pytest.mark.parametrize(
    "trouble", ["newer release", "damaged", "not a database", "Not a directory"]
)
def test_a_store_that_cannot_be_used_is_explained_and_left_alone(folder, trouble):
    path = folder / "jobs.sqlite"
    if trouble == "newer release":
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 99")
    elif trouble == "damaged":
        path.write_bytes(path.read_bytes()[:4096] + b"\xff" * 4096 + path.read_bytes()[8192:])
    else:
        path.write_text("Dear diary, " * 100)
    before = {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}
    with serving(path / "data" if trouble == "Not a directory" else folder) as server:
        assert trouble in error_of(server.post(HELLO, route="/v1/jobs"), 503)["message"]
        assert trouble in error_of(server.http.get("/v1/jobs"), 503)["message"]
        assert "welcome" in server.transcribe(HELLO)["text"]
        assert server.log.count("jobs are on hold") == 1
    assert {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()} == before


@pytest.mark.parametrize("release", RELEASES[:2], ids=lambda path: path.name)
def test_an_old_job_keeps_its_text_so_far_and_the_first_of_too_many_keywords(tmp_path, release):
    folder = shutil.copytree(release, tmp_path / "data")
    terms = [f"term{number}" for number in range(5000)]
    with contextlib.closing(sqlite3.connect(folder / "jobs.sqlite")) as db, db:
        change = "request = json_set(request, '$.options.keywords', json(?)), position_s = 60"
        db.execute(f"UPDATE jobs SET {change} WHERE status = 'queued'", (json.dumps(terms),))
    store = Store(folder)
    (job,) = store.select("status = 'queued'")
    kept = store.request(job).options.keywords
    assert list(kept) == terms[: len(kept)] != []
    assert "garden" in store.segments_so_far(job, 0)[0]["text"]


def test_a_migration_applies_whole_or_not_at_all(folder, monkeypatch):
    jobs, released = Store(folder).select("1"), database.MIGRATIONS
    monkeypatch.setattr(database, "MIGRATIONS", [*released, ["CREATE TABLE later (a)", "NONSENSE"]])
    with pytest.raises(database.StorageError):
        Store(folder)
    monkeypatch.setattr(database, "MIGRATIONS", [*released, ["CREATE TABLE later (a)"]])
    assert (
        Store(folder).select("1")
        == Store(folder).select("NOT EXISTS (SELECT a FROM later)")
        == jobs
    )
