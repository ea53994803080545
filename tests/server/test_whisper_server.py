"""whisper-server's contract. The shapes here are those of whisper.cpp 1.9's real replies."""

import re

import numpy as np
import pytest

from earful.models.store.locate import locate
from harness import spoken
from harness.audio import wav
from harness.server import TRANSCRIPTIONS, Server
from tests.server.helpers import HELLO, THREE, error_of, three_windows

CLOCK = r"\d\d:\d\d:\d\d[,.]\d{3}"
EVERY_FLAG = """
    -t 2 -p 1 -ot 0 -on 4 -d 0 -mc -1 -ml 0 -sow -bo 2 -bs -1 -ac 512 -wt 0.01 -et 2.4 -lpt -1
    -debug -nf -pc -pr -pp -l en --prompt Hello. --carry-initial-prompt -oved CPU -dtw tiny
    --duration 0 --convert -nc
    -sns -nth 0.6 -ng -dev 0 -fa -nfa --flash-attn --no-flash-attn -nlp -fp font.ttf --vad
    -vm models/ggml-silero-v6.2.0.bin -vt 0.5 -vspd 250 -vsd 100 -vmsd 3.4e38 -vp 30 -vo 0.1
    --host 127.0.0.1 --max-tokens 4096 --gpu none --log-level warn
"""


def infer(server, audio=HELLO, **fields):
    return server.post(audio, "/inference", **fields)


def test_duration_cuts_the_recording_only_on_this_route(server):
    assert spoken.landmarks_in(infer(server, three_windows(), duration=4000).text) == ["garden"]
    assert spoken.landmarks_in(server.post(three_windows(), duration=4000).text) == THREE


def test_json_and_text(server):
    body = infer(server, three_windows(), response_format="unheard of").json()
    assert list(body) == ["text"]
    assert re.fullmatch(r"( [^\n]+\n){3}", body["text"])
    assert spoken.landmarks_in(body["text"]) == THREE
    text = infer(server, spoken.PATHS["river"], response_format="text")
    assert text.text == f" {spoken.TEXTS['river']}\n"
    assert text.headers["content-type"] == "text/plain; charset=utf-8"


def test_subtitles(server):
    srt = infer(server, response_format="srt", offset_n=6)
    assert re.fullmatch(rf"7\n{CLOCK} --> {CLOCK}\n [^\n]+meeting\.\n\n", srt.text)
    assert srt.headers["content-type"] == "application/x-subrip"
    vtt = infer(server, response_format="vtt", max_len=12, split_on_word="true")
    assert vtt.headers["content-type"].startswith("text/vtt")
    assert re.fullmatch(rf"WEBVTT\n\n({CLOCK} --> {CLOCK}\n [^\n]{{1,12}}\n\n){{3,4}}", vtt.text)


def test_verbose_json(server):
    body = infer(server, response_format="verbose_json").json()
    detection = {"detected_language", "detected_language_probability", "language_probabilities"}
    assert body.keys() == {"task", "language", "duration", "text", "segments"} | detection
    assert body["language_probabilities"]["en"] == body["detected_language_probability"] > 0.8
    (segment,) = body["segments"]
    scores = {"temperature", "avg_logprob", "no_speech_prob"}
    assert segment.keys() == {"id", "text", "start", "end", "tokens", "words"} | scores
    assert segment["words"][0].keys() == {"word", "start", "end", "t_dtw", "probability"}
    bare = infer(
        server, response_format="verbose_json", no_timestamps="1", no_language_probabilities="y"
    ).json()
    assert not detection & bare.keys()
    assert bare["segments"][0].keys() == {"id", "text", "tokens", "words"} | scores
    assert bare["segments"][0]["words"][0].keys() == {"word", "probability"}


def test_detect_language_only(server):
    body = infer(server, response_format="verbose_json", detect_language="true").json()
    assert (body["text"], body["segments"], body["detected_language"]) == ("", [], "english")


def test_diarize(server):
    sides = [(1, 0.1), (0.1, 1), (1, 1)]
    call = wav(
        *(np.outer(spoken.in_a_row([n], 3), side) for n, side in zip(THREE, sides, strict=True))
    )
    assert re.findall(
        r"(?m)^\(speaker (.)\) ", infer(server, call, diarize="true").json()["text"]
    ) == list("01?")
    assert (
        "\n<v Speaker1> A small" in infer(server, call, diarize="true", response_format="vtt").text
    )


def test_nothing_that_changes_results_is_silently_ignored(server):
    assert "audio_ctx has no effect" in infer(server, audio_ctx=512).json()["warnings"][0]
    for fields, cause in (
        ({"tinydiarize": "true"}, "not supported"),
        ({"best_of": "x"}, "best_of"),
    ):
        reply = infer(server, **fields)
        assert reply.status_code == 400
        assert cause in reply.json()["error"]


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    public = tmp_path_factory.mktemp("public")
    (public / "index.html").write_text("<h1>Mine</h1>")
    (public / "tuned").symlink_to(locate("tiny"))
    with Server(
        "-m", "tiny", "-m", public / "tuned", *EVERY_FLAG.split(), "--public", public,
        "--request-path", "/stt/", "--inference-path", "listen",
    ) as server:  # fmt: skip
        yield server


def test_an_existing_command_line_starts_and_sets_the_defaults(migrated):
    assert migrated.post(HELLO, "/listen", response_format="srt").text.startswith("5\n")
    assert migrated.http.get("/").text == "<h1>Mine</h1>"
    assert migrated.http.get("/tuned/config.json").status_code == 404  # a link out of the folder
    assert migrated.http.head("/health").status_code == 200
    assert "built-in Silero" in migrated.log and "audio_ctx has no effect" in migrated.log


def test_several_models(migrated):
    assert len(migrated.http.get("/v1/models").json()["data"]) == 2
    assert migrated.http.get("/v1/models/tuned").json()["id"] == "tuned"
    assert "welcome" in migrated.transcribe(HELLO, model="tuned")["text"]
    assert error_of(migrated.post(HELLO, model="large"), 404)["code"] == "model_not_found"


def test_inference_path_on_the_openai_route():
    with Server(
        "-m", "tiny", "--inference-path", TRANSCRIPTIONS, env={"EARFUL_MAX_LEN": "12"}
    ) as server:
        body = server.transcribe(HELLO, response_format="verbose_json", no_fallback="true")
        assert len(body["segments"]) in (3, 4) and "seek" in body["segments"][0]
        assert server.post(HELLO, "/inference").status_code == 404
