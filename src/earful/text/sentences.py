"""Where a sentence ends."""

import re

END_MARKS = ".!?…。！？؟।"
_CLOSERS = "\"'”’»›)]」』）】》〉 "
_TITLES = """
    Mr Mrs Ms Dr St Prof Mt Gen Col Capt Lt Sgt Rev Sen Gov vs cf Hr Fr Nr bzw ca vgl ggf evtl inkl
    sog Mme Mlle MM Sr Sra Srta Dra Av Sig Dott
"""
# A title, or a row of initials such as "J.K." or "z.B.".
_ABBREVIATION = re.compile(rf"\W*(?:(?:{'|'.join(_TITLES.split())})\.|(?:[^\W\d]\.-?){{2,}})")
_LONE_LETTER = re.compile(r"\W*[^\W\d]\.")
_ORDINAL = re.compile(r"\W*\d{1,3}\.")
_LANGUAGES_WITH_DOTTED_ORDINALS = frozenset({
    "bs", "cs", "da", "de", "et", "eu", "fi", "fo", "hr", "hu", "is", "lb", "lv", "nn", "no", "pl",
    "sk", "sl", "sr", "tr",
})  # fmt: skip


def ends_sentence(text: str, following: str, language: str | None) -> bool:
    last, following = last_word(text), following.strip()
    return has_final_mark(last, following) and not leads_on(last, following, language)


def last_word(text: str) -> str:
    """With its punctuation, but without closing quotation marks and brackets."""
    return text.strip().rstrip(_CLOSERS).rpartition(" ")[2]


def has_final_mark(word: str, following: str) -> bool:
    goes_on = word.endswith((".", "…")) and following[:1].islower()
    return word.endswith(tuple(END_MARKS)) and not goes_on


def leads_on(word: str, following: str, language: str | None) -> bool:
    """Whether the word ends in a dot that ends no sentence."""
    if _ORDINAL.fullmatch(word):
        return language is None or language in _LANGUAGES_WITH_DOTTED_ORDINALS
    if _LONE_LETTER.fullmatch(word):  # the "F." of a name or the "z." of "z. B.", but not "il y a."
        is_initial = word.isupper() and (word, language or "en") != ("I.", "en")
        return is_initial or (word.islower() and _LONE_LETTER.match(following) is not None)
    return _ABBREVIATION.fullmatch(word) is not None
