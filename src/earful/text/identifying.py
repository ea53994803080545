"""Tells which language a text is in."""

import functools
from collections.abc import Collection

from py3langid.langid import MODEL_FILE, LanguageIdentifier

SURE_PROBABILITY = 0.8  # a word or two seldom reaches this
_NO_CLUE_PROBABILITY = 0.25  # below this, "Hello." can come out as Finnish
_ENGLISH_ODDS = 2  # against any one other language, before the text is read


@functools.cache
def identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def identify(text: str, among: Collection[str], expected: str | None = None) -> tuple[str, float]:
    """The language and its probability. It is `expected`, unless the text clearly is not."""
    ranked = dict(identifier().rank(text.strip()))
    found = {code: ranked.get(code, 0.0) * (_ENGLISH_ODDS if code == "en" else 1) for code in among}
    total = sum(found.values()) or 1.0
    best = max(found, key=found.__getitem__)
    if expected in found and found[best] / total < SURE_PROBABILITY:
        best = expected
    elif "en" in found and text.isascii() and found[best] / total < _NO_CLUE_PROBABILITY:
        best = "en"
    return best, found[best] / total
