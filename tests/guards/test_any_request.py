"""No audio, hint or option that passes the door makes the server fail."""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from earful import Options
from earful.request.fields import fields_of
from harness import spoken
from harness.audio import RATE, wav

HINTS = st.builds(
    str.__mul__,
    st.sampled_from(["and then we left ", 'a/b "C#" ', "会议", "<|en|> ", "🙂", "x,"]),
    st.sampled_from([0, 1, 70, 300]),
)
VALUES = {
    "language": ["en", "de", "zh-TW", "yue"],
    "languages": ["de en", "ja"],
    "script": ["traditional"],
    "region": ["BR"],
    "replacements": ["the=a", "farmer="],
    "temperature": [0.5, 2],
    "temperature_inc": [0, 1],
    "beam_size": [-1, 2],
    "best_of": [2],
    "max_context": [-1, 1, 500],
    "max_tokens": [1, 5],
    "streaming_delay_ms": [480],
    "compression_ratio_threshold": [0, 1],
    "entropy_threshold": [9],
    "logprob_threshold": [-99, 0],
    "no_speech_threshold": [0, 1],
    "vad_threshold": [0, 0.99, 1],
    "vad_min_speech_duration_ms": [0, 5000],
    "vad_min_silence_duration_ms": [0, 100],
    "vad_max_speech_duration_s": [1],
    "vad_speech_pad_ms": [0, 10_000],
    "vad_samples_overlap": [5],
    "track": [0, "all"],
    "speakers": ["auto", "channels", "voices"],
    "min_speakers": [2],
    "max_speakers": [1],
    "known_speaker_names": ["Ann"],
    "known_speaker_references": ["data:;base64,AAAA"],
    "offset_ms": [990, 60_000],
    "duration_ms": [1, 700],
    "encoding": ["mulaw"],
    "sample_rate": [16_000],
    "channels": [2],
    "max_line_length": [1],
    "max_line_count": [1],
    "align": ["The old farmer", "Ann: nothing like it\n\n1 2 3"],
    "title": ["<b> & \x0b"],
    "date": ["3 May"],
    "response_format": ["text", "srt", "vtt", "verbose_json", "diarized_json", "rttm", "docx"],
}
DEFAULTS = {name: getattr(Options(), name) for name in fields_of(Options)}
SWITCHES = {name: [not value] for name, value in DEFAULTS.items() if isinstance(value, bool)}
CHOICES = [(name, value) for name, values in (VALUES | SWITCHES).items() for value in values]


def test_every_option_is_tried():
    assert set(DEFAULTS) <= {*VALUES, *SWITCHES, "prompt", "keywords"}


@settings(max_examples=25)
@given(
    st.sampled_from([0.01, 0.3, 1.0, 1.8, 3.0]),
    HINTS,
    HINTS,
    st.lists(st.sampled_from(CHOICES), max_size=5).map(dict),
)
@example(1.6, "and then we left " * 300, "", {})
@example(0.6, "", "Fuchs,Shimerda," * 40, {"word_timestamps": True, "beam_size": 2})
def test_never_a_5xx(server, seconds, prompt, keywords, fields):
    mono = spoken.samples("story")[: round(seconds * RATE)]
    audio = wav(np.stack([mono, mono[::-1] * 0.1], axis=1))
    fields = {"temperature_inc": 0.5} | fields  # fewer retries keep the test short
    reply = server.post(audio, prompt=prompt, keywords=keywords, **fields)
    assert reply.status_code in (200, 400), reply.text
    if reply.status_code == 200 and reply.text.startswith("{"):
        for span in reply.json().get("skipped", ()):
            assert 0 <= span["start"] <= span["end"] <= reply.json()["duration"] + 0.001


def test_a_short_window_with_all_the_context_that_fits(tiny):
    names = [*spoken.SENTENCES, "story"] * 3
    audio = wav(spoken.in_a_row(names), np.zeros(3 * RATE), spoken.samples("yes"))
    assert spoken.landmarks_in(tiny.transcribe(audio, max_context=-1).text) == [*names, "yes"]
