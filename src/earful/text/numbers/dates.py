"""English dates, years and clock times."""

from earful.text.numbers.cardinals import Number, below_hundred
from earful.text.numbers.digit_runs import ZEROS, runs_on
from earful.text.numbers.lexicons import ENGLISH, numbered, word_set
from earful.text.numbers.tokens import Reading, Tokens

MONTHS = word_set(
    "january february march april may june july august september october november december"
)
DAYS = numbered(
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth",
    (*range(1, 21), 30),
)
_DECADES = numbered(
    "hundreds tens twenties thirties forties fifties sixties seventies eighties nineties",
    range(0, 100, 10),
)
_GUESSES = {(15, 16), (15, 20), (16, 17), (17, 18), (18, 19), (18, 20), (19, 20), (20, 30)}
_HEDGES = word_set("about like maybe some roughly")
_RANKED = word_set("quarter half time place grade class thing party hand")
_DATE_CUES = word_set("on of since by until till from for is was before after due born")
_YEAR_CUES = MONTHS | word_set("in since of year fiscal circa")
_PRICE_CUES = word_set("cost costs pay paid priced price sold bought")
_TIME_CUES = word_set("at until till before after")
# These also come before prices and counts, so they cue only the quarters of an hour.
_WEAK_TIME_CUES = word_set("by around about from to for and between is 's")
CUES = {"alarm"} | _HEDGES | _DATE_CUES | _YEAR_CUES | _PRICE_CUES | _TIME_CUES | _WEAK_TIME_CUES
_AFTER_PRICES = "each apiece a_share a_month a_pound a_gallon an_hour"
_AFTER_TIMES = "in_the_morning in_the_afternoon in_the_evening at_night tonight today tomorrow"


def _day(text: Tokens, at: int) -> Number | None:
    tens = {"twenty": 20, "thirty": 30}.get(text[at], 0)
    last = at + bool(tens)
    day = DAYS.get(text[last])
    if day is None or (tens and day > 9) or tens + day > 31:
        return None
    return Number(tens + day, last + 1)


def _ordinal_digits(day: int) -> str:
    endings = {} if 10 < day < 14 else {1: "st", 2: "nd", 3: "rd"}
    return f"{day}{endings.get(day % 10, 'th')}"


def month_and_day(text: Tokens, at: int) -> Reading | None:
    has_article = text[at + 1] == "the"
    day = _day(text, at + 1 + has_article) if text[at] in MONTHS else None
    if day is None or text[day.stop] in _RANKED:
        return None
    after_day = day.stop + (text[day.stop] == ",")
    has_year = year(text, after_day) or text.after(after_day, "two_thousand")
    # "In June the first guests came", "you may first ask"
    ranks_next_word = text.is_word(day.stop) and (has_article or text[at - 1] == "in")
    is_verb = text.raw(at) in ("may", "march") and day.value < 3 and text[at - 1] not in _DATE_CUES
    if (ranks_next_word or is_verb) and not has_year:
        return None
    written = f"the {_ordinal_digits(day.value)}" if has_article else day.value
    comma = "," if has_year and text.is_word(day.stop) else ""
    return Reading(day.stop, f"{text[at].capitalize()} {written}{comma}")


def day_of_month(text: Tokens, at: int) -> Reading | None:
    day = _day(text, at)
    if (
        day
        and text[day.stop] == "of"
        and text[day.stop + 1] in MONTHS
        and not _day(text, day.stop + 2)
    ):
        month = text[day.stop + 1].capitalize()
        return Reading(day.stop + 2, f"{_ordinal_digits(day.value)} of {month}")
    return None


def _pair(text: Tokens, at: int) -> tuple[int, int, int] | None:
    """The two halves of "nineteen oh five" or "two thirty", and where they end."""
    first = below_hundred(text, at)
    if first is None:
        return None
    has_zero = text[first.stop] in (*ZEROS, "zero")
    second = below_hundred(text, first.stop + has_zero)
    if second is None or (second.value < 10) != has_zero or runs_on(text, second.stop):
        return None
    return first.value, second.value, second.stop


def _half_of_day(text: Tokens, at: int) -> Reading | None:
    if text[at] in ("am", "pm", "a.m", "p.m") and text[at + 1] != "i":
        return Reading(at + 1, text.raw(at))
    stop = text.after(at, "a_m p_m a_._m p_._m")
    return Reading(stop, f"{text[at]}m") if stop else None


def _is_price(text: Tokens, at: int, stop: int) -> bool:
    is_cued = text.is_cued(at - (text[at - 1] in ("at", "for")), _PRICE_CUES)
    return is_cued or bool(text.after(stop, _AFTER_PRICES))


def clock_time(text: Tokens, at: int) -> Reading | None:
    hour = below_hundred(text, at)
    if hour is None or not 0 < hour.value < 20:
        return None
    _, minute, stop = _pair(text, at) or (0, 0, hour.stop)
    if minute > 59:
        return None
    written = f"{hour.value}:{minute:02}" if minute else str(hour.value)
    if hour.value < 13 and (half := _half_of_day(text, stop)):
        return Reading(half.stop, f"{written} {half.text}")
    if not minute or _is_price(text, at, stop):
        return None
    if hour.value > 12:  # "until nineteen thirty" is a year
        is_time = text[at - 1] == "at" and minute % 5 == 0
    else:
        is_quarter = minute % 15 == 0 and text[at - 1] in _WEAK_TIME_CUES
        is_cued = text[at - 1] in _TIME_CUES or text.follows(at, "alarm_for alarm_to")
        is_time = is_quarter or is_cued or bool(text.after(stop, _AFTER_TIMES))
    return Reading(stop, written) if is_time else None


def year(text: Tokens, at: int) -> Reading | None:
    century = ENGLISH.below_hundred.get(text[at], 0)
    if not 10 <= century <= 20:
        return None
    if text[at + 1] in _DECADES and (century > 17 or text.follows(at, "the early late mid")):
        return Reading(at + 2, f"{century}{_DECADES[text[at + 1]]:02}s")
    pair = _pair(text, at)
    if pair is None or pair[0] != century or _is_price(text, at, pair[2]):
        return None
    _, rest, stop = pair
    # "twenty twenty vision", "in twenty twenty one of them left"
    if text.after(stop, "vision hindsight eyesight") or text.after(stop - 1, "one_of"):
        return None
    if text[at - 1] not in _YEAR_CUES:
        # "Eighteen nineteen" may be a guess at a count, and "at twenty fifteen" a time.
        is_guess = (century, rest) in _GUESSES and text[at - 1] not in _DATE_CUES - {"is", "was"}
        is_guess = is_guess or (text[at - 1] in _HEDGES and (century, rest) == (20, 25))
        is_time = text[at - 1] == "at" and rest in (15, 30, 45)
        if century < (15 if text[at - 1] in _DATE_CUES else 17) or is_guess or is_time:
            return None
    return Reading(stop, f"{century}{rest:02}")
