"""Parakeet's tokens, and the languages that they cover."""

import re
from collections.abc import Mapping

from earful.errors import ModelError

EUROPEAN_LANGUAGES = (
    "bg", "cs", "da", "de", "el", "en", "es", "et", "fi", "fr", "hr", "hu", "it",
    "lt", "lv", "mt", "nl", "pl", "pt", "ro", "ru", "sk", "sl", "sv", "uk",
)  # fmt: skip
_CONTROL = re.compile(r"<.+>")  # such as <unk> and <|de|>, which stand for no text


class Vocabulary:
    def __init__(self, ids: Mapping[str, int], size: int, blank: int) -> None:
        names = {id_: name for name, id_ in ids.items()} | {blank: "<blank>"}
        if names.keys() != set(range(size)):
            raise ModelError(f"its tokenizer.json does not hold the model's {size} tokens")
        self.blank = blank  # the token that means "no text here"
        self.pieces = [
            "" if _CONTROL.fullmatch(names[id_]) else names[id_].replace("▁", " ")
            for id_ in range(size)
        ]
        # No file lists the languages. Only the multilingual model has tokens that name some.
        self.languages = EUROPEAN_LANGUAGES if "<|de|>" in ids else ("en",)
