import json
import os
import pty
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from earful import __version__
from earful.models.store.locate import locate
from harness import spoken
from harness.audio import silence, wav
from harness.server import wait_until
from tests.programs import EARFUL, earful

TRANSCRIBE = ("transcribe", "--model", "tiny")


def test_version_and_help_import_nothing_heavy():
    assert earful("--version").stdout == f"earful {__version__}\n"
    traced = subprocess.run(
        [sys.executable, "-X", "importtime", *EARFUL[1:], "serve", "--help"],
        capture_output=True,
        text=True,
    )
    assert "--max-queue" in traced.stdout and "--font-path" not in traced.stdout
    assert not any(name in traced.stderr for name in ("numpy", "fastapi", "onnx"))
    assert "--font-path" in earful("serve", "--help-all").stdout


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("", 1, "COMMAND"),
        ("serve --prot 1", 1, "'--prot'; did you mean '--port'?"),
        ("transcribe a.wav --no-vda", 1, "did you mean '--no-vad'?"),
        ("serve --callback-url=x", 1, "'--callback-url=x' (see"),
        ("transcribe a.wav b.wav -o a.srt", 1, "names one srt file"),
        ("transcribe a.wav -o a.srt -f vtt", 1, "names one srt file"),
        ("serve --port http", 1, "--port must be a number"),
        ("serve -tdrz", 1, "tinydiarize is not supported"),
        ("serve -ps", 1, "--print-special is not supported"),
        ("serve --tmp-dir /no/such", 1, "not a folder"),
        ("serve --ssl-certfile /no/such", 1, "--ssl-certfile"),
        ("serve --port 0 -m models/ggml-none.bin --log-level error", 2, "no such file"),
        ("transcribe", 1, "name a file"),
        ("transcribe a.wav -f srt -f vtt", 1, "--output-dir"),
        ("transcribe a.wav -l klingon", 1, "klingon"),
        ("models remove", 1, "usage"),
    ],
)
def test_a_mistake_gets_one_line(line, code, cause):
    done = earful(*line.split())
    assert (done.returncode, done.stderr.count("\n")) == (code, 1)
    assert cause in done.stderr


def test_a_busy_port_and_variables():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = str(busy.getsockname()[1])
        done = earful("serve", env={"EARFUL_PORT": port})
    assert done.returncode == 4
    assert f"cannot listen on 127.0.0.1:{port}" in done.stderr
    assert (
        "EARFUL_WORKERS"
        in earful("serve", env={"EARFUL_WORKERS": "0", "EARFUL_PORT": "tcp://x:1"}).stderr
    )


def test_a_misspelt_variable_gets_the_nearest_name():
    foreign = {"EARFUL_URL": "x", "EARFUL_WYOMING_SERVICE_PORT": "1", "EARFUL_API_PORT": "tcp://x"}
    done = earful("models", env=foreign | {"EARFUL_LANGAUGE": "de", "EARFUL_PORT": "1"})
    assert (done.returncode, done.stderr.count("\n")) == (0, 1)
    assert "did you mean 'EARFUL_LANGUAGE'?" in done.stderr
    done = earful("serve", "--port", "0", env={"EARFUL_APIKEY": "secret"})
    assert (done.returncode, "did you mean 'EARFUL_API_KEY'?" in done.stderr) == (1, True)


def test_only_a_near_name_is_offered_for_a_field(server):
    reply = server.post(spoken.PATHS["yes"], route="/inference", callback_url="x", langauge="en")
    assert ["did you mean" in warning for warning in reply.json()["warnings"]] == [False, True]


def test_a_folder_with_a_bad_file(tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    (source / "day 2").mkdir(parents=True)
    for name, path in (("garden", "a.flac"), ("river", "a.mp3"), ("doctor", "day 2/blob")):
        shutil.copy(spoken.PATHS[name], source / path)
    (source / "broken.wav").write_text("no audio")
    (source / "notes.txt").write_text("left alone")
    command = (*TRANSCRIBE, source, "-o", out, "-f", "txt,srt")
    done = earful(*command)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (4, "", 1)
    assert "broken.wav" in done.stderr
    written = {
        str(p.relative_to(out)): spoken.landmarks_in(p.read_text()) for p in out.rglob("*.*")
    }
    stems = {"a.flac": ["garden"], "a.mp3": ["river"], "day 2/blob": ["doctor"]}
    assert written == {
        stem + end: heard for stem, heard in stems.items() for end in (".txt", ".srt")
    }


def test_standard_input_and_output_keep_order():
    done = earful(
        *TRANSCRIBE,
        spoken.PATHS["story"],
        "-f",
        "json",
        "-",
        input=wav(spoken.samples("yes")),
        text=False,
    )
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(line["file"], *spoken.landmarks_in(line["text"])) for line in lines] == [
        (str(spoken.PATHS["story"]), "story"),
        ("-", "yes"),
    ]
    assert (done.returncode, done.stderr) == (0, b"")


