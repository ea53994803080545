"""Windows are decoded apart. Their text and their hints must still fit together."""

import gc

import pytest

from earful import Options, Segment, Word
from earful.engines.whisper.search.hints import hints_for
from earful.models.store.locate import locate
from earful.models.whisper.from_hugging_face import read_whisper_folder
from earful.text.joining import Joiner
from earful.text.words import split_words


@pytest.mark.parametrize(
    ("before", "after", "is_cut_in_speech", "expected"),
    [
        (" It was manhood,", " But only a form.", True, " but only a form."),
        (" It was manhood.", " but only a form.", True, " But only a form."),
        (" She saw the old", " Old houses fall.", True, " old houses fall."),
        (" She saw the old", " Old houses fall.", False, " Old houses fall."),
        (" Then we met,", " Mary and I.", True, " Mary and I."),
        (" Then we met,", " I think.", True, " I think."),
        (" They will ask Will,", " Will said.", True, " Will said."),
        (" It was late...", " and dark.", True, " and dark."),
        (" It broke.", " iPhones do.", True, " iPhones do."),
        (" We met Sgt.", " pepper there.", True, " pepper there."),
        (" all in lower case.", " as prompted.", True, " as prompted."),
    ],
)
def test_letter_case_at_a_join(before, after, is_cut_in_speech, expected):
    joiner = Joiner()
    joiner.joined(Segment(before, 0, 1, language="en"), False)
    words = tuple(Word(text, 1, 2, 1) for text in split_words(after))
    joined = joiner.joined(Segment(after, 1, 2, words=words, language="en"), is_cut_in_speech)
    assert joined.text == expected
    assert [word.text for word in joined.words] == split_words(expected)


def test_a_requests_hints_are_tokenised_once_and_not_kept(monkeypatch):
    vocabulary, encoded = read_whisper_folder(locate("tiny")).vocabulary, []
    encode = vocabulary.encode
    monkeypatch.setattr(vocabulary, "encode", lambda text: encoded.append(text) or encode(text))
    for requests in (1, 2):
        options = Options(keywords=("Fuchs", "Ambrosch"), prompt="Hello.", max_context=-1)
        for context in (" One.", " Two."):
            hints = hints_for(options, context, vocabulary, 223)
            assert vocabulary.decode(hints.tokens) == f" Fuchs, Ambrosch. Hello.{context}"
        assert encoded.count(" Fuchs, Ambrosch.") == requests
        del options
        gc.collect()
