"""Takes "uh" and "um" out of an English sentence, and mends the case and punctuation there."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from earful.engines.parakeet.words import TimedWord, is_spoken

# All capitals, as in "the ER", make an abbreviation.
_FILLER = re.compile(r" (?:[Uu]h+m*|[Uu]m+|[Ee]rm?)([,.?!…;:]*)")
_MAKE_A_WORD_OF_UH = ("huh", "oh")  # as in "uh oh"
_SENTENCE_ENDS = ".?!…"
# No comma belongs after one of these, so a comma between it and a filler came with the filler.
_WORDS_THAT_LEAD_ON = """
    a an the my our your their his its this these those of to in on at for from with by about as
    and or but that which because if when i we you they he she is are was were be been am have has
    had will would can could should very im weve thats theres think
"""
_LEAD_ON = frozenset(_WORDS_THAT_LEAD_ON.split())


def is_filler(word: TimedWord) -> bool:
    return _FILLER.fullmatch(word.text) is not None


def without_fillers(sentence: Sequence[TimedWord], is_surely_english: bool) -> list[TimedWord]:
    kept: list[TimedWord] = []
    owes_capital = False
    for word, following in itertools.zip_longest(sentence, sentence[1:]):
        filler = _FILLER.fullmatch(word.text)
        if not filler or (following and _may_be_a_word(word, following, is_surely_english)):
            kept.append(_capitalised(word) if owes_capital else word)
            owes_capital = False
        elif not kept:
            owes_capital |= word.text[1].isupper()
        elif following is None and filler[1].rstrip(_SENTENCE_ENDS) != filler[1]:
            kept[-1] = _closed_with(_without_comma(kept[-1]), word)
        elif kept[-1].bare in _LEAD_ON:
            kept[-1] = _without_comma(kept[-1])
    return kept


def _may_be_a_word(filler: TimedWord, following: TimedWord, is_surely_english: bool) -> bool:
    """A short sentence, such as the German "Er hat Hunger.", can be taken for English."""
    if filler.bare == "uh":
        return following.bare in _MAKE_A_WORD_OF_UH
    return not is_surely_english and filler.text.strip().lower() in ("um", "er")


def _capitalised(word: TimedWord) -> TimedWord:
    """A word with a capital of its own, such as "iPhone", stays as it is."""
    at = next((at for at, token in enumerate(word.tokens) if is_spoken(token)), None)
    if at is None or not word.text.islower():
        return word
    piece = re.sub(r"\w", lambda letter: letter[0].upper(), word.tokens[at].piece.decode(), count=1)
    token = word.tokens[at]._replace(piece=piece.encode())
    return replace(word, tokens=(*word.tokens[:at], token, *word.tokens[at + 1 :]))


def _without_comma(word: TimedWord) -> TimedWord:
    return replace(word, tokens=word.tokens[:-1]) if word.tokens[-1].piece == b"," else word


def _closed_with(word: TimedWord, filler: TimedWord) -> TimedWord:
    """The filler ended the sentence, so its punctuation moves to the word before it."""
    if word.text[-1] in _SENTENCE_ENDS:
        return word
    return replace(word, tokens=(*word.tokens, *filler.closing_marks))