def test_several_texts_get_headings_and_a_warning_names_its_file(tmp_path):
    cut = tmp_path / "cut short.flac"
    cut.write_bytes(spoken.PATHS["river"].read_bytes()[:40_000])
    done = earful(*TRANSCRIBE, cut, spoken.PATHS["yes"])
    assert done.stdout.splitlines()[::2] == [f"==> {cut} <==", f"==> {spoken.PATHS['yes']} <=="]
    assert done.returncode == 0
    assert "cut short.flac': warning:" in done.stderr


def test_a_reader_that_leaves_early_is_no_failure():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*EARFUL, *TRANSCRIBE, spoken.PATHS["yes"]], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


# A script's background jobs start with SIGINT ignored.
with_and_without_sigint = pytest.mark.parametrize(
    "launcher", [[], ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]], ids=["plain", "background"]
)


@with_and_without_sigint
def test_sigterm_stops_a_transcription_and_keeps_what_was_finished(tmp_path, launcher):
    short, long, out = spoken.PATHS["garden"], tmp_path / "long.wav", tmp_path / "out"
    long.write_bytes(wav(spoken.in_a_row(spoken.SENTENCES * 100, 0.3)))
    command = [*launcher, *EARFUL, *TRANSCRIBE, short, long, "--output-dir", out]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        wait_until(lambda: list(out.glob("garden.*")))
        process.send_signal(signal.SIGTERM)
        assert b"Traceback" not in process.stderr.read()
        assert process.wait() == 130
    assert [path.name for path in out.iterdir()] == ["garden.txt"]


@with_and_without_sigint
def test_an_interrupted_command_exits_with_130_and_leaves_no_file(
    tmp_path, tmp_path_factory, launcher
):
    command = [*launcher, *EARFUL, "quantize", "tiny", tmp_path / "model.bin"]
    # The quantizer stalls as it loads, so the file is still half written when the signal comes.
    modules = tmp_path_factory.mktemp("modules")
    (modules / "transcribe_cpp.py").write_text("import time\ntime.sleep(200)\n")
    env = os.environ | {"PYTHONPATH": str(modules)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=env) as process:
        wait_until(lambda: list(tmp_path.iterdir()))
        process.send_signal(signal.SIGTERM)
        assert (process.stderr.read(), process.wait()) == (b"", 130)
    assert list(tmp_path.iterdir()) == []


def test_a_terminal_gets_a_progress_bar():
    screen, terminal = pty.openpty()
    pipes = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": terminal}
    done = earful(*TRANSCRIBE, spoken.PATHS["story"], env={"TERM": "xterm"}, **pipes)
    shown = os.read(screen, 1 << 16).decode()
    assert "x real time" in shown and "left" in shown
    assert done.stdout.startswith("When the winter")


def test_stdin_dialogue(tmp_path):
    spaced, quiet = tmp_path / "my voice note.flac", tmp_path / "quiet.wav"
    shutil.copy(spoken.PATHS["river"], spaced)
    quiet.write_bytes(wav(silence(1)))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*EARFUL, *TRANSCRIBE, "--stdin"], **pipes) as process:

        def ask(line):
            process.stdin.write(line.encode())
            process.stdin.flush()
            answer = process.stdout.readline().decode()
            assert process.stdout.readline() == b"__VOXTRAL_END__\n"
            return answer

        assert process.stdout.readline() == b"__VOXTRAL_READY__\n"
        assert "along the river" in ask(f"{spaced}\n")
        assert ask("\n/no/such.wav\n") == "[error] transcription failed for: /no/such.wav\n"
        assert "in the garden" in ask(f"{spoken.PATHS['garden']} \r\n")
        assert ask(f"{quiet}\n") == "[no-transcript]\n"
        assert process.communicate() == (b"", b"")
        assert process.returncode == 0


def test_the_dialogue_logs_causes_and_warnings_when_asked():
    flags = ["--stdin", "--log-level", "info", "--max-tokens", 2]
    done = earful(*TRANSCRIBE, *flags, input=f"/no/such.wav\n{spoken.PATHS['garden']}\n")
    assert "No such file" in done.stderr
    assert "garden.flac': " in done.stderr and "max_tokens" in done.stderr


def test_models_are_listed_downloaded_and_removed(tmp_path):
    repository = locate("tiny").parents[1]
    shutil.copytree(repository, tmp_path / "hub" / repository.name, symlinks=True)
    env = {"HF_HUB_CACHE": str(tmp_path / "hub"), "EARFUL_CACHE_DIR": str(tmp_path / "cache")}
    assert earful("models", "download", "tiny", env=env).stdout.startswith(str(tmp_path))
    earful(*TRANSCRIBE, spoken.PATHS["yes"], env=env)
    name, downloaded, _, converted, _ = earful("models", env=env).stdout.splitlines()[1].split()
    assert name == "openai/whisper-tiny" and int(downloaded) > 150 and int(converted) > 50
    assert earful("models", "remove", "tiny", env=env).returncode == 0
    assert not list(tmp_path.glob("cache/*/*")) and not list(tmp_path.glob("hub/models--*"))
    assert "not cached" in earful("models", "remove", "tiny", env=env).stderr
