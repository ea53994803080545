"""Cardinals, decimals and percentages in every language, with money and units in English."""

from typing import NamedTuple

from earful.text.numbers.cardinals import (
    MILLION,
    below_hundred,
    below_scale,
    cardinal,
    is_ordinal,
    kept,
)
from earful.text.numbers.lexicons import ENGLISH, word_set
from earful.text.numbers.tokens import Reading, Tokens

CURRENCIES = {"dollar": "$", "euro": "€"}  # pounds may be a weight
_SYMBOLS = {
    "microgram": "mcg", "milligram": "mg", "gram": "g", "kilogram": "kg",
    "milliliter": "mL", "millilitre": "mL", "millimeter": "mm", "millimetre": "mm",
    "centimeter": "cm", "centimetre": "cm", "kilometer": "km", "kilometre": "km",
    "kilobyte": "KB", "megabyte": "MB", "gigabyte": "GB", "terabyte": "TB",
    "kilohertz": "kHz", "megahertz": "MHz", "gigahertz": "GHz",
}  # fmt: skip
# Even a small number is in digits before these.
_MEASURES = word_set(
    "cent pence degree volt watt kilowatt megawatt gigawatt amp hertz megabit gigabit basis "
    "percentage mg mcg ml kg km cm mm kb mb gb tb"
)
_COUNTED = word_set(
    "second minute hour day week month year time people percent per pound buck mile meter metre "
    "feet foot inch inches yard ton tonne liter litre gallon ounce point"
)
UNITS = frozenset(
    unit + ending
    for unit in (*CURRENCIES, *_SYMBOLS, *_MEASURES, *_COUNTED)
    for ending in ("", "s")
)
# Even a small number is in digits after these, unless one of DETERMINERS makes a plain noun of it.
LABELS = word_set(
    "page slide chapter section figure version room apartment suite unit flight gate platform port "
    "extension route highway channel seat episode verse"
)
DETERMINERS = word_set("a the this that which some any each every my your his her our their what")
_HALVED = frozenset((*ENGLISH.scales, *_SYMBOLS, "degree"))  # "two and a half" is 2.5 before these
_RANGE_WORDS = ("to", "or", "through")


class Quantity(NamedTuple):
    digits: str
    stop: int
    value: float
    scale_word: str = ""  # with its leading space


def _digits(text: Tokens, value: int) -> str:
    # Four digits may be a year, which has no mark.
    return f"{value:,}".replace(",", text.lexicon.thousands_mark if value > 9999 else "")


def _fraction(text: Tokens, at: int) -> tuple[str, int]:
    """The digits after a decimal mark: one by one, or as one number after any zeros."""
    digits = ""
    while True:
        if text.lexicon is ENGLISH and text[at] in ("oh", "o"):
            digits, at = digits + "0", at + 1
        elif (part := below_scale(text, at)) and (part.value < 10 or not digits.strip("0")):
            digits, at = digits + str(part.value), part.stop
            if part.value > 9:
                return digits, at
        else:
            return digits, at


def _with_decimals(text: Tokens, whole: Quantity) -> Quantity:
    """Several marks make a version, as in "three point twelve point one"."""
    digits, stop = whole.digits, whole.stop
    while mark := text.lexicon.decimal_marks.get(text[stop]):
        fraction, end = _fraction(text, stop + 1)
        if not fraction:
            break
        digits, stop = digits + mark + fraction, end
    half = text.after(stop, "and_a_half") if stop == whole.stop else None
    if half and (text[half].removesuffix("s") in _HALVED or text.after(half, ENGLISH.percent)):
        digits, stop = f"{digits}.5", half
    if stop > whole.stop and text[stop] in text.lexicon.scales:
        return Quantity(digits, stop + 1, whole.value, f" {text.raw(stop)}")
    return Quantity(digits, stop, whole.value)


