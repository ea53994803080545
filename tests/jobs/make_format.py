"""Writes the data folder of the current format: `python -m tests.jobs.make_format`."""

import json
import shutil
import tempfile
from pathlib import Path

from earful.jobs.database import MIGRATIONS
from harness import spoken
from harness.server import wait_until
from tests.jobs.test_jobs import ended, result, serving, stored, submit
from tests.server.helpers import HELLO, THREE, Switches, three_windows

METADATA = {"row": 7}
EARLIER_AUDIO = Path(__file__).parent / "formats/1/audio/job_33e08efb6fb8350a1e13d8a66d19106f"


def make(folder, switches):
    with serving(folder, "--job-tries", 1, env=switches.env) as server:
        jobs = {"done": submit(server, three_windows(), metadata=json.dumps(METADATA))}
        fields = {"timestamp_granularities": ["word", "segment"]}
        transcript = result(server, jobs["done"], **fields).json()
        assert spoken.landmarks_in(transcript["text"]) == THREE
        with switches.on("fail prompted windows"):
            jobs["retriable"] = submit(server, HELLO, prompt="Hello.")
            ended(server, jobs["retriable"])
        with switches.on("stand still"):
            jobs["cancelled"], erased = submit(server, HELLO), submit(server, HELLO)
            for job in (jobs["cancelled"], erased, erased):
                server.http.delete(job)
        jobs["interrupted"] = submit(server, EARLIER_AUDIO.read_bytes())
        wait_until(lambda: stored(folder, "SELECT 1 FROM windows"))
        with switches.on("stand still"):
            server.process.terminate()
            server.process.wait()
    assert stored(folder, "SELECT status FROM jobs")[-1] == ("queued",)
    shutil.rmtree(folder / "servers")
    (folder / "reserve").unlink()
    expected = {"jobs": jobs, "erased": erased.split("/")[-1], "landmarks": spoken.SENTENCES}
    expected["metadata"] = METADATA
    (folder / "expected.json").write_text(json.dumps(expected | {"transcript": transcript}) + "\n")


if __name__ == "__main__":
    target = Path(__file__).parent / "formats" / str(len(MIGRATIONS))
    target.mkdir()  # a released format is never written again
    with tempfile.TemporaryDirectory() as scratch:
        make(target, Switches(Path(scratch)))
