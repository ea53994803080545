"""Takes "uh" and "um" out of English, and mends the case and punctuation there."""

import re
from collections.abc import Sequence

from earful.text.identifying import SURE_PROBABILITY, identify
from earful.text.sentences import END_MARKS
from earful.text.words import bare

# All capitals, as in "the ER", make an abbreviation.
_FILLER = re.compile(r" (?:[Uu]h+m*|[Uu]m+|[Ee]rm?)([,.?!…;:]*)(?!\S)")
_MAKE_A_WORD_OF_UH = ("huh", "oh")  # as in "uh oh"
_HAVE_SUCH_WORDS = ("de", "pt", "nl", "da")  # as in "Er hat Hunger." and "um hotel"
# No comma belongs after one of these, so a comma between it and a filler came with the filler.
_WORDS_THAT_LEAD_ON = """
    a an the my our your their his its this these those of to in on at for from with by about as
    and or but that which because if when i we you they he she is are was were be been am have has
    had will would can could should very im weve thats theres think
"""
_LEAD_ON = frozenset(_WORDS_THAT_LEAD_ON.split())


def language_clues(text: str) -> str:
    """The text by which to tell its language. A filler would look like German or Portuguese."""
    return _FILLER.sub("", text)


def has_fillers(text: str) -> bool:
    return bool(_FILLER.search(text))


def is_surely_english(text: str) -> bool:
    """A short sentence of another language can be taken for English."""
    language, probability = identify(language_clues(text), ("en", *_HAVE_SUCH_WORDS))
    return language == "en" and probability >= SURE_PROBABILITY


def without_fillers(sentence: Sequence[str], is_english: bool) -> list[str]:
    """The same number of words, of which the fillers are empty. `is_english` is of its context."""
    written, last, owes_capital = list(sentence), None, False
    for at, word in enumerate(sentence):
        filler = _FILLER.fullmatch(word)
        if not filler or _may_be_a_word(sentence, at, is_english):
            if owes_capital and word.islower():  # "iPhone" stays as it is
                written[at] = re.sub(r"\w", lambda letter: letter[0].upper(), word, count=1)
            last, owes_capital = at, False
            continue
        written[at] = ""
        if last is None:
            owes_capital |= word[1].isupper()
        elif at + 1 == len(sentence) and filler[1].endswith(tuple(END_MARKS)):
            before = written[last].removesuffix(",")
            written[last] = before if before.endswith(tuple(END_MARKS)) else before + filler[1]
        elif bare(written[last]) in _LEAD_ON:
            written[last] = written[last].removesuffix(",")
    return written


def _may_be_a_word(sentence: Sequence[str], at: int, is_english: bool) -> bool:
    word, following = sentence[at].strip().lower(), sentence[at + 1 : at + 2]
    if following and word in ("um", "er"):
        return not (is_english or is_surely_english("".join(sentence)))
    return bare(word) == "uh" and any(bare(each) in _MAKE_A_WORD_OF_UH for each in following)
