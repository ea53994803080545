"""Requests that are nearly right work, or say what is wrong."""

import gzip
import json
import zlib

import httpx
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful import OptionError, Options
from earful.request.settings import ServerSettings
from earful.server.body.compression import Inflater
from earful.server.body.form import Form
from harness import spoken
from harness.server import TRANSCRIPTIONS, wait_until
from tests.peers import KEY
from tests.server.helpers import error_of

YES = spoken.PATHS["yes"].read_bytes()
GZIP = {"content-encoding": "gzip"}
# Every form field that whisper-server's source reads, in version 1.9 or before.
WHISPER_SERVER_FIELDS = """
    offset_t=0 offset_n=0 duration=0 max_context=0 max_len=0 best_of=2 beam_size=-1 audio_ctx=0
    word_thold=0.01 entropy_thold=2.4 logprob_thold=-1 no_speech_thold=0.6 debug_mode=false
    translate=false diarize=false tinydiarize=false split_on_word=false no_timestamps=false
    token_timestamps=true language=en detect_language=false prompt= carry_initial_prompt=false
    response_format=json temperature=0 temperature_inc=0.2 suppress_non_speech=true
    suppress_nst=true vad=true vad_threshold=0.5 vad_min_speech_duration_ms=250.0
    vad_min_silence_duration_ms=100 vad_max_speech_duration_s=30 vad_speech_pad_ms=30
    vad_samples_overlap=0.1 no_language_probabilities=false no_context=true
"""


def options_of(**fields):
    return Form.of_query(fields.items(), ServerSettings()).options_over(Options())


def test_other_servers_spellings_are_honoured():
    assert options_of(
        task="Translate", hotwords="Ann, Bo", keywords="Cy", initial_prompt="Hi.", language="ger",
        temperature="0,25", vad_threshold=",5",
    ) == Options(
        translate=True, keywords=("Ann", "Bo", "Cy"), prompt="Hi.", language="de", temperature=0.25
    )  # fmt: skip
    for fields, cause in (({"task": "summary"}, "one of"), ({"max_tokens": "1,000"}, "thousands")):
        with pytest.raises(OptionError, match=cause):
            options_of(**fields)


def test_task_translates(server, real_speech):
    clip = real_speech("languages")[0]
    said = server.transcribe(clip.path, task="translate", duration_ms=6000)["text"]
    assert said == server.transcribe(clip.path, translate=True, duration_ms=6000)["text"]
    assert {"the", "a", "is", "are", "of"} & set(said.lower().split())


def test_an_unknown_field_gets_a_warning_with_the_nearest_name(server):
    assert server.transcribe(YES, langauge="de", hotword="x", zzz=1)["warnings"] == [
        "field 'langauge' is unknown and was ignored; did you mean 'language'?",
        "field 'hotword' is unknown and was ignored; did you mean 'keywords'?",
        "field 'zzz' is unknown and was ignored",
    ]
    many = {f"{number}{'ü' * 1000}": "1" for number in range(900)}
    reply = server.post(YES, response_format="tsv", **many)
    assert json.loads(reply.headers["x-earful-warnings"])[-1].startswith("895 more")
    assert len(reply.headers["x-earful-warnings"]) < 2500
    job = server.post(YES, "/v1/jobs", promt="x").json()
    assert "'prompt'?" in job["warnings"][0]
    route = f"/v1/jobs/{job['id']}"
    wait_until(lambda: server.http.get(route).json()["status"] == "done")
    late = server.http.get(f"{route}/result?respons_format=srt").json()["warnings"]
    assert (late[0], "'response_format'?" in late[1]) == (job["warnings"][0], True)
    server.http.delete(route)


def test_every_field_of_whisper_server_is_known(server):
    fields = dict(pair.split("=") for pair in WHISPER_SERVER_FIELDS.split())
    assert server.post(YES, "/inference", **fields).json().keys() == {"text"}


def test_a_gzip_body_is_held_to_the_same_limits(keyed):
    form = httpx.Request("POST", "/", files={"file": YES})
    packed, headers = gzip.compress(form.read()), {"content-type": form.headers["content-type"]}

    def post(content, headers):
        return keyed.http.post(TRANSCRIPTIONS, content=content, headers=headers)

    assert post(packed, headers | GZIP).json()["text"].startswith("Yes")
    assert "--max-upload" in error_of(post(gzip.compress(bytes(3 << 20)), GZIP), 413)["message"]
    assert "before its end" in error_of(post(packed[:-9], headers | GZIP), 400)["message"]
    assert "not valid gzip" in error_of(post(YES, GZIP), 400)["message"]
    assert "use gzip" in error_of(post(YES, {"content-encoding": "br"}), 400)["message"]


@given(
    st.lists(
        st.binary() | st.sampled_from([bytes(1 << 18), bytes(600_000)]), min_size=1, max_size=2
    ),
    st.sampled_from([gzip.compress, zlib.compress]),
    st.integers(1, 700),
)
def test_a_body_unpacks_whole_however_it_is_cut(members, compress, step):
    packed, inflater = b"".join(compress(each, 1) for each in members), Inflater()
    chunks = (packed[start : start + step] for start in range(0, len(packed), step))
    assert b"".join(b for chunk in chunks for b in inflater.blocks(chunk)) == b"".join(members)
    inflater.finish()


@pytest.mark.parametrize("ending", ["", "/v1/v1"])
def test_a_base_url_with_v1_missing_or_doubled_works(keyed, ending):
    with openai.OpenAI(base_url=keyed.url + ending, api_key=KEY) as client:
        text = client.audio.transcriptions.create(model="m", file=YES, response_format="markdown")
        assert text.startswith("# upload\n\n**[0:00]** Yes")
        with client.realtime.connect(model="m") as connection:
            assert connection.recv().type == "session.created"
    assert httpx.get(f"{keyed.url}{ending}/models").status_code == 401
    assert keyed.http.get(f"{ending}/health").json() == {"status": "ok"}
