from dataclasses import replace

import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful import OptionError, Options, Segment, Word
from earful.text.replacements import Replacer
from earful.text.writing import Writer
from harness import spoken


def replacer(typed):
    return Replacer(replace(Options(replacements=typed)).replacements)


@pytest.mark.parametrize(
    ("typed", "heard", "written"),
    [
        ("jon=John", "Jon, JON's Jonas, jon’s d'Jon", "John, John's Jonas, John’s d'John"),
        ("don=Dawn", "don't O'Don don-like", "don't O'Don Dawn-like"),
        ("3=three", "3 3.5 1,3 3.", "three 3.5 1,3 three."),
        ("a=b, b=c", "a b", "b c"),
        ("new=Neu\r\n\r\n new  york = NYC ,", "New York, new. York", "NYC, Neu. York"),
        ("smith=Smith, Jr., c plus=C+, e=E=\\1", "smith c plus e", "Smith, Jr. C+ E=\\1"),
        ("well, then=so", "Well, then well then", "so well then"),
        ("light => Lampe, a=>b", "light a", "Lampe b"),
        ("above=>, least=>=, five= >5", "above least five", "> >= >5"),
        ({"five": ">5"}, "five", ">5"),
        ("c++=C++", "c++, c+", "C++, c+"),
        ("mu\u0308ller=Mueller", "Müller Müllers", "Mueller Müllers"),
        ("कम=X", "कम कमी", "X कमी"),
        ({"东京": "東京"}, "我在东京。", "我在東京。"),
    ],
)
def test_whole_words_are_replaced_once(typed, heard, written):
    assert replacer(typed).applied([heard]) == [written]


@pytest.mark.parametrize("typed", ["a", "a=", "=b", "a=" + "b" * 200, "a=b\n" * 1001])
def test_a_bad_pair_is_refused(typed):
    with pytest.raises(OptionError, match="replacements"):
        Options(replacements=typed)


@given(
    st.lists(st.lists(st.sampled_from([" a", " b", " b,", " c", " C."]), min_size=1), max_size=3)
)
def test_text_and_words_agree_even_where_a_name_spans_segments(spellings):
    segments, now_s = [], 0
    for texts in spellings:
        words = tuple(Word(text, now_s + i, now_s + i + 1, 0.5) for i, text in enumerate(texts))
        segments.append(Segment("".join(texts), now_s, now_s := now_s + len(texts), words=words))
    done = Writer(replacer=replacer("a b=X, c=Y Z")).written(segments)
    whole = "".join(segment.text for segment in segments)
    expected = whole.replace("a b", "X").replace("c", "Y Z").replace("C", "Y Z")
    assert "".join(segment.text for segment in done) == expected
    words = [word for segment in done for word in segment.words]
    assert [word.text for word in words] == [f" {text}" for text in expected.split()]
    assert all(segment.text == "".join(w.text for w in segment.words) for segment in done)
    times = [time_s for word in words for time_s in (word.start, word.end)]
    assert times == sorted(times)


def test_they_reach_text_words_and_subtitles(tiny):
    audio, pairs = spoken.PATHS["garden"], ["the garden=Kew", "sun=Sol Invictus"]
    transcript = tiny.transcribe(audio, word_timestamps=True, replacements=pairs)
    expected = "The children played in Kew until the Sol Invictus went down."
    assert transcript.text == expected
    assert [word.text.strip() for word in transcript.words] == expected.split()
    cues = pysubs2.SSAFile.from_string(transcript.render("srt"))
    assert " ".join(cue.plaintext for cue in cues).split() == expected.split()
