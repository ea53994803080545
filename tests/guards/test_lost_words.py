"""Speech that was heard is in the text, or the reply says where it was left out."""

import json
import re

import numpy as np
import pytest

import earful
from earful.models.store.locate import locate
from earful.models.whisper.from_hugging_face import read_whisper_folder
from harness import corpus, mixtures, spoken
from harness.audio import RATE, read_samples, silence, wav

GREETING = "Hello, how are you? Nice to meet you."


@pytest.fixture(scope="module")
def base():
    with earful.Transcriber("base", threads=1) as transcriber:
        yield transcriber


@pytest.fixture(scope="module")
def recorded(real_speech):
    paths = {
        clip.path.stem: clip.path
        for name in ("clips", "chapters", "languages", "nonspeech")
        for clip in real_speech(name)
    }
    return lambda *names: np.concatenate([read_samples(paths[name]) for name in names])


def test_speech_under_music_is_kept(base, recorded):
    speech = mixtures.at_level(recorded("1462-170138-0006"), 0.05)
    music = mixtures.at_level(recorded("brahms-strings")[: len(speech)], 0.07)
    assert re.search("first act .* well under.* interior", base.transcribe(speech + music).text)


def test_what_a_guard_drops_is_listed_in_every_format(server):
    """No text is this sure of itself, so the guard drops all that the detector is unsure of."""
    noise = np.random.default_rng(0).normal(0, 0.05, 4 * RATE)
    fields = {"vad": False, "no_speech_threshold": 0, "logprob_threshold": 0, "offset_ms": 2000}
    audio = wav(silence(2), noise)
    for route in ("/v1/audio/transcriptions", "/inference"):
        for response_format in ("json", "verbose_json", "text", "srt", "vtt"):
            reply = server.post(audio, route, response_format=response_format, **fields)
            assert json.loads(reply.headers["x-earful-warnings"]) == [
                "sound that may be speech was skipped: 0:02.0 to 0:06.0 (too unclear to transcribe)"
            ]
            if response_format.endswith("json"):
                skipped = {"start": 2.0, "end": 6.0, "reason": "too unclear to transcribe"}
                assert (reply.json()["text"], reply.json()["skipped"]) == ("", [skipped])


def test_verbose_json_says_that_nothing_was_skipped(server):
    assert server.transcribe(wav(silence(1)), response_format="verbose_json")["skipped"] == []


def test_speech_that_is_dropped_is_listed_at_its_time(tiny):
    audio = wav(silence(10), spoken.samples("garden"), silence(5))
    transcript = tiny.transcribe(audio, no_speech_threshold=0, logprob_threshold=0)
    (span,) = transcript.skipped
    assert transcript.text == ""
    assert (span.start, span.end) == pytest.approx((10, 13), abs=0.3)


@pytest.mark.parametrize("vad", [True, False])
def test_plain_silence_is_not_listed(tiny, vad):
    room_tone = np.random.default_rng(0).normal(0, 0.0005, 4 * RATE)
    for sound in (silence(4), room_tone):
        transcript = tiny.transcribe(wav(sound), vad=vad)
        assert (transcript.text, transcript.skipped, transcript.warnings) == ("", (), ())


def test_a_word_said_twenty_times_is_kept_with_its_neighbours(base):
    word = spoken.samples("river")[round(2.4 * RATE) :]
    repeats = np.tile(np.concatenate([word, silence(0.2)]), 20)
    audio = np.concatenate([spoken.in_a_row(["garden"]), repeats, spoken.samples("doctor")])
    transcript = base.transcribe(audio)
    names = spoken.landmarks_in(transcript.text)
    assert (names[0], names[-1]) == ("garden", "doctor")
    assert names.count("river") == pytest.approx(20, abs=4)
    assert {segment.temperature for segment in transcript.segments} == {0}


def test_a_phrase_said_twice_is_written_twice(base, recorded):
    assert base.transcribe(recorded("3005-163389-0001")).text.count("down the fence") == 2


def test_speech_that_timestamps_cover_but_the_text_leaves_out(base):
    audio = spoken.in_a_row(["garden"] * 6)
    transcript = base.transcribe(audio, segment_timestamps=True)
    assert spoken.landmarks_in(transcript.text) == ["garden"] * 6


@pytest.mark.parametrize(("count", "timed"), [(2, False), (5, True), (99, False)])
def test_a_prompt_that_holds_the_opening_words_does_not_swallow_them(base, recorded, count, timed):
    sentence = "It is much more desirable to be a private citizen, happy and carefree."
    prompt = " ".join(sentence.split()[:count])
    text = base.transcribe(
        recorded("5338-284437-0028"), prompt=prompt, segment_timestamps=timed
    ).text
    assert corpus.normalized(text) == corpus.normalized(sentence)


