"""What a word is, and how two texts are compared word by word."""

import difflib
import re
import zlib
from collections.abc import Sequence

# Scripts written without spaces between words: Thai, Lao, Tibetan, Myanmar, Khmer, Han and kana.
UNSPACED_CHARACTERS = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff9f"
    "\U00020000-\U0003ffff"
)
_UNSPACED = re.compile(f"[{UNSPACED_CHARACTERS}]")
_WORD = re.compile(rf"\s*(?:[{UNSPACED_CHARACTERS}][^\w\s]*|[^\s{UNSPACED_CHARACTERS}]+)")


def is_unspaced(character: str) -> bool:
    return _UNSPACED.match(character) is not None


def split_words(text: str) -> list[str]:
    """Each keeps its leading space. In scripts without spaces, each character counts as one."""
    return _WORD.findall(text)


def spaced(text: str) -> str:
    """With the leading space that it needs in order to be joined to the text before it."""
    return text if not text or text[0].isspace() or is_unspaced(text[0]) else f" {text}"


def bare(text: str) -> str:
    """As words are compared: without case, spaces or punctuation."""
    return "".join(filter(str.isalnum, text)).casefold()


def bare_words(text: str) -> list[str]:
    return list(filter(None, map(bare, split_words(text))))


def count_covered(known: Sequence[str], words: Sequence[str]) -> int:
    """How many of `words` say again what `known` says. More than there are, if they stop early."""
    matcher = difflib.SequenceMatcher(None, [*map(bare, known)], [*map(bare, words)], False)
    known_stop = stop = 0
    for match in matcher.get_matching_blocks()[:-1]:
        # A lone common word far from its place matches only by chance.
        if match.size > 2 or abs((match.a - known_stop) - (match.b - stop)) <= 2:
            known_stop, stop = match.a + match.size, match.b + match.size
    return stop + len(known) - known_stop  # the rest counts as other spellings of as many words


def compression_ratio(text: str) -> float:
    """High for text that repeats itself."""
    data = text.strip().encode()
    return len(data) / len(zlib.compress(data))
