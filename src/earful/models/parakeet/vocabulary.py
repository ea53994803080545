"""Parakeet's tokens, and the languages that they cover."""

import re
from collections.abc import Collection, Mapping

from earful.errors import ModelError

EUROPEAN_LANGUAGES = (
    "bg", "cs", "da", "de", "el", "en", "es", "et", "fi", "fr", "hr", "hu", "it",
    "lt", "lv", "mt", "nl", "pl", "pt", "ro", "ru", "sk", "sl", "sv", "uk",
)  # fmt: skip
# Each alphabet but the Latin one, with its languages. Those also write some names in Latin.
_ALPHABETS = {"[\u0400-\u04ff]": {"bg", "ru", "uk"}, "[\u0370-\u03ff]": {"el"}}
_CONTROL = re.compile(r"<.+>")  # such as <|de|>, which stands for no text


class Vocabulary:
    def __init__(self, ids: Mapping[str, int], size: int, blank: int) -> None:
        names = {id_: name for name, id_ in ids.items()} | {blank: "<blank>"}
        if names.keys() != set(range(size)):
            raise ModelError(f"its tokenizer.json does not hold the model's {size} tokens")
        self.unknown = ids.get("<unk>")  # which it writes for a letter that it lacks
        self.blank = blank  # the token that means "no text here"
        self.pieces = [
            "" if _CONTROL.fullmatch(names[id_]) else names[id_].replace("▁", " ")
            for id_ in range(size)
        ]
        by_piece = {piece: id_ for id_, piece in enumerate(self.pieces)}
        self.lower_case = {
            id_: by_piece[piece.lower()]
            for id_, piece in enumerate(self.pieces)
            if piece[1:2].isupper() and piece[0] == " " and piece.lower() in by_piece
        }
        # No file lists the languages. Only the multilingual model has tokens that name some.
        self.languages = EUROPEAN_LANGUAGES if "<|de|>" in ids else ("en",)
        self._by_alphabet = {
            letters: [id_ for id_, piece in enumerate(self.pieces) if re.search(letters, piece)]
            for letters in _ALPHABETS
        }

    def foreign_to(self, languages: Collection[str]) -> list[int]:
        """The tokens in an alphabet that none of these languages uses."""
        unused = (letters for letters, own in _ALPHABETS.items() if own.isdisjoint(languages))
        return [id_ for letters in unused for id_ in self._by_alphabet[letters]]
