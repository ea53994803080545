"""Scores the numerals of a text against those that a reader wants."""

import csv
import re
from collections import Counter

from earful.text.numbers.written import rewrites
from earful.text.words import split_words
from harness.corpus import corpus_folder, normalized

_NUMERAL = re.compile(r"\d+(?:[.:]\d+)*")
_THOUSANDS_MARK = re.compile(r"(?<=\d),(?=\d{3}\b)")
_GAP_IN_RUN = re.compile(r"(?<=\d{3})[ -](?=\d{3})")


def written(text, language="en"):
    words = split_words(text)
    for start, stop, new, _ in reversed(rewrites(words, language)):
        words[start:stop] = [new]
    return "".join(words)


def numerals(text):
    """In order. The marks that only group digits, as in 1,500 and 555-0198, do not count."""
    return _NUMERAL.findall(_GAP_IN_RUN.sub("", _THOUSANDS_MARK.sub("", text)))


def numerals_right(wanted, text):
    return numerals(wanted) == numerals(text)


def value_changed(wanted, text):
    """Whether `text` has a numeral that `wanted` lacks, even in words, by Whisper's normalizer."""
    has_new = Counter(numerals(text)) - Counter(numerals(wanted))
    return bool(has_new) and numerals(normalized(wanted)) != numerals(normalized(text))


def _rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def sentence_pairs():
    """(spoken, written) for each sentence of `text/numbers.tsv`, beside the corpus."""
    rows = _rows(corpus_folder().parent / "text" / "numbers.tsv")
    return [(row["spoken"], row["written"]) for row in rows]


def callers():
    """(path, written) for each recording of `callers` whose written form has numerals."""
    folder = corpus_folder() / "callers"
    rows = _rows(folder / "manifest.tsv")
    return [(folder / row["file"], row["written"]) for row in rows if numerals(row["written"])]


def percent_right(wanted, texts):
    pairs = list(zip(wanted, texts, strict=True))
    return 100 * sum(numerals_right(*pair) for pair in pairs) / len(pairs)
