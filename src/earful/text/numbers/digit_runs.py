"""English numbers that are said piece by piece: telephone, card, postal and house numbers."""

from itertools import pairwise
from typing import NamedTuple

from earful.text.numbers.amounts import CURRENCIES, UNITS, is_labelled, is_lone_capital
from earful.text.numbers.cardinals import below_hundred, cardinal
from earful.text.numbers.lexicons import ENGLISH, word_set
from earful.text.numbers.tokens import Reading, Tokens

_NOT_TELEPHONES = word_set("zip pin account card order id reference confirmation tracking serial")
CUES = _NOT_TELEPHONES | word_set("number code postcode passcode phone call dial extension")
STREETS = word_set("street avenue road drive lane boulevard way court place terrace")
REPEATS = {"double": 2, "triple": 3}
ZEROS = ("oh", "o")
_MOST_PIECES = 64  # keeps the time linear where a long list turns out to be no run


class Piece(NamedTuple):
    digits: str
    stop: int
    is_digit: bool = False  # said as one digit, perhaps with "double"


def _piece(text: Tokens, at: int) -> Piece | None:
    times = REPEATS.get(text[at], 1)
    at += times > 1
    if text[at] in ZEROS:
        return Piece("0" * times, at + 1, True)
    if text[at].isdecimal() and text[at - 1] not in CURRENCIES.values():
        return Piece(text[at] * times, at + 1, len(text[at]) == 1)
    number = below_hundred(text, at)
    if number is None:
        return None
    if text[number.stop] == "hundred":
        # In "eight hundred five five five", the first five does not make 805.
        after = below_hundred(text, number.stop + 1)
        if after is None or text[after.stop] in ENGLISH.below_hundred:
            return Piece(f"{number.value}00", number.stop + 1)
        return None
    return Piece(str(number.value) * times, number.stop, number.value < 10)


def pieces(text: Tokens, at: int) -> list[Piece]:
    """The numbers that stand side by side from here on, with no punctuation between them."""
    found: list[Piece] = []
    while len(found) < _MOST_PIECES and (piece := _piece(text, at)):
        found.append(piece)
        at = piece.stop
    return found


def runs_on(text: Tokens, stop: int) -> bool:
    """Whether what follows makes an amount of the pieces: "fifteen twenty minutes"."""
    has_decimals = text[stop] in ENGLISH.decimal_marks and text.is_number(stop + 1)
    return text.is_number(stop) or text[stop] in UNITS or has_decimals


def _groups(text: Tokens, at: int) -> list[list[Piece]]:
    """A model writes a comma or a full stop wherever the speaker pauses."""
    groups = [pieces(text, at)]
    while sum(map(len, groups)) < _MOST_PIECES and text[stop := groups[-1][-1].stop] in (",", "."):
        group = pieces(text, stop + 1)
        if not group or runs_on(text, group[-1].stop):
            break
        # In "... nine eight. Two people called", the two starts a sentence.
        if len(group) == 1 and text.is_word(group[0].stop):
            if text[stop] == "," and len(groups[-1]) == 1:
                groups.append(group)
            break
        groups.append(group)
    return groups


def _is_run(text: Tokens, at: int, groups: list[list[Piece]]) -> bool:
    parts = [piece.digits for group in groups for piece in group]
    digits, stop = "".join(parts), groups[-1][-1].stop
    is_spoken = any(text[index].isalpha() for index in range(at, stop))
    if len(parts) < 2 or not is_spoken or runs_on(text, stop):
        return False
    singles = sum(piece.is_digit for group in groups for piece in group)
    is_cued = text.is_cued(at, CUES)
    if singles < len(parts):
        if len(groups) == 1:
            return (is_cued and len(digits) > 3) or (singles > 2 and len(digits) > 4)
        is_list = all(len(group) == 1 for group in groups) and not is_cued
        is_usual = len(digits) in (10, 11, 16) or (is_cued and len(digits) == 7)
        return is_usual and not is_list and (is_cued or singles > 2)
    if is_cued:
        return len(digits) > 2
    steps = {int(after) - int(before) for before, after in pairwise(digits)}
    if len(steps) == 1 and (len(digits) < 4 or steps != {0}):  # counting, or a stutter
        return False
    if any(len(group) > 2 for group in groups):
        return len(groups) == 1 or len(digits) > 5
    # Digits with commas between them may be a list of scores.
    stands_alone = not text.is_word(at - 1) and not text.is_word(stop)
    return len(digits) > (4 if stands_alone or "0" in digits else 6) or len(digits) > len(parts) > 1


def _laid_out(groups: list[list[Piece]], may_be_telephone: bool) -> str:
    spoken = ["".join(piece.digits for piece in group) for group in groups]
    digits = "".join(spoken)
    if len(digits) == 16:
        return " ".join(digits[start : start + 4] for start in range(0, 16, 4))
    # A North American number has ten digits after an optional 1, and starts with neither 0 nor 1.
    country, local = digits[:-10], digits[-10:]
    if may_be_telephone and len(local) == 10 and country in ("", "1") and local[0] > "1":
        return "-".join(filter(None, (country, local[:3], local[3:6], local[6:])))
    return digits if min(map(len, spoken)) == 1 or len(digits) < 7 else " ".join(spoken)


def digit_run(text: Tokens, at: int) -> Reading | None:
    if not _piece(text, at) or (text[at] in ZEROS and not _piece(text, at + 1)):
        return None
    groups = _groups(text, at)
    whole = cardinal(text, at)
    for tried in (groups, groups[:1]):
        stop = tried[-1][-1].stop
        if (whole is None or whole.stop < stop) and _is_run(text, at, tried):
            return Reading(stop, _laid_out(tried, not text.is_cued(at, _NOT_TELEPHONES)))
    return None


def _before_street(text: Tokens, at: int) -> bool:
    return text.is_name(at) and (
        text[at + 1] in STREETS or (text.is_name(at + 1) and text[at + 2] in STREETS)
    )


def identifier(text: Tokens, at: int) -> Reading | None:
    """As in "port eighty eighty" and "two twenty one Baker Street"."""
    found = pieces(text, at)
    if not found or text[at] in ZEROS or text.is_numeral(at) or runs_on(text, found[-1].stop):
        return None
    digits, stop = "".join(piece.digits for piece in found), found[-1].stop
    if is_lone_capital(text, stop) and (is_labelled(text, at) or _before_street(text, stop + 1)):
        return Reading(stop + 1, digits + text.raw(stop))
    if _before_street(text, stop) or (is_labelled(text, at) and len(found) > 1):
        return Reading(stop, digits)
    return None


def _pressure(text: Tokens, at: int) -> Piece | None:
    found = pieces(text, at)
    if [len(piece.digits) for piece in found] in ([1, 2], [1, 1, 1]):  # "one forty"
        return Piece("".join(piece.digits for piece in found), found[-1].stop)
    number = cardinal(text, at)
    return number and Piece(str(number.value), number.stop)


def blood_pressure(text: Tokens, at: int) -> Reading | None:
    high = _pressure(text, at)
    low = _pressure(text, high.stop + 1) if high and text[high.stop] == "over" else None
    if not high or not low or runs_on(text, low.stop):
        return None
    is_cued = text.is_cued(at, ("pressure", "bp")) or len(pieces(text, at)) > 1
    if is_cued and 30 <= int(low.digits) < int(high.digits) < 300:
        return Reading(low.stop, f"{high.digits}/{low.digits}")
    return None
