"""Whisper's tokens: text pieces, then control tokens, then timestamps."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from earful.errors import ModelError
from earful.text.languages import LANGUAGE_NAMES

if TYPE_CHECKING:
    import tiktoken

_TIMESTAMP_COUNT = 1501
_ENGLISH_ONLY_SIZE = 51_864
MULTILINGUAL_SIZE = 51_865  # or more
_CONTROLS_AFTER_LANGUAGES = (
    "translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps",
)  # fmt: skip
# GPT-2's rule for splitting text before byte pairs are merged.
_PRETOKENIZER = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_ANNOTATION_MARKS = (
    '" # ( ) * + / : ; < = > @ [ \\ ] ^ _ ` { | } ~ 「 」 『 』 << >> <<< >>> -- --- -( -[ '
    "(' (\" (( )) ((( ))) [[ ]] {{ }} ♪♪ ♪♪♪"
)
_MUSIC_SIGNS = "♩♪♫♬♭♮♯"
_CLOSING_MARKS = frozenset(".,?!。，、？！")


def standard_controls(size: int) -> dict[str, int]:
    """Control token ids for files that store none: they follow from the vocabulary's size."""
    end = 50_256 if size == _ENGLISH_ONLY_SIZE else 50_257
    language_count = size - end - 2 - len(_CONTROLS_AFTER_LANGUAGES) - _TIMESTAMP_COUNT
    if not 0 < language_count <= len(LANGUAGE_NAMES):
        raise ModelError(f"{size} tokens are not the vocabulary of any Whisper model")
    languages = list(LANGUAGE_NAMES)[:language_count]
    names = ["endoftext", "startoftranscript", *languages, *_CONTROLS_AFTER_LANGUAGES]
    return {name: end + index for index, name in enumerate(names)}


@dataclass(eq=False)
class Vocabulary:
    pieces: Sequence[bytes]  # of the text tokens, in merge order
    controls: Mapping[str, int]  # by name, without <| and |>
    size: int
    multilingual: bool
    listed_non_speech: Sequence[int] | None = None  # the checkpoint's suppress_tokens
    own_language: str | None = None  # the one language that a fine-tune was trained for

    def __post_init__(self) -> None:
        try:
            self.end = self.controls["endoftext"]
            self.start = self.controls["startoftranscript"]
            self.previous = self.controls["startofprev"]
            self.translate = self.controls["translate"]
            self.transcribe = self.controls["transcribe"]
            self.no_timestamps = self.controls["notimestamps"]
            self.no_speech = self.controls.get("nocaptions") or self.controls["nospeech"]
            self.space = self.pieces.index(b" ")
        except (KeyError, ValueError) as missing:
            raise ModelError(f"its tokenizer lacks Whisper's token {missing}") from None
        self.first_timestamp = self.no_timestamps + 1
        if not self.end <= len(self.pieces) or not self.end < self.first_timestamp < self.size:
            raise ModelError("its tokenizer does not match its weights")
        known = (code for code in LANGUAGE_NAMES if code in self.controls and self.multilingual)
        self.languages = {code: self.controls[code] for code in known}

    def encode(self, text: str) -> list[int]:
        """Text only: a control token spelled out by a user stays ordinary characters."""
        return self._encoding.encode_ordinary(text) if text else []

    def decode(self, tokens: Iterable[int]) -> str:
        joined = b"".join(self.pieces[token] for token in tokens if token < self.end)
        return joined.decode(errors="ignore")

    def is_spoken(self, token: int) -> bool:
        """True for letters, digits and parts of characters. False for punctuation and controls."""
        text = self.pieces[token].decode(errors="replace") if token < self.end else ""
        return "\ufffd" in text or any(map(str.isalnum, text))

    def are_said_differently(self, token: int, other: int) -> bool:
        """Whether both are spoken, and differ in more than letter case."""
        are_spoken = self.is_spoken(token) and self.is_spoken(other)
        return are_spoken and self.pieces[token].lower() != self.pieces[other].lower()

    def is_closing_mark(self, token: int) -> bool:
        return self.decode([token]).strip() in _CLOSING_MARKS

    def non_speech_used_in(self, text: str) -> tuple[int, ...]:
        """Those of `non_speech` that `text` holds, with or without a space before them."""
        data = text.encode(errors="ignore")
        # A hyphen or an apostrophe is banned only after a space, so only that use counts.
        marks = ((token, self.pieces[token]) for token in self.non_speech)
        return tuple(
            token
            for token, piece in marks
            if (piece if piece in (b" -", b" '") else piece.strip()) in data
        )

    @functools.cached_property
    def non_speech(self) -> list[int]:
        """Tokens that open annotations such as [MUSIC]."""
        if self.listed_non_speech is not None:
            return [token for token in self.listed_non_speech if 0 <= token < self.end]
        spaced = [lead + mark for mark in _ANNOTATION_MARKS.split() for lead in ("", " ")]
        whole = [tokens[0] for tokens in map(self.encode, spaced) if len(tokens) == 1]
        openers = [" -", " '", *(lead + sign for sign in _MUSIC_SIGNS for lead in ("", " "))]
        return sorted({*whole, *(self.encode(text)[0] for text in openers)})

    @functools.cached_property
    def _encoding(self) -> "tiktoken.Encoding":
        import tiktoken

        ranks = {piece: rank for rank, piece in enumerate(self.pieces[: self.end]) if piece}
        return tiktoken.Encoding(
            "whisper", pat_str=_PRETOKENIZER, mergeable_ranks=ranks, special_tokens={}
        )
