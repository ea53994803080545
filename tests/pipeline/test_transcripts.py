"""What the pipeline makes of speech, through the Python API."""

import asyncio
import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import earful
from earful.models.store.locate import locate
from harness import corpus, spoken
from harness.audio import RATE, silence, wav


def heard(transcript):
    return spoken.landmarks_in(transcript.text)


def test_every_kind_of_input(tiny, tmp_path):
    data, path = wav(spoken.samples("hello")), tmp_path / "Réunion 会議 (1).MP3"
    path.write_bytes(data)
    reader, writer = os.pipe()
    with ThreadPoolExecutor(5) as threads, open(reader, "rb") as pipe:
        threads.submit(lambda: (os.write(writer, data), os.close(writer)))
        inputs = [path, str(path), data, io.BytesIO(data), pipe, spoken.samples("hello")]
        texts = {transcript.text for transcript in threads.map(tiny.transcribe, inputs)}
    assert {corpus.normalized(text) for text in texts} == {"hello and welcome to the meeting"}


def test_works_inside_an_event_loop_and_a_stream_can_be_abandoned(tiny):
    async def first_segment():
        return next(tiny.stream(wav(*[spoken.in_a_row(spoken.SENTENCES, 3)] * 5)))

    assert spoken.landmarks_in(asyncio.run(first_segment()).text) == ["garden"]
    assert tiny._lineup.main.running == tiny._lineup.waiting == 0


@pytest.mark.parametrize(
    "options", [{}, {"word_timestamps": True}, {"vad": False, "max_context": -1}], ids=str
)
def test_a_long_recording_is_whole_and_in_order(tiny, options):
    names = [*spoken.SENTENCES, "story", *spoken.SENTENCES[::-1]]
    transcript = tiny.transcribe(wav(spoken.in_a_row(names)), **options)
    assert heard(transcript) == names
    assert corpus.error_rate([" ".join(map(spoken.TEXTS.get, names))], [transcript.text]) < 8
    times = [time for segment in transcript.segments for time in (segment.start, segment.end)]
    assert times == sorted(times)
    assert transcript.language == "en"


def test_times_are_times_in_the_recording(tiny):
    garden, river = spoken.samples("garden"), spoken.samples("river")
    audio = wav(silence(40), garden, silence(60 - len(garden) / RATE), river, silence(3))
    transcript = tiny.transcribe(audio, word_timestamps=True)
    assert [s.start for s in transcript.segments] == pytest.approx([40, 100], abs=0.25)
    assert [s.end for s in transcript.segments] == pytest.approx([43, 102.7], abs=0.35)
    assert "".join(word.text for word in transcript.words).strip() == transcript.text
    (part,) = tiny.transcribe(audio, offset_ms=90_000).segments
    assert part.start == pytest.approx(100, abs=0.25)
    assert heard(tiny.transcribe(audio, duration_ms=50_000)) == ["garden"]


@pytest.mark.parametrize("options", [{}, {"segment_timestamps": True}], ids=str)
def test_real_repetition_is_kept(tiny, options):
    assert heard(tiny.transcribe(wav(spoken.in_a_row(["garden"] * 6)), **options)) == ["garden"] * 6


def test_a_lone_yes(tiny):
    audio = wav(silence(5), spoken.samples("yes"), silence(5))
    assert corpus.normalized(tiny.transcribe(audio, language="en").text) == "yes"


