"""Reads the keywords and replacements that a user keeps in text files or spreadsheets."""

import argparse
import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from earful.cli.flags import read_flags
from earful.errors import OptionError, quoted
from earful.host.text_files import read_text
from earful.request.fields import Declared, declare
from earful.request.options import Options
from earful.text.replacements import checked_pairs

_HEADER_ROWS = 5  # a title may stand above the header
_QUOTED_CELL = re.compile(r'(?<![^,;\t\r\n])"(?:[^"]|"")*+"(?![^,;\t\r\n])')  # it may span lines
# An empty row, a comment, the line that tells Excel the delimiter, or the fence of a pasted list.
_NO_ENTRY = re.compile(r'[\s,;"]*+(#([\s,;"].*)?)?|sep=.|```\w*')
_KEYWORD = re.compile(r"(key ?word|hot ?word|word|term|name|phrase)s?|vocabulary|glossary", re.I)
_HEARD = re.compile(
    r"(mis)?heard|spoken|wrong|incorrect|from|find|search|old|original|source", re.I
)
_WRITTEN = re.compile(r"written|right|correct(ed|ion)?|to|replace(ment| with)?|new|target", re.I)


@dataclass(frozen=True, kw_only=True)
class WordLists(Declared):
    """Lists kept in text or CSV files. A line that starts with '# ' is a comment."""

    keywords_file: tuple[str, ...] = declare((), "A file of keywords, one a line.")
    replacements_file: tuple[str, ...] = declare(
        (), "A file of heard=written pairs, one a line, or a table with those two columns."
    )


class _Row(NamedTuple):
    number: int
    line: str
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def with_word_lists(options: Options, arguments: argparse.Namespace) -> Options:
    """Of two pairs for the same words the later one holds, so the flags' pairs come last."""
    files = read_flags(WordLists, arguments)
    keywords = [keyword for name in files.keywords_file for keyword in _keywords(name)]
    pairs = [pair for name in files.replacements_file for pair in _pairs(name)]
    return replace(
        options,
        keywords=(*options.keywords, *keywords),
        replacements=(*pairs, *options.replacements),
    )


def _keywords(name: str) -> Iterator[str]:
    rows = _rows(name)
    # In a plain list, a header can only be told from a keyword if it comes first.
    is_table = all(len(row.cells) > 1 for row in rows[1:])
    for row in _below_header(rows, [_KEYWORD], _HEADER_ROWS if is_table else 1):
        yield from row.cells if '"' in row.line or len(row.cells) == 1 else [row.line]


def _pairs(name: str) -> Iterator[str]:
    rows = _below_header(_rows(name), [_HEARD, _WRITTEN], _HEADER_ROWS)
    is_table = not all("=" in row.line for row in rows)
    for row in rows:
        try:
            yield from checked_pairs([_pair(row, is_table)])
        except OptionError as error:
            raise OptionError(f"{quoted(name, 200)}, line {row.number}: {error}") from None


def _pair(row: _Row, is_table: bool) -> str:
    first, *rest = row.filled
    if not rest:
        return row.line if first.endswith("=") else first  # as in semicolon=;
    if all("=" in cell for cell in row.filled):
        return "\n".join(row.filled)
    if not is_table or "=" in first:
        return row.line
    if len(rest) > 1:
        raise OptionError(
            f"{quoted(row.line)} has more than two columns: head two of them 'heard' and 'written'"
        )
    return f"{first} = {rest[0]}"


def _below_header(rows: list[_Row], titles: Sequence[re.Pattern[str]], depth: int) -> list[_Row]:
    """If one of the first rows has these titles, the rows below it, with only those columns."""
    for index, header in enumerate(rows[:depth]):
        names = header.cells if len(header.filled) > 1 else header.filled[0].split("=")
        columns = [
            next((i for i, name in enumerate(names) if title.fullmatch(name.strip())), -1)
            for title in titles
        ]
        if -1 not in columns and len(header.filled) == 1:
            return rows[index + 1 :]
        if -1 not in columns:
            below = rows[index + 1 :]
            chosen = ([(row.cells[i:] or [""])[0] for i in columns] for row in below)
            lines = (" = ".join(cells) if any(cells) else "" for cells in chosen)
            return [_Row(r.number, n, [n]) for r, n in zip(below, lines, strict=True) if n]
        if len(header.filled) > 1 or "=" in header.line:
            break  # an entry, where a title would have one cell
    return rows


def _rows(name: str) -> list[_Row]:
    """The rows that hold something, split by the delimiter that most of them have."""
    text = _QUOTED_CELL.sub(lambda cell: " ".join(cell[0].splitlines()), read_text(name))
    lines = [line for line in enumerate(text.splitlines(), 1) if not _NO_ENTRY.fullmatch(line[1])]
    tables = (
        [_Row(number, line.strip(), _cells(line, delimiter)) for number, line in lines]
        for delimiter in "\t;,"
    )
    rows = max(tables, key=lambda table: sum(len(row.cells) > 1 for row in table))
    return [row for row in rows if row.filled]


def _cells(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return [cell.strip() for cell in next(reader)]
    except csv.Error:  # its quotation marks are its own, or it has another delimiter
        return [line.strip()]
