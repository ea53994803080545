"""A user's `heard=written` pairs: how they are typed, and where they match."""

import bisect
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from earful.errors import OptionError, quoted
from earful.text.words import UNSPACED_CHARACTERS

MAX_PAIRS = 1000
_MAX_PAIR_CHARACTERS = 200
_FIELD = "replacements"
# The sign may be an arrow, as in "light => Lampe". "greater than=>" has none.
_SIGN = re.compile(r"=(?:>(?=.*\w))?")
_LETTER = rf"[^\W{UNSPACED_CHARACTERS}]"
# "don't" and "3.5" are one word each, but a name stands apart from the 's after it and from the
# l' or d' before it. In scripts without spaces, each character is a word.
_TOKEN = re.compile(
    rf"[ld]'(?={_LETTER})|'s\b|{_LETTER}+(?:(?:'(?!s\b)|(?<=\d)[.,](?=\d)){_LETTER}+)*|\S",
    re.IGNORECASE,
)
_ATTACHED_MARKS = re.compile(r"(?:['’]s\b|[^\w\s])*")


def checked_pairs(items: Iterable[str]) -> tuple[str, ...]:
    """One pair in each item of the result, without stray spaces."""
    typed = list(itertools.islice(_split_pairs(items), MAX_PAIRS + 1))
    if len(typed) > MAX_PAIRS:
        raise OptionError(f"{_FIELD} takes at most {MAX_PAIRS} pairs", _FIELD)
    pairs = []
    for pair in typed:
        heard, written = _sides(pair)
        if not (heard and written):
            raise OptionError(
                f"{_FIELD} takes pairs such as 'cube cuddle=kubectl', not {quoted(pair)}", _FIELD
            )
        if len(heard) + len(written) > _MAX_PAIR_CHARACTERS:
            raise OptionError(
                f"{_FIELD} has a pair of over {_MAX_PAIR_CHARACTERS} characters: {quoted(pair)}",
                _FIELD,
            )
        pairs.append(f"{heard}={' ' * written.startswith('>')}{written}")  # which is no arrow
    return tuple(pairs)


def _sides(pair: str) -> tuple[str, str]:
    heard, written, *_ = (" ".join(side.split()) for side in [*_SIGN.split(pair, 1), ""])
    return heard, written


def _split_pairs(items: Iterable[str]) -> Iterator[str]:
    """A line break ends a pair. A comma does so only before another pair, or at the line's end."""
    for line in (line.strip().rstrip(",") for item in items for line in item.splitlines()):
        parts: list[str] = []
        is_pair = False
        for part in line.split(","):
            if is_pair and "=" in part:
                yield ",".join(parts)
                parts = []
            parts.append(part)
            is_pair |= "=" in part
        if line:
            yield ",".join(parts)


class Replacer:
    """Matches whole words, whatever their case. Where several pairs match, the longest wins."""

    def __init__(self, pairs: Iterable[str]) -> None:
        self._written: dict[tuple[str, ...], str] = {}
        self._lengths_by_first: defaultdict[str, set[int]] = defaultdict(set)
        for heard, written in map(_sides, pairs):
            keys, _ = _tokens(heard)
            self._written[keys] = written
            self._lengths_by_first[keys[0]].add(len(keys))

    def applied(self, parts: Sequence[str]) -> list[str]:
        """`parts` join into one text. A match that spans several ends up in the first of them."""
        text, ends = "".join(parts), list(itertools.accumulate(map(len, parts)))
        changed: list[list[str]] = [[] for _ in parts]
        position = 0
        for start, stop, written in [*self._matches(text), (len(text), len(text), "")]:
            while position < start:
                index = bisect.bisect(ends, position)
                changed[index].append(text[position : min(start, ends[index])])
                position = min(start, ends[index])
            if written:
                changed[bisect.bisect(ends, start)].append(written)
                position = stop
        return ["".join(pieces) for pieces in changed]

    def _matches(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Each takes the punctuation after it along, so that the two stay in one word."""
        keys, spans = _tokens(text)
        stop = 0
        for first, (start, _) in enumerate(spans):
            lengths = self._lengths_by_first.get(keys[first], ()) if start >= stop else ()
            for heard in (keys[first : first + n] for n in sorted(lengths, reverse=True)):
                if written := self._written.get(heard):
                    end = spans[first + len(heard) - 1][1]
                    marks = _ATTACHED_MARKS.match(text, end)
                    stop = marks.end() if marks else end
                    yield start, stop, written + text[end:stop]
                    break


def _tokens(text: str) -> tuple[tuple[str, ...], list[tuple[int, int]]]:
    """The words and marks of the text as they are compared, and where each is."""
    text = text.replace("’", "'")
    # Python's \w leaves out combining marks, such as the vowels of Hindi.
    shape = "".join("a" if unicodedata.category(each)[0] == "M" else each for each in text)
    spans = [match.span() for match in _TOKEN.finditer(shape)]
    keys = (unicodedata.normalize("NFC", text[start:stop]).casefold() for start, stop in spans)
    return tuple(keys), spans
