"""One grammar of whole numbers, for every language."""

import re
from typing import NamedTuple

from earful.text.numbers.tokens import Reading, Tokens

MILLION = 10**6


class Number(NamedTuple):
    value: int
    stop: int


def below_hundred(text: Tokens, at: int) -> Number | None:
    values = text.lexicon.below_hundred
    if text[at] not in values:
        return None
    found, spelling = Number(values[text[at]], at + 1), text[at]
    for last in range(at + 1, at + 4):  # "quatre-vingt-dix-sept" is the longest
        if text[last] not in values and text[last] not in (text.lexicon.conjunction, "vingts"):
            break
        spelling += text[last]
        if spelling in values:
            found = Number(values[spelling], last + 1)
    return found


def _past_conjunction(text: Tokens, at: int) -> int:
    return at + (text.lexicon.conjunction_after_hundreds and text[at] == text.lexicon.conjunction)


def below_scale(text: Tokens, at: int) -> Number | None:
    """A number that has no word for a thousand or more."""
    hundreds = text.lexicon.hundreds
    count = below_hundred(text, at)
    if text[at] in hundreds:
        found = Number(hundreds[text[at]], at + 1)
    elif (
        count
        and text[count.stop] in hundreds
        and count.value % 10
        and count.value <= text.lexicon.most_hundreds
    ):
        found = Number(count.value * 100, count.stop + 1)
    else:
        return count
    rest = below_hundred(text, _past_conjunction(text, found.stop))
    if rest and rest.value and text[rest.stop] not in hundreds:
        return Number(found.value + rest.value, rest.stop)
    return found


def cardinal(text: Tokens, at: int) -> Number | None:
    """The longest number that starts here."""
    lexicon = text.lexicon
    total, stop, last_scale = 0, at, 10**15
    while True:
        after_comma = bool(total) and text[stop] == ","
        start = stop + 1 if after_comma else _past_conjunction(text, stop) if total else stop
        group = below_scale(text, start)
        count, end = group or (0, start)
        scale = lexicon.scales.get(text[end], 1)
        # "Two thousand, five hundred" is one number, and "two thousand, five" is two.
        is_year = total == 2000 and text[at - 1] == "in"
        if after_comma and (count * scale < 100 or is_year):
            break
        if group and not count and (total or scale > 1):  # zero is no part of a larger number
            break
        if scale == 1:
            if group and count < last_scale:
                total, stop = total + count, end
            break
        if lexicon.counts_millions_in_thousands and scale == MILLION and 0 < total < MILLION:
            total = (total + count) * scale
        elif (count or 1) * scale < last_scale and (count or not total or scale == 1000):
            total += (count or 1) * scale
        else:
            break
        stop, last_scale = end + 1, scale
    return Number(total, stop) if stop > at else None


def is_ordinal(text: Tokens, at: int) -> bool:
    return re.fullmatch(text.lexicon.ordinal_pattern, text[at]) is not None


def kept(text: Tokens, at: int) -> Reading:
    """Leaves all the number words from here on, since a part would read as a wrong value."""
    joiners = (text.lexicon.conjunction, "oh", *text.lexicon.decimal_marks)
    stop = at + 1
    while text.is_number(stop) or text[stop] in joiners:
        stop += 1
    return Reading(stop)
