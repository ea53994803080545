"""Other services' clients transcribe real speech, with nothing changed but their URL."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import agents
from harness.audio import silence, wav
from harness.models.voice_model import embedding_model
from harness.relay import Relay
from harness.server import Server, wait_until
from tests import programs
from tests.doors.conftest import KEY
from tests.speakers.conftest import clip

pytestmark = pytest.mark.slow

MAN, WOMAN, THE_SAME_MAN = "3005-163389-0002", "3331-159605-0001", "3005-163389-0007"
AS_MULAW = "-ar 8000 -f mulaw"
CALLERS = {
    name: [(f"{name}_openai", {}), (f"{name}_deepgram", {}), (f"{name}_deepgram", {"flux": True})]
    for name in ("pipecat", "livekit")
}
CALLERS["pipecat"].append(("pipecat_mistral", {}))
CALLERS["sdks"] = [("sdk_call", {"sdk": name}) for name in ("deepgram", "flux", "mistral")]


@pytest.fixture(scope="module", autouse=True)
def installed(real_speech):
    if not agents.PYTHON.exists():
        programs.skip_except_in_ci("`make test-slow` installs the voice agents' clients")


@pytest.fixture(scope="module")
def with_voices():
    flags = ("--api-key", KEY, "--allow-url", "127.0.0.1", "--speaker-model", embedding_model())
    with Server("--model", "tiny", *flags) as running:
        yield running


@pytest.fixture
def run_sdk(with_voices, site, ffmpeg, tmp_path):
    """A man says "awful", and then a woman says "credit"."""
    (tmp_path / "audio").write_bytes(wav(clip(MAN), silence(1.5), clip(WOMAN), silence(1.5)))
    (tmp_path / "voice").write_bytes(wav(clip(THE_SAME_MAN)))
    ffmpeg(f"-i audio {AS_MULAW} mulaw")
    settings = {name: str(tmp_path / name) for name in ("audio", "voice", "mulaw")}
    settings |= {"key": KEY, "url": f"{site.url}/hello.wav", "callback": f"{site.url}/sdk"}
    return lambda program: agents.call(program, with_voices, [], "", **settings)


def who_speaks(parts, text, speaker):
    return [p[speaker] for word in ("awful", "credit") for p in parts if word in p[text].lower()]


def test_deepgrams_sdk(run_sdk, site):
    found = run_sdk("deepgram_sdk")
    best = {n: found[n]["results"]["channels"][0]["alternatives"][0] for n in ("url", "mulaw")}
    assert "welcome" in best["url"]["transcript"]
    assert who_speaks(best["mulaw"]["words"], "word", "word") == ["awful", "credit"]
    assert who_speaks(found["file"]["results"]["utterances"], "transcript", "speaker") == [0, 1]
    assert found["later"]["request_id"].encode() in site.calls_to("/sdk")[0].body
    kinds = {"ConfigureSuccess", "SpeechStarted", "Results", "UtteranceEnd", "Metadata"}
    assert {message["type"] for message in found["listen"]} == kinds
    finals = [m["channel"]["alternatives"][0] for m in found["listen"] if m.get("is_final")]
    assert who_speaks([w for each in finals for w in each["words"]], "word", "speaker") == [0, 1]
    kinds = {"Connected", "Warning", "ConfigureSuccess", "TurnInfo"}
    assert {message["type"] for message in found["flux"]} == kinds
    ends = [message for message in found["flux"] if message.get("event") == "EndOfTurn"]
    first, second = who_speaks(ends, "transcript", "turn_index")
    assert first < second


def test_mistrals_sdk(run_sdk):
    found = run_sdk("mistral_sdk")
    assert (found["url"]["language"], "welcome" in found["url"]["text"]) == ("en", True)
    assert [each["text"].strip() for each in found["words"]["segments"]] == found["words"][
        "text"
    ].split()
    assert who_speaks(found["speakers"]["segments"], "text", "speaker_id") == ["Tom", "A"]
    (model,) = found["models"]
    assert model["capabilities"]["audio_transcription"]
    for events, speakers in ((found["stream"], ["A", "B"]), (found["live"], ["Tom", "A"])):
        segments = [each for each in events if each["type"] == "transcription.segment"]
        assert who_speaks(segments, "text", "speaker_id") == speakers
        assert "".join(each["text"] for each in segments).strip() == events[-1]["text"]
    assert {"turn.start", "turn.end"} < {each["type"] for each in found["live"]}


@pytest.mark.parametrize("kind", CALLERS)
def test_a_telephone_call_goes_on_across_a_restart(kind, ffmpeg, tmp_path):
    """The caller repeats a sentence, until a word comes as only the second server writes it."""
    (tmp_path / "audio").write_bytes(wav(silence(1), clip(MAN), silence(1.5)))
    ffmpeg(f"-i audio {AS_MULAW} mulaw")
    samples = np.frombuffer(ffmpeg(f"{AS_MULAW} -i mulaw -f f32le -"), np.float32)
    with (
        Server("--model", "tiny") as first,
        Server("--model", "tiny", "--replacements", "awful=restarted") as second,
        Relay(first) as relay,
        ThreadPoolExecutor() as threads,
    ):
        calls = [
            threads.submit(agents.call, program, relay, samples, "restarted", 8000, True, **own)
            for program, own in CALLERS[kind]
        ]

        def all_have_text():
            whole = (b"awful" in reply and b"comfortable" in reply for reply in relay.replies)
            return sum(whole) == len(calls)

        wait_until(lambda: all_have_text() or any(call.done() for call in calls), 200)
        relay.server = second
        first.process.terminate()
        texts = [" ".join(call.result()) for call in calls]
    assert all("restarted" in text for text in texts), texts
    assert all("awful" in text for text in texts), texts
