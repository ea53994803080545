"""The user's names and terms: how they are said, and which words stand for one."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from earful.text.identifying import identify
from earful.text.lexicon import is_everyday, is_rare
from earful.text.rewriting import Rewrite
from earful.text.words import bare, is_unspaced

_LONGEST_TERM = 100  # in characters. A longer one is a prompt, and would only slow the search.
_MAX_WORDS_IN_TERM = 8
# Parakeet has no tokens for most symbols, and writes "C#" as it is said.
_SAID_AS = {"#": " sharp ", "+": " plus ", "&": " and ", "@": " at ", "/": " ", "_": " "}
_SYMBOL = re.compile(f"[{''.join(_SAID_AS)}]")
_OPENING_MARKS = re.compile(r"^[\s\"'“„«(¿¡]*")
_CLOSING_MARKS = re.compile(r"[.,;:?!…\"'”»)]*$")
_FULL_STOP = re.compile(r"\w\w\.$")
_INNER_CAPITAL = re.compile("[a-z][A-Z]")
_PROMPT_CHARACTERS = 2000  # more of its end than Whisper has room for
_PROMPT_LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "pl", "ru")
_SENTENCE_BREAK = re.compile(r"[.?!]\s+")
_ITEM_BREAK = re.compile(r"[,;:\n，、]")
_AROUND_WORD = ".?!…\"'“”„«»()"
_MAX_WORDS_IN_ITEM = 3


def tidied(terms: Iterable[str]) -> Iterator[str]:
    for term in terms:
        visible = "".join(each for each in term if unicodedata.category(each) != "Cf")
        typed = unicodedata.normalize("NFKC", visible).replace("’", "'")
        typed = " ".join(typed.split()).strip("\"'“”„‘«» ")
        if bare(typed) and len(typed) <= _LONGEST_TERM:
            yield typed


def as_said(term: str) -> str:
    return " ".join(_SYMBOL.sub(lambda symbol: _SAID_AS[symbol[0]], term).split())


class Terms:
    def __init__(self, terms: Iterable[str]) -> None:
        self.by_sound = {bare(as_said(term)): term for term in tidied(terms)}

    def __bool__(self) -> bool:
        return bool(self.by_sound)

    def find(self, words: Sequence[str]) -> Iterator[tuple[int, int, str]]:
        """The start and stop of each run of words that has a term's own letters, and that term."""
        start = 0
        while start < len(words):
            stops = range(min(len(words), start + _MAX_WORDS_IN_TERM), start, -1)
            stop = next((at for at in stops if _sound_of(words[start:at]) in self.by_sound), None)
            if stop:
                yield start, stop, self.by_sound[_sound_of(words[start:stop])]
            start = stop or start + 1

    def rewrites(self, words: Sequence[str], language: str) -> Iterator[Rewrite]:
        """Writes "live kit" as "LiveKit", and "C sharp" as "C#"."""
        for start, stop, term in self.find(words):
            if not _may_be_ordinary(words[start:stop], term, language):
                yield Rewrite(start, stop, in_place_of(words[start:stop], term), is_one_word=False)


@functools.lru_cache(maxsize=16)
def terms_of(keywords: tuple[str, ...], prompt: str) -> Terms:
    """All windows of a request have the same ones."""
    return Terms([*_terms_in(prompt[-_PROMPT_CHARACTERS:]), *keywords])


def in_place_of(run: Sequence[str], term: str) -> str:
    """The term, with the space and the punctuation that were around these words."""
    before: str = _OPENING_MARKS.findall(run[0])[0]
    after: str = _CLOSING_MARKS.findall(run[-1])[0]
    return before + term + (after.removeprefix(".") if term.endswith(".") else after)


def _terms_in(prompt: str) -> Iterator[str]:
    """The items of a list, and in prose the names and the rare words."""
    language = identify(prompt, _PROMPT_LANGUAGES)[0] if prompt.strip() else "en"
    for sentence in _SENTENCE_BREAK.split(prompt):
        listed = _ITEM_BREAK.split(sentence)
        items = [item.split() for item in listed if item.strip() and f"{item}:" not in sentence]
        is_list = len(listed) > 1 and all(_is_name(item, language) for item in items)
        for number, item in enumerate(items):
            words = [word.strip(_AROUND_WORD) for word in item]
            marked = [
                word for at, word in enumerate(words)
                if len(word) > 1 and _stands_out(word, language, opens=not (at or number))
            ]  # fmt: skip
            if is_list:
                yield " ".join(words)
            else:
                yield from marked


def _is_name(item: Sequence[str], language: str) -> bool:
    return len(item) <= _MAX_WORDS_IN_ITEM and not is_everyday(item[0], language)


def _stands_out(word: str, language: str, opens: bool) -> bool:
    """Any word has a capital if it `opens` a sentence."""
    after_first = opens or language == "de"  # which gives every noun a capital
    has_capital = any(map(str.isupper, word[after_first:])) and not is_everyday(word, language)
    is_unknown = all(is_rare(word, each) for each in (language, "en"))
    has_letter = any(map(str.isalpha, word))
    return (
        has_letter
        and not is_unspaced(word[0])
        and bool(has_capital or is_unknown or _SYMBOL.search(word))
    )


def _sound_of(run: Sequence[str]) -> str:
    """Nothing across the end of a phrase."""
    is_broken = any(
        word.endswith((",", ";", "?", "!")) or _FULL_STOP.search(word) for word in run[:-1]
    )
    return "" if is_broken or not bare(run[-1]) or not bare(run[0]) else bare(as_said("".join(run)))


def _may_be_ordinary(run: Sequence[str], term: str, language: str) -> bool:
    """As "linked in" may, for "LinkedIn", or "us" for "US". Only the audio could tell."""
    if len(run) == 1:
        is_coined = _INNER_CAPITAL.search(term) or is_rare(run[0], language)
        return not (is_coined or (run[0].isupper() and not term.islower()))
    if [*map(bare, run)] == [*map(bare, as_said(term).split())]:
        return all(is_everyday(word, language) for word in run) and not _SYMBOL.search(term)
    return any(len(bare(word)) > 1 and is_everyday(word, language) for word in run)
