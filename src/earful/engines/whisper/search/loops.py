"""Tells a loop from real repetition. A loop is text that runs on while the audio does not."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from earful.engines.whisper.search.attention import advancing
from earful.request.options import Options
from earful.text.words import compression_ratio

_TAIL_TOKENS = 32
_STALLED_WORDS = 4  # so many repeated words in a row that do not move on in the audio
# The audio after a cut is decoded on its own. Each side of the cut must be worth a decode.
_SHORTEST_HEAD_S = 0.5
_SHORTEST_REST_S = 1.5
_AMPLE_HEAD_S = 2.0
_LAST_WORD_S = 0.6


class WordToken(NamedTuple):
    """A token that is not punctuation."""

    id: int
    time_s: float  # where the decoder looked
    starts_word: bool = True


class Cut(NamedTuple):
    kept: int  # how many of the word tokens were really heard
    time_s: float  # the audio from here on has no text yet
    # That audio is worth a decode of its own, or holds nothing more, or is lost to this attempt.
    rest: Literal["decode", "none", "lost"]


def is_repetitive(text: str, tokens: Sequence[int], options: Options) -> bool:
    """OpenAI's test for a loop, and whisper.cpp's. They also catch repeats that are not exact."""
    is_compressible = compression_ratio(text) > options.compression_ratio_threshold
    return is_compressible or _tail_entropy(tokens) < options.entropy_threshold


def _tail_entropy(said: Sequence[int]) -> float:
    """In nats, over the last tokens. Short text is never too repetitive."""
    if len(said) <= _TAIL_TOKENS:
        return math.inf
    shares = [count / _TAIL_TOKENS for count in Counter(said[-_TAIL_TOKENS:]).values()]
    return -sum(share * math.log(share) for share in shares)


def where_to_cut(words: Sequence[WordToken], has_ended: bool, speech_end_s: float) -> Cut | None:
    """For repetitive text. None if the speaker said all of it, and the decoder ended by itself.

    Otherwise the text is kept for as long as attention moved on with it.
    """
    moving = advancing([word.time_s for word in words])
    stuck = _stuck_repeats(words, moving)
    stall = next(
        (at for at in sorted(stuck) if stuck.issuperset(range(at, at + _STALLED_WORDS))), None
    )
    if stall is None and has_ended:
        return None
    heard = [at for at in moving if stall is None or at < stall]
    resumable = [
        at
        for at in heard
        if words[at].starts_word
        and _SHORTEST_HEAD_S <= words[at].time_s <= speech_end_s - _SHORTEST_REST_S
    ]
    if not resumable:
        kept, time_s = (heard[-1] + 1, words[heard[-1]].time_s) if heard else (0, 0.0)
        has_reached_end = len(heard) > 2 and time_s >= speech_end_s - _LAST_WORD_S
        return Cut(kept, time_s, "none" if has_reached_end else "lost")
    # The decoder miscounts before it stalls for good, so the cut comes at its first miscount.
    miscounts = (at for at in resumable if at + 1 in stuck and words[at].time_s >= _AMPLE_HEAD_S)
    at = next(miscounts, resumable[-1])
    return Cut(at, words[at].time_s, "decode")


def _stuck_repeats(words: Sequence[WordToken], moving: Sequence[int]) -> set[int]:
    """The words that repeat an earlier pair of words, without moving on in the audio."""
    first_seen: dict[tuple[int, int], int] = {}
    pairs = ((at, (words[at - 1].id, words[at].id)) for at in range(1, len(words)))
    return {at for at, pair in pairs if first_seen.setdefault(pair, at) < at} - set(moving)
