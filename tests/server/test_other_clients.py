import json
import shutil
import subprocess
import sys
from pathlib import Path

from harness import spoken
from harness.server import Server
from tests.programs import needs_program

NODE_SDK = "openai@7.79.0"


def test_node_sdk(server, tmp_path):
    install = [
        needs_program("npm"),
        "install",
        "--prefix",
        tmp_path,
        "--no-audit",
        "--no-fund",
        NODE_SDK,
    ]
    subprocess.run(install, check=True, capture_output=True)
    script = shutil.copy(Path(__file__).with_name("node_client.mjs"), tmp_path)
    command = [needs_program("node"), script, f"{server.url}/v1", spoken.PATHS["garden"]]
    found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert found["json"] == found["deltas"] == found["text"].strip() == spoken.TEXTS["garden"]
    assert found["words"][:2] == ["The", "children"]
    assert found["failure"] == [400, "language"]


def test_litellm(server, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or it fetches one on import
    import litellm

    with spoken.PATHS["garden"].open("rb") as file:
        reply = litellm.transcription(
            "openai/whisper-1", file, api_base=f"{server.url}/v1", api_key="unused"
        )
    assert reply.text == spoken.TEXTS["garden"]


def test_schemathesis_finds_no_server_error(tmp_path):
    # Offline, since /load would try to download any name that looks like a hub id.
    with Server("--model", "tiny", env={"HF_HUB_OFFLINE": "1"}) as server:
        fields = server.http.get("/openapi.json").json()["paths"]["/v1/audio/transcriptions"][
            "post"
        ]
        form = fields["requestBody"]["content"]["multipart/form-data"]["schema"]["properties"]
        assert {"file", "response_format", "vad_threshold"} <= form.keys()
        command = [
            Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json",
            "--checks", "not_a_server_error", "--phases", "fuzzing",
            "--max-examples", "25", "--seed", "1",
        ]  # fmt: skip
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
        assert server.metric("requests_total", status="400") > 50
        assert server.metric("requests_total", status="500") == 0
