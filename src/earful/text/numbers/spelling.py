"""English spelt letters, e-mail and web addresses, and titles."""

from itertools import pairwise

from earful.text.numbers.cardinals import below_hundred
from earful.text.numbers.lexicons import word_set
from earful.text.numbers.tokens import Reading, Tokens

SIGNS = {"dot": ".", "underscore": "_", "dash": "-", "hyphen": "-", "plus": "+"}
MAIL_CUES = word_set("email mail address")
TITLES = {"mister": "Mr.", "mr": "Mr.", "mrs": "Mrs.", "missus": "Mrs.", "misses": "Mrs."}
_TOP_DOMAINS = word_set("com org net edu gov io co ai dev info uk de fr ca au nl eu")
_MAIL_HOSTS = word_set("gmail hotmail outlook yahoo icloud protonmail proton aol")
_NO_NAMES = word_set(
    "me us him her them it is was you the a an at to and or this that of in on not still now"
)
_BEFORE_SITES = word_set(
    "look looking looked account accounts work works working up email mail address "
    "more available online register login out here there"
)
_MAILBOXES = word_set("info support sales admin hello contact billing")
_MOST_ADDRESS_TOKENS = 32
_MOST_LETTERS = 64
# After any other word, "misses" may be a verb.
BEFORE_TITLES = word_set(
    "to with for of from by at about on as if when but said says is was dear hello hi morning "
    "afternoon evening you met meet see saw told tell ask asked replied cried call called poor old"
)


def is_letter(text: Tokens, at: int) -> bool:
    return len(text[at]) == 1 and text[at].isalpha() and not text.is_attached(at)


def spelt_letters(text: Tokens, at: int) -> Reading | None:
    """Letters with pauses between them are a spelling, and others are an abbreviation."""
    places: list[int] = []
    following = at
    while is_letter(text, following) and not text.is_attached(following + 1):
        is_word = text[following] in ("a", "i") and text.is_word(following + 1)
        if text.raw(following).isupper() != text.raw(at).isupper() or len(places) > _MOST_LETTERS:
            break
        if is_word and text[following - 1] == "." and places and not is_letter(text, following + 1):
            break
        places.append(following)
        following += 1 + (text[following + 1] in (",", "."))
    letters = [text[place].upper() for place in places]
    steps = {ord(after) - ord(before) for before, after in pairwise(letters)}
    has_pauses = bool(places) and places[-1] - at >= len(places)
    # Not "vitamins A, C, E", "options A, B, C, D" or a stutter.
    if len(letters) < 3 + has_pauses or steps == {0} or (has_pauses and steps == {1}):
        return None
    return Reading(places[-1] + 1, ("-" if has_pauses else "").join(letters))


def _name(text: Tokens, at: int, is_announced: bool = False) -> tuple[str, int]:
    """One side of an address. Unless it was announced, only a sign joins two of its words."""
    name, wants_word, limit = "", True, at + _MOST_ADDRESS_TOKENS
    while text.is_word(at) and text[at] != "at" and at < limit:
        if is_announced and text[at] not in _NO_NAMES:
            wants_word = text[at] not in SIGNS
        if number := below_hundred(text, at):
            name, at, wants_word = name + str(number.value), number.stop, False
            continue
        is_sign = text[at] in SIGNS and not wants_word and text.is_word(at + 1)
        is_spelt = len(text[at - 1]) == len(text[at]) == 1
        if not (is_sign or wants_word or is_spelt or text.is_numeral(at) or text.is_attached(at)):
            break
        name += SIGNS[text[at]] if is_sign else "-" * text.is_attached(at) + text[at]
        at, wants_word = at + 1, is_sign
        if is_announced and text[at] == "." and text.is_name(at - 1):  # "John. Smith"
            name, at = name + ".", at + 1
    return name, at


def _is_domain(name: str) -> bool:
    host, _, top = name.rpartition(".")
    return top in _TOP_DOMAINS and bool(host) and host not in _NO_NAMES and "@" not in host


def address(text: Tokens, at: int) -> Reading | None:
    if (
        text[at] in _NO_NAMES
        or text[at] in SIGNS
        or text[at - 1] in SIGNS
        or text.is_number(at - 1)
    ):
        return None
    is_announced = text.is_cued(at, MAIL_CUES) and text[at - 1] in ("is", "'s", ":")
    name, stop = _name(text, at, is_announced)
    if text[stop] == "at" and name[:1].isalpha():
        domain, end = _name(text, stop + 1)
        # "Look at example dot com" names a site, so a lone word needs more to be a mailbox.
        is_mail_host = domain.split(".")[0] in _MAIL_HOSTS and text[at] not in _BEFORE_SITES
        has_signs = "." in name or "_" in name
        is_cued = text.is_cued(at, MAIL_CUES) or text.follows(at, "at it_to write_to email_to")
        is_cued = (is_cued or name in _MAILBOXES) and name not in _BEFORE_SITES
        if _is_domain(domain) and (is_mail_host or has_signs or is_cued):
            return Reading(end, f"{name}@{domain}")
    is_spoken = any(text[index] == "dot" for index in range(at, stop))
    # In "visit one two three dot com", nothing shows where the name starts.
    is_clear = not (is_announced or text.is_number(at) or text.is_number(at + 1))
    # "The early dot com years"
    is_period = text.after(stop, "bubble boom era crash bust years company companies")
    if is_spoken and is_clear and _is_domain(name) and not is_period:
        return Reading(stop, name)
    return None


def title(text: Tokens, at: int) -> Reading | None:
    if text[at] not in TITLES:
        return None
    is_couple = text.after(at + 1, "and_misses and_missus and_mrs")
    if not (is_couple or text.is_name(at + 1)):
        return None
    before = text[at - 1]
    if text[at] == "misses" and text.is_word(at - 1):
        is_cued = before in BEFORE_TITLES or text.follows(at, "mister_and mr_._and")
        if not (is_cued or (text.is_name(at) and before != "the")):
            return None
    return Reading(at + 1, TITLES[text[at]])
