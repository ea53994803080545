"""Groups tokens into timed words, and words into sentences."""

import itertools
import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from earful.engines.parakeet.features import SECONDS_PER_FRAME
from earful.engines.parakeet.search import Emission
from earful.transcript import Token, Word

_SENTENCE_END = re.compile(r"[.?!…][\"'»”)]*$")
_FIRST_LETTER = re.compile(r" \W*(\w)")
# A full stop after an initial, a title or a short number, as in "am 3. Mai", ends no sentence.
_ABBREVIATION = re.compile(
    r" (?:[A-HJ-ZА-Я]|(?:\w\.)+\w|\d\d?|Mrs?|Ms|Dr|Prof|St|Sra?|Mme|Nr|vs)\."
)


@dataclass(frozen=True)
class TimedWord:
    """Its first token holds the space before it, and its last ones the punctuation after it."""

    tokens: tuple[Token, ...]
    start_s: float
    end_s: float

    @property
    def text(self) -> str:
        return b"".join(token.piece for token in self.tokens).decode()

    @property
    def bare(self) -> str:
        return bare(self.text)

    def as_word(self) -> Word:
        spoken = [token for token in self.tokens if is_spoken(token)] or self.tokens
        probability = statistics.fmean(math.exp(token.logprob) for token in spoken)
        return Word(self.text, self.start_s, self.end_s, probability)


def bare(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()


def is_spoken(token: Token) -> bool:
    return any(map(str.isalnum, token.piece.decode()))


def words_of(
    emissions: Sequence[Emission], pieces: Sequence[str], duration_s: float
) -> list[TimedWord]:
    groups: list[list[tuple[Emission, Token]]] = []
    for emission in emissions:
        if piece := pieces[emission.token]:
            if not groups and not piece.startswith(" "):
                piece = f" {piece}"
            if piece.startswith(" "):
                groups.append([])
            groups[-1].append((emission, Token(emission.token, piece.encode(), emission.logprob)))
    words: list[TimedWord] = []
    for group in reversed(groups):
        # Punctuation may come late in the pause after a word, so it does not count for the time.
        spoken = [emission for emission, token in group if is_spoken(token)] or [group[0][0]]
        end_s = (spoken[-1].frame + max(1, spoken[-1].duration)) * SECONDS_PER_FRAME
        end_s = min(end_s, words[-1].start_s if words else duration_s)
        start_s = min(end_s, group[0][0].frame * SECONDS_PER_FRAME)
        word = TimedWord(tuple(token for _, token in group), round(start_s, 3), round(end_s, 3))
        if word.text.strip():
            words.append(word)
    return words[::-1]


def sentences_of(words: Sequence[TimedWord], breaks_s: Sequence[float]) -> list[list[TimedWord]]:
    """A sentence is also split at each of `breaks_s`, where other text may have to go."""
    sentences = [[word] for word in words[:1]]
    for before, word in itertools.pairwise(words):
        is_broken = any(before.end_s <= at_s <= word.start_s for at_s in breaks_s)
        if is_broken or _ends_sentence(before.text, word.text):
            sentences.append([])
        sentences[-1].append(word)
    return sentences


def _ends_sentence(text: str, next_text: str) -> bool:
    opening = _FIRST_LETTER.match(next_text)
    goes_on = _ABBREVIATION.fullmatch(text) or (opening and opening[1].islower())
    return bool(_SENTENCE_END.search(text)) and not goes_on
