import numpy as np
import pytest

import earful
from harness import corpus
from harness.audio import read_samples, silence, wav


@pytest.fixture(scope="module")
def by_language(real_speech):
    return {
        clip.language: clip for clip in sorted(real_speech("languages"), key=lambda c: -c.seconds)
    }


def test_no_sentence_of_a_chapter_is_missing(tiny, real_speech):
    chapter = real_speech("chapters")[64:84]
    text = tiny.transcribe(wav(corpus.joined_samples(chapter))).text
    assert corpus.missing_sentences(chapter, text) == []
    # whisper-tiny makes 5.2% errors here. Rounding can move so few words by about a point.
    assert corpus.error_rate([" ".join(clip.text for clip in chapter)], [text]) < 8.5


@pytest.mark.parametrize("prompt", ["", "Welcome to the meeting."])
def test_music_gives_no_text(tiny, real_speech, prompt):
    assert [
        tiny.transcribe(clip.path, prompt=prompt).text for clip in real_speech("nonspeech")
    ] == [""] * 3


def test_detection_shortlist_and_translation(tiny, by_language):
    for code, clip in by_language.items():
        assert tiny.transcribe(clip.path, detect_language=True).language == code
    spanish = by_language["es"].path
    assert tiny.transcribe(spanish, detect_language=True, languages=["ja", "pt"]).language == "pt"
    assert {"the", "of", "is", "and"} & set(
        tiny.transcribe(spanish, translate=True).text.lower().split()
    )


def test_a_later_window_follows_its_own_language_unless_one_was_given(tiny, by_language):
    german, french = (read_samples(by_language[code].path) for code in ("de", "fr"))
    audio = np.concatenate([german, silence(3), french])
    for options in ({}, {"multilingual": True}):
        each = tiny.transcribe(audio, **options)
        assert (each.segments[0].language, each.segments[-1].language) == ("de", "fr")
        assert each.warnings == ()
    given = tiny.transcribe(audio, language="de", temperature_inc=0)
    assert {segment.language for segment in given.segments} == {"de"}
    assert "sounds like French" in given.warnings[0]


@pytest.mark.parametrize("code", ["ja", "zh"])
def test_words_are_whole_characters(tiny, by_language, code):
    transcript = tiny.transcribe(by_language[code].path, word_timestamps=True)
    assert len(transcript.words) > 15
    assert "".join(word.text for word in transcript.words).strip() == transcript.text
    assert "\ufffd" not in transcript.text


def test_a_close_call_between_languages_goes_to_the_better_text(real_speech):
    """whisper-base finds this clip about as Portuguese as English; rounding decides which leads."""
    (clip,) = [clip for clip in real_speech("clips") if clip.path.stem == "533-1066-0008"]
    with earful.Transcriber("base", threads=1) as transcriber:
        transcript = transcriber.transcribe(clip.path)
    assert transcript.language_probabilities["pt"] > 0.2
    assert transcript.language == "en"
    assert transcript.text.endswith("would be a peaceful night.")
