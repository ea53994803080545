"""Finds the words that a reader wants written in another way, such as "$4.2 million".

The words are those of `split_words`. No value changes: where words have two readings, they stay.
"""

from collections.abc import Callable, Sequence
from functools import cache

from earful.text.numbers import amounts, dates, digit_runs, spelling
from earful.text.numbers.lexicons import ENGLISH, LEXICONS, Lexicon, word_set
from earful.text.numbers.tokens import LINKS, Reading, Tokens
from earful.text.rewriting import Rewrite

Rule = Callable[[Tokens, int], Reading | None]

# The first rule that has a reading wins, so the more particular ones come first.
_ENGLISH_RULES: tuple[Rule, ...] = (
    spelling.address,
    spelling.title,
    spelling.spelt_letters,
    dates.month_and_day,
    dates.day_of_month,
    digit_runs.blood_pressure,
    digit_runs.identifier,
    dates.clock_time,
    dates.year,
    digit_runs.digit_run,
    amounts.amount,
)
_ADDRESS_WORDS = frozenset({"at", *spelling.SIGNS})
_OTHER_CUES = word_set("pressure bp quarter he she who")
_MOST_OPEN_WORDS = 80  # more than any one rewrite has


@cache
def _first_keys(lexicon: Lexicon) -> frozenset[str]:
    """A rewrite starts with one of these, with digits, with a letter, or with an address."""
    keys = lexicon.number_words.union(lexicon.decimal_marks)
    if lexicon is ENGLISH:
        keys = keys.union(dates.MONTHS, dates.DAYS, spelling.TITLES, digit_runs.REPEATS, ["oh"])
    return keys


def _has_candidates(text: Tokens) -> bool:
    """Most text has no number word, spelt letter or domain, and so needs no rule."""
    keys = {token.key for token in text.tokens} - {"a", "i"}
    return not keys.isdisjoint(_first_keys(text.lexicon)) or any(
        key[0].isalpha() and (len(key) == 1 or "." in key) for key in keys
    )


def _may_start(text: Tokens, at: int) -> bool:
    key = text[at]
    if key in _first_keys(text.lexicon) or key.isdecimal():
        return True
    if text.lexicon is not ENGLISH:
        return False
    is_address = text[at + 1] in _ADDRESS_WORDS or text.is_number(at + 1)
    return is_address or (len(key) == 1 and key.isalpha()) or text.is_cued(at, spelling.MAIL_CUES)


def _rewrite(text: Tokens, at: int, stop: int, written: str) -> Rewrite:
    first, last = text.word_indexes[at], text.word_indexes[stop - 1]
    before = text.words[first][: text.tokens[at].start]
    after = text.words[last][text.tokens[stop - 1].stop :]
    if written.endswith("."):
        after = after.removeprefix(".")
    return Rewrite(first, last + 1, before + written + after)


def rewrites(words: Sequence[str], language: str) -> list[Rewrite]:
    """In order, and never overlapping."""
    lexicon = LEXICONS.get(language)
    if lexicon is None:
        return []
    text = Tokens(words, lexicon)
    if not _has_candidates(text):
        return []
    rules = _ENGLISH_RULES if lexicon is ENGLISH else (amounts.amount,)
    found: list[Rewrite] = []
    at = 0
    while at < len(text):
        readings = (rule(text, at) for rule in rules) if _may_start(text, at) else ()
        stop, written = next(filter(None, readings), Reading(at + 1))
        # A number inside a word, as in "catch-twenty-two", is part of a name.
        if written and not (text.is_attached(at) and text.is_word(at - 1)):
            new = _rewrite(text, at, stop, written)
            is_free = not found or found[-1].stop <= new.start
            if is_free and new.text != "".join(words[new.start : new.stop]):
                found.append(new)
        at = stop
    return found


@cache
def _open_keys(lexicon: Lexicon) -> tuple[frozenset[str], frozenset[str]]:
    """The keys that start a rewrite or bear on the next one, and all that may be inside one."""
    cues = f"{lexicon.between} {lexicon.vague_before} {lexicon.before_hours}"
    first = _first_keys(lexicon) | word_set(cues.replace("_", " "))
    inner = word_set(f"{lexicon.percent.replace('_', ' ')} {lexicon.conjunction} {lexicon.units}")
    if lexicon is ENGLISH:
        first = first.union(amounts.LABELS, amounts.DETERMINERS, dates.CUES, digit_runs.CUES)
        first = first.union(spelling.MAIL_CUES, spelling.BEFORE_TITLES, _OTHER_CUES)
        inner = inner.union(LINKS, amounts.UNITS, _ADDRESS_WORDS)
        inner |= word_set("over or through past am pm a.m p.m mr .")
    return first, first | inner | {"vingts"}


def open_tail(words: Sequence[str], language: str) -> int:
    """How many of the last words may yet join a rewrite or change one, when more words follow.

    Any word could turn out to start an address. It counts only after a cue such as "email", or
    once "at" or "dot" has followed it.
    """
    lexicon = LEXICONS.get(language)
    if lexicon is None:
        return 0
    first_keys, inner_keys = _open_keys(lexicon)
    recent = words[-_MOST_OPEN_WORDS:]
    text = Tokens(recent, lexicon)
    start = len(recent)
    for at in reversed(range(len(text))):
        key = text[at]
        if key == "." and not _may_pause(text, at - 1):
            break
        if key in first_keys or text.is_numeral(at) or _is_open_name(text, at):
            start = text.word_indexes[at]
        elif key not in inner_keys and (key != "," or not text.is_number(at - 1)):
            break
    return len(recent) - start


def _may_pause(text: Tokens, at: int) -> bool:
    """Whether a full stop after this token may be a mere pause among digits or letters."""
    if text.lexicon is not ENGLISH:
        return False
    is_digit = text[at] in ENGLISH.below_hundred or text[at].isdecimal() or text[at] == "oh"
    is_mailbox = text.is_name(at) and _is_near_mail_cue(text, at)
    return is_digit or spelling.is_letter(text, at) or text[at] == "mr" or is_mailbox


def _is_near_mail_cue(text: Tokens, at: int) -> bool:
    return any(text[before] in spelling.MAIL_CUES for before in range(at - 6, at))


def _is_open_name(text: Tokens, at: int) -> bool:
    """A letter, a part of an address, or the name of a street."""
    if text.lexicon is not ENGLISH or not text.is_word(at):
        return False
    is_street = text.is_name(at) and (text.is_number(at - 1) or text.is_number(at - 2))
    is_address = text[at + 1] in _ADDRESS_WORDS or text[at - 1] in _ADDRESS_WORDS
    is_address = is_address or _is_near_mail_cue(text, at)
    return is_street or is_address or spelling.is_letter(text, at)
