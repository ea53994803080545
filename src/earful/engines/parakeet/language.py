"""Tells a text's language, since Parakeet does not say which one it heard."""

from collections.abc import Sequence

from py3langid.langid import MODEL_FILE, LanguageIdentifier

SURE_PROBABILITY = 0.8  # a word or two seldom reaches this
_NO_CLUE_PROBABILITY = 0.25  # below this, "Hello." can come out as Finnish
_ENGLISH_ODDS = 2  # against any one other language, before the text is read


class LanguageGuesser:
    def __init__(self, languages: Sequence[str]) -> None:
        self._languages = languages
        self._identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
        self._identifier.set_languages(languages)

    def guess(
        self, text: str, expected: str | None, shortlist: Sequence[str] = ()
    ) -> tuple[str, float]:
        """The language and its probability. It is `expected`, unless the text clearly is not."""
        allowed = [code for code in shortlist if code in self._languages] or self._languages
        ranked = (pair for pair in self._identifier.rank(text) if pair[0] in allowed)
        found = {code: p * (_ENGLISH_ODDS if code == "en" else 1) for code, p in ranked}
        total = sum(found.values()) or 1.0
        best = max(found, key=found.__getitem__)
        if expected in found and found[best] / total < SURE_PROBABILITY:
            best = expected
        elif "en" in found and text.isascii() and found[best] / total < _NO_CLUE_PROBABILITY:
            best = "en"
        return best, found[best] / total
