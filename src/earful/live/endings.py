"""Tells the end of a turn from a hesitation, by its last words and the pause after them."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from earful.text.sentences import END_MARKS, last_word
from earful.text.words import bare
from earful.transcript import Segment


@dataclass(frozen=True)
class TurnRules:
    """A turn ends at a pause of the options' `vad_min_silence_duration_ms`, or later by these."""

    # The confidence that it has ended must reach this too. Above 0, the words decide when a turn
    # starts as well, so that a cough or an "mm-hmm" starts none.
    end_confidence: float = 0.0
    eager_confidence: float = math.inf  # for `ProbablyEnded`
    longest_pause_s: float = math.inf  # ends a turn whatever its words


# Of the hesitations that have lasted so far, about a third last this much longer.
_HESITATION_S = 0.5
_JUDGED_AT_S = 0.2  # the chances below hold for a pause of this length
_AFTER_OPEN_WORD, _AFTER_LINKING_WORD, _WITHOUT_MARK, _AFTER_SURE_MARK = 0.03, 0.08, 0.12, 0.95
_FILLER = re.compile(r"u+h+m*|u+m+|erm?|äh+m?|euh+|eh+m?")
_BACKCHANNEL = re.compile(r"[mh]*m[mh]+|[mh]+m|u+h+(?:huh)?|huh|u+m+|a+h+(?:em)?|äh+m?|euh+|")
# No sentence ends with the first of each pair. Few end with the second, and most of those ask.
_OPEN_AND_LINKING_WORDS = {
    "en": (
        "a an the my your our their its and or but because if than whose very im ive id",
        "to of for with from at in on by about into as is are was were am be been has have had "
        "will would can could should i we they he she his that which who when so like",
    ),
    "de": (
        "der des dem eine einen einem einer mein meine meinen und oder aber weil dass wenn für",
        "die das den ein zu zum zur mit von vom im in am an auf bei nach ist sind ich wir also",
    ),
    "es": ("el la los las un una mi mis su sus y o pero porque de del al en con", "a para por que"),
    "fr": ("le la les un une mon ma mes et ou mais de du des au aux à dans je", "pour avec que"),
    "it": ("il lo la gli le un una e o ma di del della a al in con per", "che perché mio mia"),
    "nl": ("de een mijn en of maar omdat want", "het van met naar voor in op te dat ik"),
    "pt": ("o a os as uma e ou mas porque de do da em no na com", "um para por que meu minha"),
}
_DIGIT_WORDS = {
    "en": "zero one two three four five six seven eight nine oh",
    "de": "null eins zwei drei vier fünf sechs sieben acht neun",
    "es": "cero uno dos tres cuatro cinco seis siete ocho nueve",
}
_NUMERAL = re.compile(r"[\s(+]*\d[\d\-) ]*[.,]?")
_YEAR = re.compile(r"(?:19|20)\d\d")
_PART_OF_A_NUMBER = range(3, 10)  # digits; a whole telephone number has more


def chance_of_end(said: Sequence[Segment]) -> float:
    """By the words alone. Each segment is one word, as it was spoken."""
    if not said:
        return _WITHOUT_MARK
    last, mark = said[-1], last_word(said[-1].text)
    if is_left_open(said) or mark.endswith(("..", "…")):
        return _AFTER_OPEN_WORD
    if _is_among(last, 1) and not mark.endswith("?"):
        return _AFTER_LINKING_WORD
    if not mark.endswith(tuple(END_MARKS)):
        return _WITHOUT_MARK
    # A word that the model only guessed may get a full stop of which it is sure.
    probability = math.exp(min((token.logprob for token in last.tokens), default=0.0))
    return _WITHOUT_MARK + (_AFTER_SURE_MARK - _WITHOUT_MARK) * probability**2


def end_confidence(chance: float, pause_s: float) -> float:
    """The longer a pause lasts, the fewer hesitations are left to explain it."""
    return chance / (chance + (1 - chance) * math.exp((_JUDGED_AT_S - pause_s) / _HESITATION_S))


def is_left_open(said: Sequence[Segment]) -> bool:
    """Whether more must follow, whatever mark the model has put there."""
    is_filler = bool(_FILLER.fullmatch(bare(said[-1].text)))
    return is_filler or _is_among(said[-1], 0) or is_inside_number(said)


def is_inside_number(said: Sequence[Segment]) -> bool:
    run = list(itertools.takewhile(bool, map(digits_in, reversed(said))))
    is_year = len(run) == 1 and _YEAR.fullmatch(run[0])
    return sum(map(len, run)) in _PART_OF_A_NUMBER and not is_year


def digits_in(word: Segment) -> str:
    """Empty unless it is one digit's name, or plain digits."""
    name, names = bare(word.text), _DIGIT_WORDS.get(word.language or "", "").split()
    if _NUMERAL.fullmatch(word.text):
        return name
    return str(names.index(name) % 10) if name in names else ""


def is_backchannel(said: Sequence[Segment]) -> bool:
    """Nothing, or only a listener's sounds. "Yeah" and "okay" may be answers, so they count."""
    return all(_BACKCHANNEL.fullmatch(bare(word.text)) for word in said)


def _is_among(word: Segment, kind: int) -> bool:
    listed = _OPEN_AND_LINKING_WORDS.get(word.language or "", ("", ""))[kind].split()
    is_name = word.text.strip().isupper() and bare(word.text) != "i"  # "plan A", "your ID"
    return bare(word.text) in listed and not is_name
