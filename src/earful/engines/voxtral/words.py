"""Groups Realtime's tokens into words, and times them by their positions.

When a word has been spoken, the model waits for its delay, writes a marker, and spells the word.
So a word ends at the position before its first token. Nothing tells where it starts.
"""

import codecs
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from earful.engines.sentences import Spelt
from earful.engines.voxtral.timing import SECONDS_PER_POSITION
from earful.text.words import bare, is_unspaced, spaced
from earful.transcript import Token, Word
from earful.window import Window, spans_within

# The longest that a word is taken to last. Speech before that may have been passed over.
_LONGEST_START_S, _LONGEST_BYTE_S, _LONGEST_DIGIT_S = 0.4, 0.08, 0.5


class _Run(NamedTuple):
    position: int  # of its first token, after the prompt
    text: str
    tokens: list[Token]


def timed_words(window: Window, written: Sequence[Token]) -> list[Spelt]:
    words: list[Spelt] = []
    for position, text, tokens in _words_in(written):
        if not text.strip():
            continue
        if not words and spaced(text) != text:
            text, tokens[0] = spaced(text), tokens[0]._replace(piece=b" " + tokens[0].piece)
        before_s = words[-1][0].end if words else 0.0
        end_s = min(position * SECONDS_PER_POSITION, window.duration_s)
        start_s = max(before_s, end_s - _longest_s(text))
        if speech := spans_within(window.speech, start_s, end_s):
            start_s = max(speech, key=lambda span: span[1] - span[0])[0]
        spoken = [token for token in tokens if token.is_spoken] or tokens
        probability = statistics.fmean(math.exp(token.logprob) for token in spoken)
        words.append((Word(text, round(start_s, 3), round(end_s, 3), probability), tokens))
    return words


def _longest_s(text: str) -> float:
    letters_s = _LONGEST_BYTE_S * len(bare(text).encode())
    return _LONGEST_START_S + letters_s + _LONGEST_DIGIT_S * sum(map(str.isdigit, text))


def _words_in(written: Sequence[Token]) -> list[_Run]:
    """In a script without spaces, each token's characters count as a word."""
    words: list[_Run] = []
    for run in _whole_characters(written):
        first, last = run.text[0], words[-1].text[-1] if words else ""
        is_apart = first.isalnum() and (is_unspaced(first) or is_unspaced(last))
        if not words or ((first.isspace() or is_apart) and words[-1].text.strip()):
            words.append(run)
        else:
            position, text, tokens = words.pop()
            words.append(_Run(position, text + run.text, tokens + run.tokens))
    return words


def _whole_characters(written: Sequence[Token]) -> Iterator[_Run]:
    """A token may end inside a character, and then stays with the next one."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    run = None
    for position, token in enumerate(written):
        if token.piece:
            run = run or _Run(position, "", [])
            run = _Run(run.position, run.text + decoder.decode(token.piece), [*run.tokens, token])
            if run.text and not decoder.getstate()[0]:
                yield run
                run = None
    if run and run.text:
        yield run
