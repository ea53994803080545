"""Facts about written text that engines and formats share."""

import re
import zlib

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


def compression_ratio(text: str) -> float:
    """High for text that repeats itself."""
    data = text.strip().encode()
    return len(data) / len(zlib.compress(data))