def test_only_the_symbols_that_the_hints_use_are_allowed(base, recorded):
    vocabulary = read_whisper_folder(locate("base")).vocabulary
    allowed = vocabulary.non_speech_used_in("TCP/IP, C#, don't, well-known")
    assert {vocabulary.decode([token]) for token in allowed} == {"/", " /", "#", " #"}
    audio = recorded("1988-147956-0022")
    assert '"' not in base.transcribe(audio).text
    assert '"' in base.transcribe(audio, prompt='She asked, "Where to?" He said, "Home."').text


@pytest.mark.parametrize("language", ["de", None])
def test_the_spoken_language_wins_over_an_english_prompt(base, recorded, language):
    transcript = base.transcribe(recorded("fleurs-de-005"), language=language, prompt=GREETING)
    assert re.search("Sediment war.*Lebensräume", transcript.text)


@pytest.mark.parametrize("multilingual", [False, True])
def test_a_switch_of_language_within_a_window(base, recorded, multilingual):
    audio = recorded("fleurs-es-002", "251-136532-0015")
    transcript = base.transcribe(audio, multilingual=multilingual)
    assert re.search("cantidad de gente.*lit the charcoal", transcript.text)
    assert [segment.language for segment in transcript.segments] == ["es", "en"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("fleurs-fr-005", "fleurs-de-002"), ["fr", "de"]),  # French is only 2% likely
        (("533-1066-0006", "fleurs-pt-003"), ["en", "pt"]),  # under 2 s of English
    ],
)
def test_a_switch_of_language_that_is_hard_to_see(base, recorded, names, expected):
    audio = np.concatenate([mixtures.at_level(recorded(name), 0.05) for name in names])
    assert [segment.language for segment in base.transcribe(audio).segments] == expected


def test_looking_ahead_at_close_calls_gives_likelier_text(base, real_speech):
    """Rounding can tip any one close call, so this sums over clips. The gain is about 5 nats."""

    def logprob(clip, **options):
        segments = base.transcribe(clip.path, language=clip.language, **options).segments
        return sum(token.logprob for segment in segments for token in segment.tokens)

    clips = real_speech("languages", 10)
    assert sum(logprob(clip) - logprob(clip, temperature_inc=0) for clip in clips) > 2


def test_the_recording_has_the_language_of_most_of_its_text(tiny, recorded):
    audio = wav(recorded("fleurs-de-005"), silence(3), spoken.in_a_row(spoken.SENTENCES))
    transcript = tiny.transcribe(audio)
    assert spoken.landmarks_in(transcript.text) == spoken.SENTENCES
    assert (transcript.segments[0].language, transcript.language) == ("de", "en")
    assert transcript.language_probabilities["en"] > 0.9


@pytest.mark.parametrize(("language", "expected"), [("zh-CN", "开始通车"), ("zh-TW", "開始通車")])
def test_chinese_is_in_the_script_that_was_asked_for(base, recorded, language, expected):
    audio = recorded("fleurs_zh_1883_clip5")
    transcript = base.transcribe(audio, language=language, word_timestamps=True)
    assert expected in transcript.text
    assert "".join(word.text for word in transcript.words).strip() == transcript.text


@pytest.mark.parametrize(
    ("generation", "expected"),
    [
        ({"language": "german"}, "de"),
        ({"language": "<|de|>"}, "de"),
        ({"forced_decoder_ids": [[1, 50261], [2, 50359]]}, "de"),
        ({"forced_decoder_ids": [[1, 50259], [2, 50359]]}, None),
        ({"language": "klingon"}, None),
        ({}, None),
    ],
)
def test_a_fine_tune_names_its_language(tmp_path, generation, expected):
    assert read_whisper_folder(tuned(tmp_path, generation)).vocabulary.own_language == expected


def test_a_fine_tunes_language_is_the_default(tmp_path):
    with earful.Transcriber(tuned(tmp_path, {"language": "de"}), threads=1) as transcriber:
        audio = spoken.PATHS["garden"]
        assert transcriber.transcribe(audio, temperature_inc=0).language == "de"
        assert transcriber.transcribe(audio, language="en").text == spoken.TEXTS["garden"]
        assert transcriber.transcribe(audio, multilingual=True).language == "en"


def tuned(folder, generation):
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (folder / name).symlink_to(locate("tiny") / name)
    original = json.loads((locate("tiny") / "generation_config.json").read_text())
    (folder / "generation_config.json").write_text(json.dumps(original | generation))
    return folder


def test_timestamps_lose_no_full_stop(base, recorded):
    text = base.transcribe(recorded("7976-105575-0013"), word_timestamps=True).text
    assert re.search(r"left[.,] we .* too\.$", text, re.IGNORECASE)


def test_timestamps_lose_no_words_at_the_end_of_a_window(base, recorded):
    audio = recorded(*(f"1988-147956-00{number}" for number in range(19, 25)))
    text = base.transcribe(audio, word_timestamps=True).text
    assert "said again what name" in corpus.normalized(text)
