"""From tokens to a window's result: words, sentences, fillers, language and lost speech."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful import Transcript
from earful.engines.parakeet.search import Emission
from earful.engines.parakeet.words import result_of
from earful.models.parakeet.vocabulary import EUROPEAN_LANGUAGES
from earful.pipeline.assembly import Assembly
from earful.pipeline.settling import settle
from earful.pipeline.windowing import Piece
from earful.pools.lineup import Lineup
from earful.request.options import Options
from earful.transcript import text_of
from earful.window import Window
from tests.recognition.scripted import Scripted, recognised


def evidence(text, logprob=-0.01, sure_tokens=0, **window):
    """Each token takes two frames, and each underscore stands for 0.8 s without tokens."""
    pieces, emissions, frame = re.findall(r" ?[^\W_]{1,3}|.", f" {text}"), [], 0
    for token, piece in enumerate(pieces):
        emissions += [Emission(token, frame, 2, logprob * (token >= sure_tokens))] * (piece != "_")
        frame += 10 if piece == "_" else 2
    window = {"speech": ((0.0, frame * 0.08),)} | window
    window = Window(np.resize(np.float32([0.1, -0.1]), frame * 1280), **window)
    return window, result_of(window, emissions, pieces)


def heard(text, logprob=-0.01, options=None, sure_tokens=0, again="", **window):
    """The transcript that these tokens give. `again` is the text of any second decode."""
    window, result = evidence(text, logprob, sure_tokens, **window)
    results = iter([replace(result, gaps=()), evidence(again)[1]])
    pool = Scripted("parakeet", lambda _: next(results))
    pool.capabilities = replace(pool.capabilities, languages=EUROPEAN_LANGUAGES, verbatim=True)
    request = settle(Options(word_timestamps=True, **options or {}), pool.capabilities)
    window, assembly = replace(window, options=request.options), Assembly(request)
    assembly.add(Piece(window, 0.0, None, False), recognised(Lineup(pool), window))
    return assembly.transcript(window.duration_s)


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("Um, we should go.", "We should go."),
        ("Uh um so that is the plan.", "So that is the plan."),
        ("I think, uh, that the, um, house is sold.", "I think that the house is sold."),
        ("Well, uh, we have figs, um, pears and plums.", "Well, we have figs, pears and plums."),
        ("We could go there, um. Is it far, uh?", "We could go there. Is it far?"),
        ("It was late. Um. Then we left the house.", "It was late. Then we left the house."),
        ("It was late. Um... then we left the house.", "It was late. Then we left the house."),
        ("It was, uh... late when we left the house.", "It was late when we left the house."),
        ("Um, iPhone sales have been growing.", "iPhone sales have been growing."),
        ("Uh oh, the umbrella is in the ER. Uh-huh.", None),
        ("Es geht um Geld, sagte er.", None),
        ("Ele comprou um carro e um livro para a filha.", None),
        ("Um, that is the plan. Es geht um das Geld.", "That is the plan. Es geht um das Geld."),
        ("Er hat Hunger.", None),
        ("Er is water.", None),
        ("Um hotel.", None),
        ("Um, okay.", "Okay."),
        ("Um yeah. We should go there.", "Yeah. We should go there."),
        ("Um.", ""),
    ],
)  # fmt: skip
def test_english_fillers_go_and_leave_no_scar(said, written):
    result = heard(said)
    assert text_of(result.segments).strip() == (said if written is None else written)
    assert not result.skipped
    assert text_of(heard(said, options={"verbatim": True}).segments).strip() == said


WORDS = [
    "um",
    "Uh",
    "uh,",
    "Um.",
    "er?",
    "the",
    "House,",
    "3.",
    "Mr.",
    "go.",
    "é!",
    '"so',
    "-",
    "_",
]


@given(st.lists(st.sampled_from(WORDS), max_size=25))
def test_words_and_segments_always_spell_the_same_text(words):
    result = heard(" ".join(["Well", *words]), options={"keywords": ["the/go"]})
    edges_s = []
    for segment in result.segments:
        assert "".join(word.text for word in segment.words) == segment.text
        edges_s += [edge for word in segment.words for edge in (word.start, word.end)]
    assert edges_s == sorted(edges_s)

    def others(text):
        return [w for w in re.findall(r"[^\W_]+", text.lower()) if w not in ("um", "uh", "er")]

    assert others(text_of(result.segments)) == others(" ".join(["Well", *words]))


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("We use TCP IP and C sharp.", "We use TCP/IP and C#."),
        ("C plus plus, T C P I P, TCPIP or AT and T?", "C++, TCP/IP, TCP/IP or AT&T?"),
        ("It is plan C, sharp as a knife, and C sharper still.", None),
        ("Ab morgen holt er sie ab.", None),
        ("The files are linked in it, plus more.", None),
    ],
)
def test_a_keyword_with_symbols_is_written_as_typed(said, written):
    keywords = ["TCP/IP", "C#", "C++", "AT&T", "A/B", "LinkedIn", "+", "/"]
    (segment,) = heard(said, options={"keywords": keywords}).segments
    assert segment.text.strip() == (written or said)
    assert "".join(word.text for word in segment.words) == segment.text


@pytest.mark.parametrize(
    "word",
    [
        "της",
        "Μαΐου",
        "προϋπολογισμός",
        "Ίσως",
        "Ύστερα",
        "Ώρα",
        "идёт",
        "Ёлка",
        "ещё",
        "м’ясо",
        "Đuro",
    ],
)
def test_letters_that_the_vocabulary_lacks_are_put_back(word):
    pieces = [" ", *word]
    tokens = [len(pieces) if each in "ςΐϋΊΎΏёЁ’Đ" else at for at, each in enumerate(pieces)]
    emissions = [Emission(token, frame, 1, 0.0) for frame, token in enumerate(tokens)]
    result = result_of(Window(np.zeros(32000)), emissions, [*pieces, ""], unknown=len(pieces))
    assert text_of(result.segments) == f" {word}"


def test_a_number_is_one_word_with_the_times_of_its_parts():
    said = "mister Smith paid four point two million dollars. twenty five people came."
    written, spoken = heard(said), heard(said, options={"verbatim": True})
    assert written.text == "Mr. Smith paid $4.2 million. 25 people came."
    assert spoken.text == said
    amount = written.words[3]
    assert (amount.start, amount.end) == (spoken.words[3].start, spoken.words[7].end)
    assert "$4.2 million" in Transcript.of(written).render("srt", max_line_length=8)


def test_a_window_of_only_a_filler_gives_no_segment_and_no_warning():
    result = heard("Um.", options={"replacements": ["a=b"]})
    assert (result.segments, result.warnings) == ((), ())


def test_sentences_are_segments_with_times_and_confidence():
    said = "Mr. Smith met J. Doe at 5 p.m. today. So did I. Why? It is 3.5 miles."
    segments = heard(said, logprob=math.log(0.9)).segments
    expected = [
        " Mr. Smith met J. Doe at 5 p.m. today.",
        " So did I.",
        " Why?",
        " It is 3.5 miles.",
    ]
    assert [segment.text for segment in segments] == expected
    first, second = segments[0].words[:2]
    assert (first.start, first.end, second.start, second.end) == (0.0, 0.16, 0.32, 0.64)
    assert second.probability == pytest.approx(0.9)


def test_the_language_is_the_given_one_or_else_that_of_the_text():
    german = "Das Wetter ist heute sehr schön."
    assert heard(german).language == "de"
    assert heard(german, options={"language": "fr"}, language="fr").language == "fr"
    assert heard(german, options={"languages": ["nl", "ja"]}).language == "nl"
    assert heard(german, language="en").language == "de"  # the recording has switched
    assert heard("Okay.", language="de").language == "de"  # too short to say otherwise
    assert heard("Hello.").language == "en"  # too short to tell at all
    assert heard("Да.").language != "en"
    mixed = heard(f"{german} The weather is very fine today.")
    assert [segment.language for segment in mixed.segments] == ["de", "en"]


def test_speech_that_was_passed_over_is_a_gap():
    _, result = evidence("We met ___ and left")
    assert [segment.text for segment in result.segments] == [" We met", " and left"]
    ((start_s, end_s),) = result.gaps
    assert (start_s, end_s) == (result.segments[0].end, result.segments[1].start)
    _, pause = evidence("We met ___ and left", speech=((0, start_s), (end_s, end_s + 0.5)))
    assert (len(pause.segments), pause.gaps) == (1, ())
    assert evidence("___")[1].gaps == ((0.0, 2.56),)


@pytest.mark.parametrize(
    ("said", "sure_tokens", "written"),
    [
        ("We go on, and", 3, "We go on."),
        ("We go on, and", 4, None),  # the comma was heard
        ("We go on and", 3, None),
        ("We go on, Sam.", 3, None),
        ("We go on, slowly", 3, None),
    ],
)
def test_only_a_guess_at_what_follows_the_audio_is_dropped(said, sure_tokens, written):
    result = heard(said, -0.8, sure_tokens=sure_tokens, again="We go on.")
    assert text_of(result.segments).strip() == (written or said)
    assert heard(said, -0.8, sure_tokens=sure_tokens, again=said).text == said


def test_a_long_unsure_text_is_kept_and_marked():
    nonsense = "Hukko dode kone surve, Dibara Hakara Hihan Dewa."
    assert heard(nonsense, -0.7).warnings and heard(nonsense, -0.7).segments
    assert not heard(nonsense, -0.2).warnings
    assert not heard("Yeah.", -0.7).warnings
    assert heard("We go on. " * 20 + nonsense, -0.7, sure_tokens=80).warnings


def test_a_phrase_is_dropped_only_if_both_model_and_detector_doubt_it():
    assert not heard("Yeah.", -0.6, speech_probability=0.6).segments
    assert heard("Yeah.", -0.6, speech_probability=0.9).segments
    assert heard("Yeah.", -0.05, speech_probability=0.6).segments
    without_detector = heard("Yeah.", -0.6, {"vad": False}, speech=())
    assert (without_detector.segments, len(without_detector.skipped)) == ((), 1)
