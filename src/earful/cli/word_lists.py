"""Reads the keywords and replacements that a user keeps in files."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from earful.cli.flags import read_flags
from earful.errors import OptionError, quoted
from earful.request.fields import Declared, declare
from earful.request.options import Options
from earful.text.replacements import checked_pairs

_MAX_CHARACTERS = 1 << 20


@dataclass(frozen=True, kw_only=True)
class WordLists(Declared):
    """Lists kept in files, in UTF-8. A line that starts with '# ' is a comment."""

    keywords_file: tuple[str, ...] = declare((), "A file of keywords, one a line.")
    replacements_file: tuple[str, ...] = declare((), "A file of heard=written pairs, one a line.")


def with_word_lists(options: Options, arguments: argparse.Namespace) -> Options:
    """Of two pairs for the same words the later one holds, so the flags' pairs come last."""
    files = read_flags(WordLists, arguments)
    keywords = [line for name in files.keywords_file for _, line in _lines(name)]
    pairs: list[str] = []
    for name in files.replacements_file:
        for number, line in _lines(name):
            try:
                pairs += checked_pairs([line])
            except OptionError as error:
                raise OptionError(f"{quoted(name, 200)}, line {number}: {error}") from None
    return replace(
        options,
        keywords=(*options.keywords, *keywords),
        replacements=(*pairs, *options.replacements),
    )


def _lines(name: str) -> Iterator[tuple[int, str]]:
    not_utf8 = OptionError(f"{quoted(name, 200)} is not UTF-8 text: save it in that encoding")
    try:
        with Path(name).expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise not_utf8 from None
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", error)
        raise OptionError(f"cannot open {quoted(name, 200)}: {cause}") from None
    if "\0" in text:  # as in UTF-16
        raise not_utf8
    if len(text) > _MAX_CHARACTERS:
        raise OptionError(f"{quoted(name, 200)} is longer than {_MAX_CHARACTERS} characters")
    numbered = enumerate(map(str.strip, text.splitlines()), 1)
    return ((number, line) for number, line in numbered if line.split()[:1] != ["#"])
