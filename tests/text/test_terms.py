"""The user's terms: which a prompt holds, and which words take their spelling."""

import pytest

from earful.recognition.second_opinion import suspects, with_terms
from earful.text.terms import terms_of
from earful.text.words import split_words
from earful.text.writing import Writer
from earful.transcript import Segment, Word, text_of

TERMS = terms_of(
    ("LiveKit", "Datadog", "LinkedIn", "US", "kubectl", "Siobhan", "Twenty One Pilots"), ""
)


def said(text):
    """A word with a ~ before it is doubtful. The words are spread over 3 s."""
    texts = split_words(f" {text}")
    step_s = 3 / len(texts)
    words = tuple(
        Word(each.replace("~", ""), at * step_s, (at + 1) * step_s, 0.5 if "~" in each else 0.99)
        for at, each in enumerate(texts)
    )
    return Segment("".join(word.text for word in words), 0, 3, words=words, language="en")


@pytest.mark.parametrize(
    ("prompt", "terms"),
    [
        ("Katelyn, Earful, LiveKit", ["Katelyn", "Earful", "LiveKit"]),
        ("Glossary: metoprolol; apixaban.", ["metoprolol", "apixaban"]),
        ("Front Door\nBed Light", ["Front Door", "Bed Light"]),
        ("We met Siobhan about kubectl. Minutes follow.", ["Siobhan", "kubectl"]),
        ("Hello, how are you? I'm fine, don't worry.", []),
        ("Das Protokoll der Sitzung von heute.", []),
        ("以下是普通话的句子。", []),
    ],
)
def test_the_terms_of_a_prompt(prompt, terms):
    assert list(terms_of((), prompt).by_sound.values()) == terms


@pytest.mark.parametrize(
    ("heard", "written"),
    [
        ("Try live kit, or (Data Dog).", "Try LiveKit, or (Datadog)."),
        ("Run Kubectl on livekit.", "Run kubectl on LiveKit."),
        ("The files are linked in it for us.", None),
        ("They played live. Kit was there.", None),
        ("I saw twenty one pilots twenty five times.", "I saw Twenty One Pilots 25 times."),
    ],
)
def test_a_terms_own_letters_take_its_spelling(heard, written):
    assert text_of(Writer(tidies=True, terms=TERMS).written([said(heard)])).strip() == (
        written or heard
    )


@pytest.mark.parametrize(
    ("heard", "alike"),
    [
        ("We walk to the old town.", None),
        ("We walk to ~the old town with live kit.", None),
        ("Ask ~Shivorn about it.", []),
        ("We use data dock here.", ["Datadog"]),
        ("Ask Shavon about it.", ["Siobhan"]),
    ],
)
def test_when_whisper_is_asked(heard, alike):
    assert suspects(said(heard), TERMS) == alike


@pytest.mark.parametrize(
    ("parakeets", "whispers", "expected"),
    [
        (
            "Send the draft to ~Shivorn, now.",
            "Sent a draft to Siobhan now",
            "Send the draft to Siobhan, now.",
        ),
        ("Run ~cube control apply.", "Run kubectl apply.", "Run kubectl apply."),
        ("With ~Live Kitten friends.", "With LiveKit and friends.", "With LiveKit and friends."),
        (
            "Ask ~Shivorn ~Abolivekid today.",
            "Ask Siobhan about LiveKit today.",
            "Ask Siobhan about LiveKit today.",
        ),
        ("Send it to Mary now.", "Send it to Siobhan now.", None),
        ("Send it to ~Mary now.", "Send it to ~~Mary now, Siobhan.", "Send it to Mary now."),
        ("Send it now.", "Siobhan, kubectl, LiveKit.", None),
    ],
)
def test_only_terms_are_taken_from_whisper(parakeets, whispers, expected):
    merged = with_terms([said(parakeets)], [said(whispers)], TERMS)
    assert text_of(merged).strip() == (expected or parakeets)
