"""`auto` and Parakeet with their real weights, through a real server."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import corpus, numerals, spoken
from harness.audio import read_samples, silence, wav
from harness.server import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def speech(real_speech):
    return corpus.corpus_folder()


def texts_of(server, paths, **fields):
    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(lambda path: server.transcribe(path, **fields)["text"], paths))


def test_parakeets_word_errors(auto_server, real_speech):
    """It gets 3.2% on these clips. Rounding moves that by a few words, of 800."""
    clips = real_speech("clips", 36)
    texts = texts_of(auto_server, [clip.path for clip in clips], model="parakeet")
    assert corpus.clips_error_rate(clips, texts) < 4.0


def test_callers_get_their_numerals(auto_server, speech):
    paths, wanted = zip(*numerals.callers()[::3], strict=True)
    assert numerals.percent_right(wanted, texts_of(auto_server, paths)) > 80
    assert (
        "fifty percent"
        in texts_of(auto_server, [speech / "callers/bright-john.ogg"], verbatim=True)[0]
    )


@pytest.mark.parametrize("field", ["keywords", "prompt"])
def test_terms_come_by_either_field_and_only_where_spoken(auto_server, speech, field):
    hints = {field: "Katelyn, Earful, LiveKit, Pipecat, Siobhan"}
    paths = [speech / "callers/brand-john.ogg", speech / "callers/timer-john.ogg"]
    brands, timer = texts_of(auto_server, paths, **hints)
    assert brands == "Ask Katelyn whether Earful works with LiveKit and Pipecat."
    assert timer == "Set a timer for 25 minutes."


def test_short_speech_keeps_its_language_and_its_case(auto_server, speech):
    german = read_samples(speech / "spontaneous/de-sps-03.flac")[800:17120]
    reply = auto_server.transcribe(wav(np.pad(german, (3200, 4800))), language="de")
    assert reply["text"].startswith("Fährst du")
    question = auto_server.transcribe(speech / "spontaneous/en-sps-23.flac")["text"]
    assert re.fullmatch(r"What is your favou?rite song\?", question)


def test_an_aside_stays_in_its_language(auto_server, speech):
    names = ("de-sps-07", "en-sps-03", "de-sps-01")
    parts = [read_samples(speech / f"spontaneous/{name}.flac") for name in names]
    audio = wav(np.concatenate([0.7 * part / np.abs(part).max() for part in parts]))
    assert re.search("Partnerin.*can you cook.*Welche Farbe", auto_server.transcribe(audio)["text"])


def test_a_job_that_changes_language_changes_model(auto_server, real_speech):
    japanese = next(clip for clip in real_speech("languages") if clip.language == "ja")
    english = spoken.in_a_row(["garden", "river", "doctor"])
    audio = wav(np.concatenate([english, silence(0.5), read_samples(japanese.path)]))
    job = f"/v1/jobs/{auto_server.post(audio, route='/v1/jobs').json()['id']}"
    wait_until(lambda: auto_server.http.get(job).json()["ended_at"])
    reply = auto_server.http.get(f"{job}/result", params={"response_format": "verbose_json"})
    assert reply.headers["x-earful-model"] == reply.json()["model"] == "parakeet, small"
    for segment in reply.json()["segments"]:
        is_english = segment["start"] < len(english) / 16_000
        expected = ("parakeet", "en") if is_english else ("small", "ja")
        assert (segment["model"], segment["language"]) == expected


def test_a_fluent_speaker_has_no_word_doubled_at_a_seam(auto_server, speech):
    sentences = [read_samples(speech / f"chapters/1272-128104-000{n}.flac") for n in (6, 7, 8)]
    fluent = np.concatenate([each[8000:-8000] for each in sentences])
    whole, cut = (
        auto_server.transcribe(wav(fluent), language="en", vad_max_speech_duration_s=longest_s)
        for longest_s in (30, 8)
    )
    assert corpus.error_rate([whole["text"]], [cut["text"]]) < 6


def test_only_a_guessed_last_word_is_dropped(auto_server):
    garden, river = texts_of(auto_server, [spoken.PATHS["garden"], spoken.PATHS["river"]])
    assert garden.endswith("the sun went down.") and river.endswith("along the river.")


def test_music_gives_no_text(auto_server, speech):
    trumpet = speech / "nonspeech/trumpet.ogg"
    assert [auto_server.transcribe(trumpet, vad=vad)["text"] for vad in (True, False)] == ["", ""]
