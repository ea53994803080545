"""Tells a text's language, since Parakeet does not say which one it heard."""

from collections.abc import Sequence

from py3langid.langid import MODEL_FILE, LanguageIdentifier

_SURE_PROBABILITY = 0.8  # a word or two seldom reaches this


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
        found = {code: p for code, p in self._identifier.rank(text) if code in allowed}
        total = sum(found.values()) or 1.0
        # A text that gives no clue at all is most often English.
        best = max(found, key=lambda code: (found[code], code == "en"))
        if expected in found and found[best] / total < _SURE_PROBABILITY:
            best = expected
        return best, found[best] / total
