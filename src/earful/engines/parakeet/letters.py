"""Puts back the letters that Parakeet's vocabulary lacks. It writes its unknown-token for them."""

import re

UNKNOWN = "\ufffd"
_GREEK, _CYRILLIC = "[\u0370-\u03ff]", "[\u0400-\u04ff]"
_GREEK_VOWELS = tuple("αεηιουωάέήίόύώ")
# The first rule that fits a word wins. Its letters tell the language well enough.
_RULES = [
    (re.compile(pattern.replace("_", UNKNOWN)), letter)
    for pattern, letter in (
        (f"(?<={_GREEK})_(?![\\w_])", "ς"),
        ("(?<=[αεοΑΕΟ])_(?=[^άέήίόύώ]*$)", "ΐ"),  # a word has one accent
        (f"(?<={_GREEK})_", "ϋ"),
        ("(?<= )_(?=ρ|σπ|στε\\b|μο)", "Ώ"),
        ("(?<= )_(?=στε|π|ψ|λ[ηε]|δ[ρα]|φ|μν)", "Ύ"),
        (f"(?<= )_(?={_GREEK})", "Ί"),
        (f"(?<={_CYRILLIC})_(?=[яюєї])", "’"),
        (f"(?<= )_(?={_CYRILLIC})", "Ё"),
        (f"(?<={_CYRILLIC})_", "ё"),
        ("(?<= )_(?=u[rk]|ak|av|or)", "Đ"),
    )
]


def may_take_sigma(piece: str) -> bool:
    return piece.endswith(_GREEK_VOWELS)


def letter_for(before: str, after: str) -> str:
    """For an unknown-token between these parts of one word. Nothing if it cannot be told."""
    word = before + UNKNOWN + after
    return next((letter for rule, letter in _RULES if rule.match(word, len(before))), "")
