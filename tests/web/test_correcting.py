"""Correcting a transcript, with real keys and clicks."""

import json
import random

import pytest

from earful import Skipped, Transcript
from earful.server.web.document import document_of
from harness import spoken
from harness.transcripts import said
from tests.web.site import cues_of

FIRST = "We met at the shed, near the river. Was it cold? It was."
SECOND = "The cat sat by the river."
THIRD = "Cats like a cat."
TRANSCRIPT = Transcript(
    (
        said(FIRST, 0, "A", doubtful=["shed,", "cold?"]),
        said(SECOND, 6, "B"),
        said(THIRD, 12, "A"),
    ),
    14, "en", skipped=(Skipped(9, 10, "noise"),),
)  # fmt: skip
AS_HEARD = [FIRST, SECOND, "", THIRD]


@pytest.fixture
def hands(open_tab):
    hands = open_tab()
    hands.transcribe_as(spoken.PATHS["story"], document_of(TRANSCRIPT))
    return hands


def timed_words(hands):
    words = json.loads(hands.rendered("verbose_json"))["words"]
    return [(word["word"], word["start"], word["end"], word["speaker"]) for word in words]


def test_every_change_can_be_undone_from_anywhere(hands):
    heard = timed_words(hands)
    hands.press("n", "e")
    hands.type("old barn")
    corrected = FIRST.replace("shed", "old barn")
    assert hands.texts(".words")[0] == corrected
    hands.click_word("sat")
    hands.press("Control+z")
    assert (hands.texts(".words"), timed_words(hands)) == (AS_HEARD, heard)
    hands.press("Control+Shift+z")
    barn = [("old", 1.2, 1.35, "A"), ("barn", 1.35, 1.5, "A")]
    assert timed_words(hands) == [*heard[:4], *barn, *heard[5:]]

    hands.select(SECOND)
    hands.press("Backspace")
    hands.click_word("like")
    hands.press("End")
    hands.type(" Yes")
    assert hands.texts(".words") == [corrected, "", f"{THIRD} Yes"]
    hands.press("Escape", "Control+z")
    hands.click("#undo-edit")
    assert hands.texts(".words") == [corrected, *AS_HEARD[1:]]

    hands.click(".speaker", 1)
    hands.type("A")
    hands.press("Enter")
    hands.expect_text("#merge-question", "Give all that B says to A?")
    assert hands.texts(".speaker") == ["A", "B", "A"]
    hands.click("#merge")
    assert hands.texts(".speaker") == ["A", "A", "A"]
    hands.press("Control+z", "Control+z")
    assert timed_words(hands) == heard
    hands.click("#redo-edit")
    hands.stored_count("paragraphs")
    hands.page.reload()
    hands.expect_text(".words", corrected)
    assert hands.texts(".speaker") == ["A", "B", "A"]


def test_a_sentence_goes_to_another_speaker_with_its_times(hands):
    heard = timed_words(hands)

    def given_to_b(*numbers):
        return [(*word[:3], "B") if n in numbers else word for n, word in enumerate(heard)]

    hands.click("#correct")
    hands.select("Was it cold?")
    hands.press("Enter")
    assert hands.texts(".words")[:3] == [FIRST[:35], "Was it cold?", "It was."]
    hands.click(".speaker", 1)
    hands.type("B")
    hands.press("Enter")
    hands.click("#merge-dialog [type=submit]")
    assert timed_words(hands) == given_to_b(8, 9, 10)
    hands.select("Was")
    hands.press("End", "Delete")
    assert timed_words(hands) == given_to_b(8, 9, 10, 11, 12)
    hands.press("Home", "Backspace")
    assert (hands.texts(".words"), timed_words(hands)) == (AS_HEARD, heard)

    hands.select("It was.")
    hands.press("Control+x")
    hands.click_word("sat")
    hands.press("Home", "Control+v")
    assert hands.texts(".words")[:2] == [FIRST[:-8], f"It was. {SECOND}"]
    assert timed_words(hands) == given_to_b(11, 12)
    # Far from where it was said, it is still a subtitle at its own time.
    hands.select("It was.")
    hands.press("Control+x")
    hands.click_word("like")
    hands.press("End", "Control+v")
    assert hands.texts(".words")[-1] == f"{THIRD} It was."
    assert (3300, "[A] It was.") in [(c.start, c.text) for c in cues_of(hands.rendered("srt"))]
    assert hands.stored_count("paragraphs") == 4


