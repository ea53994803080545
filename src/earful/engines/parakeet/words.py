"""Groups tokens into timed words, and words into sentences."""

import itertools
import math
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from earful.engines.parakeet.features import SECONDS_PER_FRAME
from earful.engines.parakeet.keywords import bare
from earful.engines.parakeet.search import Emission
from earful.transcript import Token, Word

_SENTENCE_END = re.compile(r"[.?!…][\"'»”)]*$")
_FIRST_LETTER = re.compile(r" \W*(\w)")
# A full stop after an initial, a title or a short number, as in "am 3. Mai", ends no sentence.
_ABBREVIATION = re.compile(
    r" (?:[A-HJ-ZА-Я]|(?:\w\.)+\w|\d\d?|Mrs?|Ms|Dr|Prof|St|Sra?|Mme|Nr|vs)\."
)
_MAX_WORDS_IN_KEYWORD = 8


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

    @property
    def closing_marks(self) -> tuple[Token, ...]:
        marks = itertools.takewhile(lambda token: not is_spoken(token), self.tokens[:0:-1])
        return tuple(marks)[::-1]

    def as_word(self) -> Word:
        spoken = [token for token in self.tokens if is_spoken(token)] or self.tokens
        probability = statistics.fmean(math.exp(token.logprob) for token in spoken)
        return Word(self.text, self.start_s, self.end_s, probability)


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


def respelled(words: Sequence[TimedWord], keywords: Mapping[str, str]) -> list[TimedWord]:
    """Writes "C sharp" as "C#". `keywords` are looked up by the bare letters of their sound."""
    written, at = [], 0
    while keywords and at < len(words):
        runs = (words[at : at + count] for count in range(_MAX_WORDS_IN_KEYWORD, 0, -1))
        run = next((run for run in runs if _sound_of(run) in keywords), None)
        written.append(_as_one_word(run, keywords[_sound_of(run)]) if run else words[at])
        at += len(run) if run else 1
    return [*written, *words[at:]]


def _sound_of(run: Sequence[TimedWord]) -> str:
    """Nothing across a comma, nor for one ordinary word: the German "ab" is not "A/B"."""
    is_ordinary = len(run) == 1 and not run[0].text.isupper()
    if is_ordinary or any(word.text.endswith(",") for word in run[:-1]):
        return ""
    return "".join(word.bare for word in run)


def _as_one_word(run: Sequence[TimedWord], text: str) -> TimedWord:
    logprob = statistics.fmean(token.logprob for word in run for token in word.tokens)
    token = run[0].tokens[0]._replace(piece=f" {text}".encode(), logprob=logprob)
    return TimedWord((token, *run[-1].closing_marks), run[0].start_s, run[-1].end_s)


def _ends_sentence(text: str, next_text: str) -> bool:
    opening = _FIRST_LETTER.match(next_text)
    goes_on = _ABBREVIATION.fullmatch(text) or (opening and opening[1].islower())
    return bool(_SENTENCE_END.search(text)) and not goes_on
