"""Tells which language a text is in."""

import functools
from collections.abc import Collection, Sequence

from py3langid.langid import MODEL_FILE, LanguageIdentifier

SURE_PROBABILITY = 0.8  # a word or two seldom reaches this
_CERTAIN_PROBABILITY = 0.999
_NO_CLUE_PROBABILITY = 0.25  # below this, "Hello." can come out as Finnish
_ENGLISH_ODDS = 2  # against any one other language, before the text is read


@functools.cache
def identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def identify(text: str, among: Collection[str], expected: str | None = None) -> tuple[str, float]:
    """The language and its probability. It is `expected`, unless the text clearly is not."""
    return _chosen(text, _chances(text, among), expected)


def identify_sentences(
    sentences: Sequence[str], among: Collection[str], expected: str | None
) -> tuple[str, float, list[str]]:
    """As `identify` for the whole text. Each sentence is then expected in the same language."""
    read = [(sentence, _chances(sentence, among)) for sentence in sentences]
    whole, surest = "".join(sentences), max(read, key=lambda own: max(own[1].values()))[1]
    best = max(surest, key=surest.__getitem__)
    # Reading the text again can add nothing if one sentence is certain, and the others agree.
    is_settled = surest[best] >= _CERTAIN_PROBABILITY and all(
        chances[best] == max(chances.values()) for _, chances in read
    )
    of_whole = surest if is_settled or len(read) == 1 else _chances(whole, among)
    language, probability = _chosen(whole, of_whole, expected)
    return language, probability, [_chosen(*own, language)[0] for own in read]


def _chances(text: str, among: Collection[str]) -> dict[str, float]:
    ranked = dict(identifier().rank(text.strip()))
    found = {code: ranked.get(code, 0.0) * (_ENGLISH_ODDS if code == "en" else 1) for code in among}
    total = sum(found.values()) or 1.0
    return {code: odds / total for code, odds in found.items()}


def _chosen(text: str, chances: dict[str, float], expected: str | None) -> tuple[str, float]:
    best = max(chances, key=chances.__getitem__)
    if expected in chances and chances[best] < SURE_PROBABILITY:
        best = expected
    elif "en" in chances and text.isascii() and chances[best] < _NO_CLUE_PROBABILITY:
        best = "en"
    return best, chances[best]