def test_doubts_are_accepted_and_words_found_and_replaced(hands):
    hands.press("n", "a")
    hands.expect_marked("found", ["cold"])
    hands.click("#accept")
    hands.expect_text("#announcement", "Skipped speech")
    hands.pause()
    hands.press("a")
    assert hands.texts("#doubts") == []
    assert json.loads(hands.rendered("verbose_json"))["skipped"] == []

    heard = timed_words(hands)
    hands.press("/")
    hands.type("river was it")
    hands.expect_marked("found", ["river. Was it"])
    assert hands.media("currentTime") == pytest.approx(2.1, abs=0.01)
    hands.press("Control+a")
    hands.type("cat")
    hands.expect_text("#found", "1 of 3")
    hands.click("#show-replace")
    hands.expect_text("#found", "1 of 2")
    hands.type("dog")
    hands.press("Enter")
    assert hands.texts(".words")[1:] == ["The dog sat by the river.", "Cats like a dog."]
    assert [word[1:] for word in timed_words(hands)] == [word[1:] for word in heard]
    hands.press("Control+z")
    assert timed_words(hands) == heard


@pytest.mark.slow
def test_a_paragraph_left_open_in_one_tab_takes_the_other_tabs_correction(hands, open_tab):
    hands.click("#correct")
    hands.select("sat")
    hands.type("lay")
    other = open_tab(hands.page.evaluate("() => location.href"))
    other.expect_text(".words", "cat lay")
    other.click("#correct")
    other.select("Was it")
    other.press("ArrowLeft", "Enter")
    other.select("by the river")
    other.type("in the sun")
    hands.page.bring_to_front()
    hands.expect_text(".words", "in the sun")
    hands.type(" down")
    hands.press("Control+z", "Control+z", "Control+y")
    other.expect_text(".words", "The cat lay down in the sun.")
    assert other.texts(".words") == hands.texts(".words")
    assert len(hands.texts(".words")) == 5


@pytest.mark.slow
def test_a_keyboard_that_composes_and_stray_spaces(tab):
    tab.transcribe_as(spoken.PATHS["story"], document_of(TRANSCRIPT))
    heard, devtools = timed_words(tab), tab.page.context.new_cdp_session(tab.page)
    tab.click("#correct")
    tab.select("We")
    tab.type(" So  we ")
    tab.press("End")
    for _ in "It was.":
        tab.press("ArrowLeft")
    tab.press("Enter")
    tab.select("cat")
    for text in ("n", "ね", "ねk", "ねこ"):
        caret = {"selectionStart": len(text), "selectionEnd": len(text)}
        devtools.send("Input.imeSetComposition", {"text": text, **caret})
    devtools.send("Input.insertText", {"text": "猫"})
    assert tab.texts(".words")[:3] == [
        f"So we{FIRST[2:-8]}",
        "It was.",
        SECOND.replace("cat", "猫"),
    ]
    assert ("猫", 6.3, 6.6, "B") in timed_words(tab)
    tab.press("Control+z", "Control+z", "Control+z")
    assert timed_words(tab) == heard


@pytest.mark.slow
def test_whatever_keys_are_pressed_the_screen_is_what_is_saved_and_all_can_be_undone(hands):
    keys = ["x", "y", ",", "Space", "Enter", "Home", "End", "ArrowLeft", "ArrowRight", "Delete"]
    keys += ["Backspace", "Backspace", "Shift+End", "Control+Shift+ArrowLeft", "Control+Backspace"]
    keys += [f"Control+{letter}" for letter in "axvzy"]
    saved = """async () => {
      const { read, partsOf } = await import("./web/state/storage.js");
      const paragraphs = await read("paragraphs", partsOf(location.hash.slice(1)));
      return paragraphs.map(({ segments }) => segments.map(({ text }) => text).join(""));
    }"""
    chance, heard = random.Random(34), timed_words(hands)
    hands.click("#correct")
    for _ in range(20):
        hands.click(".words", chance.randrange(len(hands.texts(".words"))))
        hands.press(*(pressed := chance.choices(keys, k=8)))
        shown = [text.split() for text in hands.texts(".words")]
        assert shown == [text.split() for text in hands.page.evaluate(saved)], pressed
    assert timed_words(hands) != heard
    while not hands.page.evaluate("() => document.querySelector('#undo-edit').disabled"):
        hands.press("Control+z")
    assert (hands.texts(".words"), timed_words(hands)) == (AS_HEARD, heard)