def _quantity(text: Tokens, at: int) -> Quantity | None:
    lexicon = text.lexicon
    if text[at] in lexicon.decimal_marks or text[at].isdecimal():
        # Only a spoken fraction makes a number of "point" or of digits.
        in_digits = text[at].isdecimal()
        whole = Quantity(text[at], at + 1, 0) if in_digits else Quantity("0", at, 0)
        found = _with_decimals(text, whole) if text[whole.stop] in lexicon.decimal_marks else whole
        return found if found.stop > whole.stop else None
    has_article = lexicon is ENGLISH and text[at] == "a"
    if has_article and text[at + 1] not in lexicon.hundreds and text[at + 1] not in lexicon.scales:
        return None
    number = cardinal(text, at + has_article)
    if number is None:
        return None
    scales = [lexicon.scales.get(text[index], 1) for index in range(at, number.stop)]
    if scales[-1] >= MILLION and max(scales[:-1], default=1) < MILLION:
        count = _digits(text, number.value // scales[-1])
        return Quantity(count, number.stop, number.value, f" {text.raw(number.stop - 1)}")
    return _with_decimals(text, Quantity(_digits(text, number.value), number.stop, number.value))


def _is_doubtful(text: Tokens, at: int, found: Quantity) -> bool:
    """Whether the words around the number give it a second reading."""
    lexicon, stop = text.lexicon, found.stop
    keys = [text[index] for index in range(at, stop)]
    articles = lexicon.articles.split()
    if text.is_numeral(at) and text[at - 1] in CURRENCIES.values():
        return True
    if text.is_number(stop) or text.is_numeral(at - 1) or lexicon.scales.get(keys[0], 1) >= MILLION:
        return True
    if text[stop] in lexicon.decimal_marks and text.is_numeral(stop + 1):
        return True
    if text[stop] == "oh" and text.is_number(stop + 1):
        return True
    if text.is_attached(stop) and lexicon is not ENGLISH:
        return True
    # "twenty first", "a hundred and third", but not "thirteen third parties"
    is_round = found.value % 10 == 0 and found.value > 10 and found.digits.isdecimal()
    if is_round and is_ordinal(text, stop + (text[stop] == lexicon.conjunction)):
        return True
    if is_ordinal(text, stop) and (text[stop].endswith("s") or lexicon is not ENGLISH):
        return True
    # "between a hundred and five thousand"
    if text[at - 1] in lexicon.between.split() and lexicon.conjunction in keys:
        return text[stop] not in (lexicon.conjunction, *UNITS)
    if lexicon.conjunction in keys and found.value < 30 and text.follows(at, lexicon.before_hours):
        return True
    if text.after(at, "sei_cento") and not text.is_attached(at + 1):  # "sei" is also "you are"
        return True
    # "im Jahr zweitausend ein Haus"
    if keys[-1] in articles and found.value > 100 and found.value % 100 < 10:
        return text.is_word(stop) and not text.is_attached(stop - 1)
    # "a few hundred thousand"
    is_uncounted = keys[0] not in lexicon.below_hundred and lexicon is ENGLISH
    return is_uncounted and text.follows(at, lexicon.vague_before)


def _money(text: Tokens, found: Quantity, sign: str) -> Reading:
    digits, stop = found.digits, found.stop + 1
    if digits.isdecimal():
        digits = f"{int(digits):,}"
    cents = below_hundred(text, stop + (text[stop] == "and"))
    if cents and "." not in digits and not found.scale_word:
        if text[cents.stop] in ("cent", "cents"):
            return Reading(cents.stop + 1, f"{sign}{digits}.{cents.value:02}")
        if text[stop] != "and" and cents.value > 9 and not text.is_word(cents.stop):
            return Reading(cents.stop, f"{sign}{digits}.{cents.value}")
    return Reading(stop, f"{sign}{digits}{found.scale_word}")


def _with_unit(text: Tokens, at: int, found: Quantity) -> Reading | None:
    written, stop = found.digits + found.scale_word, found.stop
    if end := text.after(stop, text.lexicon.percent):
        return Reading(end, written + text.lexicon.percent_sign)
    if text.lexicon is not ENGLISH:
        return None
    unit = text[stop].removesuffix("s")
    if unit in CURRENCIES:
        # "5 to $10" would leave the first without its sign.
        ends_range = text[at - 1] in (*_RANGE_WORDS, "and") and below_scale(text, at - 2)
        return Reading(stop, written) if ends_range else _money(text, found, CURRENCIES[unit])
    if unit in _SYMBOLS:
        return Reading(stop + 1, f"{written} {_SYMBOLS[unit]}")
    is_idiom = text[at - 1] in DETERMINERS or text.after(stop, "degree degrees_of degrees_from")
    return Reading(stop, written) if unit in _MEASURES and not is_idiom else None


def is_labelled(text: Tokens, at: int) -> bool:
    label = at - 1 - (text[at - 1] == "number")
    return text[label] in LABELS and text[label - 1] not in DETERMINERS


def _starts_range(text: Tokens, at: int, found: Quantity) -> bool:
    """As in "five to ten percent", where both ends should look alike."""
    link = text[found.stop]
    if link not in _RANGE_WORDS and (link, text[at - 1]) != ("and", "between"):
        return False
    end = _quantity(text, found.stop + 1)
    if end is None or _is_doubtful(text, found.stop + 1, end):
        return False
    is_measured = end.scale_word or _with_unit(text, found.stop + 1, end)
    return found.value <= end.value and bool(is_measured or (end.value > 9 and found.value > 1))


def _is_counting(text: Tokens, at: int) -> bool:
    """As in "nine, ten, eleven", which should not turn into digits halfway."""
    values = text.lexicon.below_hundred
    return text[at] in values and any(
        text[at + side] == "," and abs(values.get(text[at + 2 * side], -9) - values[text[at]]) == 1
        for side in (-1, 1)
    )


def _is_prose(text: Tokens, at: int, found: Quantity) -> bool:
    """Whether a number with no unit reads better in words."""
    lexicon, length = text.lexicon, found.stop - at
    if text[at] in lexicon.decimal_marks:
        return not found.scale_word
    if text.after(at - 1, "at_one_point") and not found.scale_word:
        return text.is_word(found.stop)
    if length == 2 and text[at] in lexicon.articles.split() and not text.is_attached(at + 1):
        return True  # "a hundred", "un million"
    if text[at] == "one" and length == 2 and found.scale_word:
        return not _starts_range(text, at, found)
    is_whole = found.digits.isdecimal() and not found.scale_word
    if lexicon is not ENGLISH and is_whole and 10 <= found.value < 20:
        is_in_sentence = text[at - 1] not in ("", ".", "?", "!") or text.is_word(found.stop)
        return is_in_sentence and not text.after(found.stop, lexicon.units)
    if length > 1:
        return False
    if text.follows(at, "half_past quarter_past quarter_to") or _is_counting(text, at):
        return True
    if text[at + 1] == "to" and lexicon.below_hundred.get(text[at + 2], 10) < 10 <= found.value:
        # "Twenty to six" is a time, and "twenty to six hundred" is not.
        is_amount = text[at + 3] in UNITS or text.is_number(at + 3)
        return not is_amount
    if text.after(found.stop, lexicon.vague_after):
        return True
    if lexicon is not ENGLISH:
        is_homonym = found.value >= 100 or text[at] == "venti"
        return found.value < 10 or (is_homonym and text.follows(at, lexicon.vague_before))
    if found.value >= 10:
        return found.value >= 100
    is_count = text[found.stop] in UNITS or text.is_attached(found.stop)
    return not ((is_labelled(text, at) and not is_count) or _starts_range(text, at, found))


def amount(text: Tokens, at: int) -> Reading | None:
    found = _quantity(text, at)
    if found is None:
        return None
    if stop := text.after(at, text.lexicon.idioms):
        return Reading(stop)
    if text[at] in text.lexicon.decimal_marks and (
        text.lexicon is not ENGLISH or text[at] == "dot"
    ):
        return kept(text, at)
    if text[at] == "point" and text[at - 1] in DETERMINERS:
        # "At that point five left" has no fraction, but "a point five rise" may.
        return kept(text, at) if text[at - 1] in ("a", "the") else None
    if _is_doubtful(text, at, found):
        return kept(text, at)
    if text[at] == "a" and found.scale_word:  # "half a million dollars"
        return Reading(found.stop)
    if reading := _with_unit(text, at, found):
        return reading
    if _is_prose(text, at, found):
        return Reading(found.stop)
    if is_labelled(text, at) and is_lone_capital(text, found.stop):  # "apartment four B"
        return Reading(found.stop + 1, found.digits + text.raw(found.stop))
    return Reading(found.stop, found.digits + found.scale_word)


def is_lone_capital(text: Tokens, at: int) -> bool:
    return len(text[at]) == 1 and text.is_name(at)
