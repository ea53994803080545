import html
import itertools
import unicodedata

import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful import Options, Segment, Transcript, Word
from earful.formats.openai import Reply

HOSTILE = [
    "<b>",
    "</i>",
    "<script>",
    "-->",
    "{\\an8}",
    "&amp;",
    "\\N",
    "<",
    "a<v",
    "42",
    "WEBVTT",
    "NOTE",
]
spellings = st.sampled_from(HOSTILE) | st.text("abcé,.?", min_size=1, max_size=12)


@st.composite
def transcripts(draw):
    segments, now_s = [], 0.0
    for _ in range(draw(st.integers(0, 4))):
        words = []
        for spelling in draw(st.lists(spellings, min_size=1, max_size=25)):
            start_s = now_s + draw(st.sampled_from([0, 0, 0, 0.4, 3]))
            now_s = start_s + draw(st.sampled_from([0, 0.02, 0.3]))
            words.append(
                Word(draw(st.sampled_from([" ", " ", "\n\n"])) + spelling, start_s, now_s, 1)
            )
        timed = tuple(words) if draw(st.booleans()) else ()
        segments.append(Segment("".join(w.text for w in words), words[0].start, now_s, words=timed))
    return Transcript(tuple(segments), now_s, "en")


def parsed(transcript, format, **options):
    text = Reply(format).render(transcript, Options(**options))
    return pysubs2.SSAFile.from_string(text, format_=format)


@given(transcripts(), st.sampled_from(["srt", "vtt"]), st.integers(8, 60), st.integers(1, 3))
def test_subtitles_parse_back_to_the_same_words(transcript, format, length, count):
    cues = parsed(transcript, format, max_line_length=length, max_line_count=count)
    unescape = (
        html.unescape if format == "vtt" else lambda text: unicodedata.normalize("NFKC", text)
    )
    lines = [[unescape(line) for line in cue.plaintext.split("\n")] for cue in cues]
    assert [
        word for own in lines for line in own for word in line.split()
    ] == transcript.text.split()
    assert all(len(own) <= count for own in lines)
    assert all(len(line) <= length or " " not in line for own in lines for line in own)
    assert all(cue.start < cue.end for cue in cues)
    assert all(before.end <= after.start for before, after in itertools.pairwise(cues))


def timed(text, start_s=0.0, speaker=None):
    words = [
        Word(f" {w}", start_s + i / 4, start_s + (i + 1) / 4, 1) for i, w in enumerate(text.split())
    ]
    return Segment(f" {text}", start_s, words[-1].end, words=tuple(words), speaker=speaker)


def test_breaks_fall_at_punctuation_and_pauses():
    story = (
        "When the winter was over, the old farmer walked to the village, bought a young horse, "
        "and brought it home. Everyone was glad"
    )
    cues = parsed(Transcript((timed(story), timed("to see Mr. Gray.", 9)), 12, "en"), "srt")
    assert [cue.plaintext for cue in cues] == [
        "When the winter was over,\nthe old farmer walked to the village,",
        "bought a young horse, and brought it home.",
        "Everyone was glad",
        "to see Mr. Gray.",
    ]


def test_text_without_spaces_is_wrapped_too():
    text = "今天的会议讨论了三个问题，我们决定下周再见。" * 2
    cues = parsed(Transcript((Segment(text, 0, 6),), 6, "zh"), "vtt")
    assert [cue.plaintext for cue in cues] == ["今天的会议讨论了三个问题，\n我们决定下周再见。"] * 2


def test_a_long_name_shortens_only_its_own_lines():
    text = "This line is as long as a line may be"
    segments = (timed(text, 0, "A"), timed(text, 20, "The chair of the board"))
    short, long = parsed(Transcript(segments, 40, "en"), "srt")
    assert short.plaintext == f"[A] {text}"
    assert long.plaintext == "[The chair of the board] This line is as long\nas a line may be"


def test_a_sentence_that_was_moved_is_shown_when_it_was_said():
    cues = parsed(Transcript((timed("Said last", 9), timed("and first", 2)), 20, "en"), "srt")
    assert [(cue.start, cue.text) for cue in cues] == [(2000, "and first"), (9000, "Said last")]


@pytest.mark.parametrize(("format", "label"), [("srt", "[B] No."), ("vtt", "<v B>No.")])
def test_people_who_talk_at_once_take_turns(format, label):
    segments = (timed("I was saying that we should go", 3600, "A"), timed("No.", 3600, "B"))
    transcript = Transcript(segments, 3700, "en")
    first, second = parsed(transcript, format)
    assert first.start == 3_600_000 < first.end <= second.start < second.end
    assert label in Reply(format).render(transcript, Options())


@pytest.mark.parametrize(("length", "characters"), [(42, 16), (20, 10), (60, 30)])
@pytest.mark.parametrize("character", "会あ")
def test_wide_characters_take_two_columns(character, length, characters):
    transcript = Transcript((Segment(character * 2 * characters, 0, 6),), 6, "zh")
    (cue,) = parsed(transcript, "srt", max_line_length=length)
    assert cue.plaintext.split() == [character * characters] * 2
    longer = Transcript((Segment(character * (2 * characters + 1), 0, 6),), 6, "zh")
    assert len(parsed(longer, "srt", max_line_length=length)) == 2


@pytest.mark.parametrize(
    ("language", "text", "bound"),
    [
        ("fr", "Tu viens demain matin ? Je ne sais pas ; il dit : « non merci » !",
         ["matin ?", "pas ;", "dit :", "« non", "merci » !"]),
        ("de", "Wir sehen uns am 20. September bei Prof. Lang, z. B. um acht.",
         ["20. September", "Prof. Lang", "z. B."]),
        ("en", "It was John F. Kennedy who met Mr. Gray and J.K. Rowling there.",
         ["F. Kennedy", "Mr. Gray", "J.K. Rowling"]),
        ("ja", "彼は「ちょっと待って」と言ったが、コーヒーを飲んでいた。",
         ["「ち", "ちょっ", "て」", "が、", "コー", "た。"]),
    ],
    ids=["fr", "de", "en", "ja"],
)  # fmt: skip
@pytest.mark.parametrize("count", [1, 2, 3])
def test_what_belongs_together_stays_on_one_line(language, text, bound, count):
    transcript = Transcript((Segment(text, 0, 6),), 6, language)
    for length in range(14, 43):
        cues = parsed(transcript, "srt", max_line_length=length, max_line_count=count)
        shown = "\n".join(cue.plaintext for cue in cues)
        assert [each for each in bound if each not in shown] == []


def test_an_english_sentence_may_end_in_a_number():
    text = "When they moved to the coast she was 20. September came with rain and wind."
    cues = parsed(Transcript((timed(text),), 9, "en"), "srt")
    assert cues[0].plaintext.endswith("she was 20.")


@pytest.mark.parametrize(("next_s", "end_ms"), [(9, 3000), (2.6, 2600)])
def test_a_cue_stays_up_until_it_can_be_read(next_s, end_ms):
    quick = Segment(" These sixty characters were said in little more than no time", 0, 1.3)
    first, _ = parsed(Transcript((quick, timed("Yes.", next_s)), 12, "en"), "srt")
    assert first.end == end_ms