def chords(seconds):
    times = np.arange(seconds * RATE) / RATE
    notes = 220 * 2 ** (np.random.default_rng(0).integers(0, 12, (3, 2 * seconds)) / 12)
    tones = np.sin(2 * np.pi * np.repeat(notes, RATE // 2, axis=1) * times).sum(axis=0)
    return 0.2 * tones * np.exp(-4 * (times % 0.5))


@pytest.mark.parametrize(
    "options", [{}, {"prompt": "Thank you for coming."}, {"vad": False}], ids=str
)
def test_silence_noise_and_music_give_no_text(tiny, options):
    noise = np.random.default_rng(0).normal(0, 0.05, 4 * RATE)
    for sound in (silence(4), silence(0.02), noise, chords(4)):
        assert tiny.transcribe(wav(sound), **options).text == ""


def test_a_model_that_never_reports_silence_invents_no_text_either(tmp_path):
    """As turbo, which gives the no-speech token no chance. Here an unused token has its name."""
    for name in ("config.json", "generation_config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(locate("tiny") / name)
    tokenizer = (locate("tiny") / "tokenizer.json").read_text()
    swapped = tokenizer.replace("<|nocaptions|>", "<|unused|>")
    (tmp_path / "tokenizer.json").write_text(swapped.replace("<|startoflm|>", "<|nocaptions|>"))
    with earful.Transcriber(tmp_path, threads=1) as transcriber:
        (segment,) = transcriber.transcribe(spoken.PATHS["river"]).segments
        assert segment.text.strip() == spoken.TEXTS["river"]
        assert segment.no_speech_prob == pytest.approx(0, abs=1e-6)
        for prompt in ("", "Thank you for coming."):
            assert transcriber.transcribe(silence(4), vad=False, prompt=prompt).text == ""


def test_speech_detection_can_be_turned_off(tiny):
    audio = wav(spoken.samples("garden"))
    assert tiny.transcribe(audio, vad_min_speech_duration_ms=9000).text == ""
    assert heard(tiny.transcribe(audio, vad_min_speech_duration_ms=9000, vad=False)) == ["garden"]


def test_prompt_and_keywords_hold_for_every_window(tiny):
    audio = wav(spoken.in_a_row(["river", "doctor", "river"], 3))
    styled = tiny.transcribe(
        audio, prompt="so i said to him that we were all going to go there and he said no"
    )
    assert [segment.text[1].islower() for segment in styled.segments] == [True] * 3
    audio = wav(spoken.in_a_row(["doctor", "river", "doctor"], 3))
    assert tiny.transcribe(audio).text.count("Doctor") == 0
    assert tiny.transcribe(audio, keywords=["The Doctor", "Dalek"]).text.count("Doctor") == 2


@pytest.mark.parametrize("limit", [3, 12, 15])
def test_max_tokens_caps_the_whole_text_and_says_so(tiny, limit):
    audio = wav(spoken.in_a_row(["garden", "river", "doctor"], 3))
    transcript = tiny.transcribe(audio, max_tokens=limit, word_timestamps=True)
    assert sum(len(segment.tokens) for segment in transcript.segments) == limit
    assert transcript.truncated
    assert "max_tokens" in transcript.warnings[0]
    assert transcript.duration == pytest.approx(17.9, abs=0.1)
    assert "".join(word.text for word in transcript.words).strip() == transcript.text


def test_a_failed_attempt_is_retried_warmer_and_reproducibly(tiny):
    options = earful.Options(logprob_threshold=0, temperature=0.5, temperature_inc=0.5, best_of=2)
    first, second = (tiny.transcribe(spoken.PATHS["hello"], options) for _ in "ab")
    assert first.segments == second.segments
    assert first.segments[0].temperature >= 0.5


@pytest.mark.parametrize("option", ["split_channels", "diarize"])
def test_calls(tiny, option):
    turns = [("garden", 0), ("river", 1), ("doctor", 0), ("kitchen", 1)]
    audio = wav(*(np.outer(spoken.in_a_row([name], 0.8), np.eye(2)[side]) for name, side in turns))
    segments = tiny.transcribe(audio, **{option: True}).segments
    found = [(name, s.speaker) for s in segments for name in spoken.landmarks_in(s.text)]
    assert found == [(name, "AB"[side]) for name, side in turns]
    with pytest.raises(earful.OptionError, match="is mono"):
        tiny.transcribe(spoken.PATHS["yes"], speakers="channels", **{option: True})


@pytest.mark.parametrize(
    ("spelling", "code"),
    [("en-US", "en"), ("EN", "en"), (" English ", "en"), ("pt_BR", "pt"), ("zh-Hans-CN", "zh"),
     ("haitian creole", "ht"), ("nb", "no"), ("auto", None), ("", None)],
)  # fmt: skip
def test_language_spellings(spelling, code):
    assert earful.Options(language=spelling).language == code


@pytest.mark.parametrize(
    "bad",
    [{"language": "xx"}, {"beam_size": 99}, {"temperature": float("nan")}, {"vad": "no"},
     {"encoding": "mulaw"}, {"language": "en", "languages": ["de"]}],
    ids=str,
)  # fmt: skip
def test_bad_options_are_named(bad):
    with pytest.raises(earful.OptionError, match=next(iter(bad))):
        earful.Options(**bad)


def test_a_recording_past_the_limit_is_refused_before_any_work_unless_its_header_lies():
    data = wav(spoken.in_a_row(spoken.SENTENCES, 3))
    with earful.Transcriber("tiny", max_duration=20, threads=1) as transcriber:
        with pytest.raises(earful.EarfulError, match="longer than 20 s"):
            next(transcriber.stream(data))
        flac = spoken.PATHS["garden"].read_bytes()
        claims_hours = flac[:22] + b"\x7f\xff\xff\xff" + flac[26:]  # FLAC's sample count
        assert transcriber.transcribe(claims_hours).text == spoken.TEXTS["garden"]
