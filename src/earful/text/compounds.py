"""Parts two English words that a model has run together, though it was unsure of the joint."""

import math
import re
from collections.abc import Sequence

from earful.text.lexicon import is_common, is_rare
from earful.transcript import Token

_UNSURE_LOGPROB = math.log(0.6)  # the joints of real compounds get more
_HEAD, _TAIL = re.compile(r" ([a-z]{3,})$"), re.compile(r"[a-z]{3,}\b")  # a name stays whole


def parted(words: Sequence[str], tokens: Sequence[Token]) -> list[str]:
    """Two common words are a safer reading than one that no word list has."""
    pieces, written = [token.piece for token in tokens], list(words)
    for at in (at for at, token in enumerate(tokens) if token.logprob < _UNSURE_LOGPROB):
        before, after = (
            b"".join(side).decode(errors="replace") for side in (pieces[:at], pieces[at:])
        )
        if (head := _HEAD.search(before)) and (tail := _TAIL.match(after)):
            parts = head[1], tail[0]
            if is_rare("".join(parts), "en") and all(is_common(part, "en") for part in parts):
                joined = re.compile(rf"\b{''.join(parts)}\b")
                written = [joined.sub(" ".join(parts), word) for word in written]
    return written
