"""What holds for any number and any text. `num2words` is the independent speaker."""

import random
import re
from decimal import Decimal

import pytest
from num2words import num2words

from earful.text.numbers.written import open_tail, rewrites
from earful.text.words import split_words
from harness.numerals import written
from tests.text.number_cases import CASES

PERCENT = {
    "en": "percent",
    "de": "Prozent",
    "fr": "pour cent",
    "es": "por ciento",
    "pt": "por cento",
    "pt_BR": "por cento",
    "it": "per cento",
    "nl": "procent",
}
SCALES = {"milliard|miliard|miljard|bil": 10**9, "mil": 10**6}


def value_of(text, language):
    digits, scale_word = re.fullmatch(r"([\d., ]*\d) ?([^\d\s]*)", text).groups()
    marks = {",": ""} if language == "en" else {".": "", " ": "", ",": "."}
    scale = next((SCALES[start] for start in SCALES if re.match(start, scale_word.lower())), 1)
    return Decimal(digits.translate(str.maketrans(marks))) * scale


def spoken(number, voice):
    return num2words(number, lang=voice).replace("dicotto", "diciotto")  # its slip in Italian


@pytest.mark.parametrize("voice", PERCENT)
def test_a_spoken_number_comes_back_as_its_value(voice):
    chance = random.Random(1)
    large = [chance.randrange(10 ** chance.randint(4, 12)) for _ in range(500)]
    rounded = [chance.randint(2, 999) * 10 ** chance.randint(1, 9) for _ in range(300)]
    for number in [*range(10, 1200), *large, *rounded]:
        text = written(spoken(number, voice), voice[:2])
        if number not in (10**6, 10**9):  # "one million" reads well in words
            assert re.match(r"\d", text), (number, text)
            assert value_of(text, voice[:2]) == number, text


@pytest.mark.parametrize("voice", PERCENT)
def test_a_spoken_percentage_comes_back_as_its_value(voice):
    chance = random.Random(2)
    mark = {"en": "point", "fr": "virgule", "es": "coma", "it": "virgola"}
    mark |= {"de": "Komma", "nl": "komma", "pt": "vírgula"}
    for whole in range(200):
        fraction = str(chance.randrange(1000)).zfill(chance.randint(1, 3))
        digits = " ".join(spoken(int(digit), voice) for digit in fraction)
        words = f"{spoken(whole, voice)} {mark[voice[:2]]} {digits} {PERCENT[voice]}"
        text = written(words, voice[:2])
        assert text.endswith("%"), text
        assert value_of(text, voice[:2]) == Decimal(f"{whole}.{fraction}"), words


def test_years_money_and_telephone_numbers_come_back():
    chance = random.Random(3)
    for year in range(1101, 2100):
        assert written(f"in {num2words(year, to='year')}.") == f"in {year}."
    for _ in range(300):
        dollars, cents = chance.randint(1, 99_999), chance.randint(1, 99)
        words = f"{num2words(dollars)} dollars and {num2words(cents)} cents"
        assert written(words) == f"${dollars:,}.{cents:02}"
        digits = str(chance.randrange(2 * 10**9, 10**10))
        words = chance.choice([" ", ", ", ". "]).join(num2words(digit) for digit in digits)
        assert written(words) == f"{digits[:3]}-{digits[3:6]}-{digits[6:]}"


def shuffled_texts(language, count):
    """Scraps of the cases, so that each rule meets the words of the others."""
    chance = random.Random(4)
    sentences = [split_words(f" {sentence}") for sentence, _ in CASES[language]]
    for _ in range(count):
        words = []
        for sentence in chance.choices(sentences, k=4):
            start = chance.randrange(len(sentence))
            words += sentence[start : start + chance.randint(1, 6)]
        yield words


@pytest.mark.parametrize("language", CASES)
def test_rewrites_are_in_order_and_keep_what_is_around_them(language):
    for words in shuffled_texts(language, 400):
        last_stop = 0
        for start, stop, text, _ in rewrites(words, language):
            assert last_stop <= start < stop <= len(words)
            assert text.startswith(re.match(r"\W*", words[start])[0])
            assert text.endswith(re.search(r"\W*$", words[stop - 1])[0])
            last_stop = stop


@pytest.mark.parametrize("language", CASES)
def test_written_text_stays_as_it_is(language):
    sentences = [sentence for sentence, _ in CASES[language]]
    for text in sentences + ["".join(words) for words in shuffled_texts(language, 400)]:
        once = written(text, language)
        assert written(once, language) == once, text


@pytest.mark.parametrize("language", CASES)
def test_words_that_come_one_by_one_give_the_same_text(language):
    for sentence, wanted in CASES[language]:
        done, waiting = "", []
        for word in split_words(sentence):
            waiting.append(word)
            closed = len(waiting) - open_tail(waiting, language)
            done += written("".join(waiting[:closed]), language)
            waiting = waiting[closed:]
        if not re.match(r"jane|look at|pay invoice", sentence):  # nothing announces these addresses
            assert done + written("".join(waiting), language) == wanted
