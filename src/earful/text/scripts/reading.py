"""Reads a script as people save it: with blank lines, wrapped lines and speakers' names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from earful.text.scripts.matching import matched
from earful.text.sentences import ends_sentence
from earful.text.words import bare, spaced, split_words

# "Zoë:", also in bold or after a time.
_LABEL = re.compile(
    r"[*_]{0,2}(?:[\[(][\d:.]{3,12}[\])] ?)?(\w[\w .'’()#-]{0,39}?)"
    r"[*_ ]{0,3}[:：](?![\d/])[*_]{0,2}"
)
_MAX_NAME_WORDS = 4


@dataclass(slots=True)
class ScriptWord:
    text: str  # with its leading space and its punctuation
    line: int
    speaker: str | None
    opens: bool  # a sentence, a paragraph or a turn
    label: str | None = None  # the possible name that it is part of


def key(text: str) -> str:
    return bare(unicodedata.normalize("NFKC", text))


def script_words(script: str, heard: Sequence[str], language: str | None) -> list[ScriptWord]:
    """The recording tells a name from the start of "Warning: it is hot", since that is spoken."""
    words = _words(script, (), language)
    if not any(word.label for word in words):
        return words
    spoken = {at for at, _ in matched([key(word.text) for word in words], heard)}
    votes: Counter[str] = Counter()
    for at, word in enumerate(words):
        if word.label:
            votes[word.label] += -1 if at in spoken else 1
    return _words(script, {label for label, count in votes.items() if count > 0}, language)


def _words(script: str, names: Collection[str], language: str | None) -> list[ScriptWord]:
    words: list[ScriptWord] = []
    speaker, opens, marks = None, True, ""
    for number, label, head, rest in _lines(script):
        if label in names:
            speaker, opens, head = label, True, ""
        line = f"{head}{rest}".strip()
        opens |= not line or line[0].isupper()
        labelled = len(split_words(head))
        for index, text in enumerate(split_words(spaced(line))):
            if key(text):
                opens = opens or ends_sentence(words[-1].text, text, language)
                own_label = label if index < labelled else None
                words.append(ScriptWord(marks + text, number, speaker, opens, own_label))
                opens, marks = False, ""
            elif words and words[-1].line == number:  # a lone mark has no time of its own
                words[-1].text += text
            else:
                marks += text
    if words:
        words[-1].text += marks
    return words


def _lines(script: str) -> Iterator[tuple[int, str | None, str, str]]:
    """Each line's number, the name that it may start with, that start as written, and the rest."""
    has_cases = not script.isupper()
    for number, typed in enumerate(script.lstrip("\ufeff").splitlines(), 1):
        line = " ".join(typed.split())
        if (match := _LABEL.match(line)) and _may_be_name(match[1]):
            yield number, match[1], match[0], line[match.end() :]
        elif has_cases and line.isupper() and _LABEL.fullmatch(f"{line}:") and _may_be_name(line):
            is_cry = line.endswith(".")
            yield number, None if is_cry else line, line, ""  # as in a screenplay
        else:
            yield number, None, "", line


def _may_be_name(text: str) -> bool:
    parts = text.split()
    return len(parts) == 1 or (
        len(parts) <= _MAX_NAME_WORDS and not (parts[0].islower() or parts[-1].islower())
    )
