"""Groups a window's tokens into timed words, and the words into sentences."""

import math
from collections.abc import Sequence

from earful.engines.parakeet.features import SECONDS_PER_FRAME
from earful.engines.parakeet.letters import UNKNOWN, letter_for
from earful.engines.parakeet.search import Emission
from earful.engines.sentences import Spelt, in_sentences
from earful.transcript import Token, Word
from earful.window import Window, WindowResult


def result_of(
    window: Window, emissions: Sequence[Emission], pieces: Sequence[str], unknown: int | None = None
) -> WindowResult:
    words = _words_of(emissions, _spelt(emissions, pieces, unknown), window.duration_s)
    return in_sentences(window, words)


def _spelt(emissions: Sequence[Emission], pieces: Sequence[str], unknown: int | None) -> list[str]:
    """Each emission's piece of the text."""
    own = [UNKNOWN if each.token == unknown else pieces[each.token] for each in emissions]
    for at in (at for at, piece in enumerate(own) if piece == UNKNOWN):
        before = " " + "".join(own[:at]).rpartition(" ")[2]
        own[at] = letter_for(before, "".join(own[at + 1 :]).partition(" ")[0])
    return own


def _words_of(
    emissions: Sequence[Emission], pieces: Sequence[str], duration_s: float
) -> list[Spelt]:
    groups: list[list[tuple[Emission, Token]]] = []
    for emission, piece in zip(emissions, pieces, strict=True):
        if piece:
            if not groups and not piece.startswith(" "):
                piece = f" {piece}"
            if piece.startswith(" "):
                groups.append([])
            groups[-1].append((emission, Token(emission.token, piece.encode(), emission.logprob)))
    words: list[Spelt] = []
    for group in reversed(groups):
        # Punctuation may come late in the pause after a word, so it does not count for the time.
        spoken = [emission for emission, token in group if token.is_spoken] or [group[0][0]]
        end_s = (spoken[-1].frame + max(1, spoken[-1].duration)) * SECONDS_PER_FRAME
        end_s = min(end_s, words[-1][0].start if words else duration_s)
        start_s = min(end_s, group[0][0].frame * SECONDS_PER_FRAME)
        probability = math.fsum([math.exp(emission.logprob) for emission in spoken]) / len(spoken)
        tokens = [token for _, token in group]
        if (text := b"".join([token.piece for token in tokens]).decode()).strip():
            words.append((Word(text, round(start_s, 3), round(end_s, 3), probability), tokens))
    return words[::-1]
