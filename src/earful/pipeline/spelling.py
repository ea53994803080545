"""Makes separately decoded segments read as one text, in the spelling that was asked for."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from earful.request.options import Options
from earful.text.languages import Script
from earful.text.replacements import Replacer
from earful.text.words import spaced
from earful.transcript import Segment, Word

if TYPE_CHECKING:
    import opencc

_WORD = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)?")
_WITHIN_SENTENCE = re.compile(r"(?<=[\w,] )[^\W\d_]+")
_SENTENCE_END = re.compile(r"(?<!\.)[.?!][\"”»]?$")
_HAN = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+")
# Words that often carry a sentence on, and are never names.
_LINKING_WORDS = {
    "en": "a an and as at because but by for from he her his if in is it not of on or she so that "
    "the their then they this to was we were when where which while who with you",
    "de": "aber als auch das dass denn der die ein eine in mit oder sondern und weil wenn wie zu",
    "es": "a como con cuando de el en la las los o para pero por porque que se un una y",
    "fr": "à avec car dans de des en et la le les mais ou parce pour que qui un une",
    "it": "che con di e il in la ma o per perché un una",
    "nl": "dat de die een en het in maar met of omdat want",
    "pt": "a com como de e em mas o ou para porque que um uma",
}


class Joiner:
    """Follows one voice. Earlier segments may have been sent, so only the new one can change."""

    def __init__(self) -> None:
        self._ending = ""  # of the text so far
        self._uses_capitals = False  # a prompt can ask for text without any
        self._words: set[str] = set()  # as they were written within sentences

    def joined(self, segment: Segment, is_cut_in_speech: bool) -> Segment:
        """Each window starts as if it began the recording, whatever the one before ended with."""
        segment = _spaced(segment)
        if first := _WORD.match(segment.text.lstrip()):
            word = self._cased(first[0], segment.language or "", is_cut_in_speech)
            segment = _respelt(segment, segment.text.replace(first[0], word, 1))
            self._uses_capitals |= not self._ending and word[0].isupper()
        self._words.update(_WITHIN_SENTENCE.findall(segment.text))
        self._ending = segment.text[-3:]
        return segment

    def _cased(self, word: str, language: str, is_cut_in_speech: bool) -> str:
        if _SENTENCE_END.search(self._ending):
            return word.capitalize() if self._uses_capitals and word.islower() else word
        goes_on = self._ending.endswith((",", ";")) or (
            is_cut_in_speech and self._ending[-1:].isalnum()
        )
        lower = word[0].lower() + word[1:]
        is_common = lower in self._words and word not in self._words
        is_linking = lower in _LINKING_WORDS.get(language, "").split()
        return lower if goes_on and (is_common or is_linking) else word


def in_script(text: str, language: str | None, options: Options) -> str:
    """Whisper writes Chinese in either script, and even mixes the two."""
    if not options.script or language not in ("zh", "yue"):
        return text
    convert = _converter(options.script, language).convert
    return _HAN.sub(lambda run: convert(run[0]), text)


def segment_in_script(segment: Segment, options: Options) -> Segment:
    return _respelt(segment, in_script(segment.text, segment.language, options))


def with_replacements(segments: Iterable[Segment], replacer: Replacer) -> list[Segment]:
    """A name may be split between two segments, so each speaker's turn is searched as a whole."""
    turns = itertools.groupby(segments, lambda segment: segment.speaker)
    return [segment for _, turn in turns for segment in _replaced_turn(list(turn), replacer)]


def _replaced_turn(segments: Sequence[Segment], replacer: Replacer) -> list[Segment]:
    texts = replacer.applied([segment.text for segment in segments])
    spellings = iter(replacer.applied([w.text for segment in segments for w in segment.words]))
    done: list[Segment] = []
    for segment, text in zip(segments, texts, strict=True):
        words = _respelt_words(segment.words, spellings)
        if not text:  # all of it was the end of a name
            done[-1] = replace(done[-1], end=max(done[-1].end, segment.end))
        else:
            done.append(replace(segment, text=text, words=words))
    return done


def _respelt_words(words: Sequence[Word], spellings: Iterator[str]) -> tuple[Word, ...]:
    """Several heard words may become one, and one may become several."""
    merged: list[Word] = []
    for word, text in zip(words, spellings, strict=False):
        if text:
            merged.append(replace(word, text=text))
        elif merged:
            probability = min(word.probability, merged[-1].probability)
            merged[-1] = replace(merged[-1], end=word.end, probability=probability)
    unchanged = set(words)
    return tuple(part for w in merged for part in ([w] if w in unchanged else _split_at_spaces(w)))


def _split_at_spaces(word: Word) -> list[Word]:
    texts = re.split(r"(?<=\S)(?=\s+\S)", word.text)
    per_character_s = (word.end - word.start) / len(word.text)
    edges = itertools.accumulate(map(len, texts), initial=0)
    spans = itertools.pairwise(round(word.start + edge * per_character_s, 3) for edge in edges)
    return [Word(text, *span, word.probability) for text, span in zip(texts, spans, strict=True)]


@functools.cache
def _converter(script: Script, language: str) -> "opencc.OpenCC":
    import opencc

    traditional = "s2hk" if language == "yue" else "s2tw"  # as in Hong Kong, or in Taiwan
    return opencc.OpenCC("t2s" if script == "simplified" else traditional)


def _respelt(segment: Segment, text: str) -> Segment:
    """The segment with other characters. Its words keep their lengths; the last takes the rest."""
    if text == segment.text:
        return segment
    starts = [0, *itertools.accumulate(len(word.text) for word in segment.words[:-1]), len(text)]
    spans = zip(segment.words, itertools.pairwise(starts), strict=False)
    words = tuple(replace(word, text=text[start:stop]) for word, (start, stop) in spans)
    return replace(segment, text=text, words=words)


def _spaced(segment: Segment) -> Segment:
    """Segments are joined as they are, so each brings its own leading space."""
    words = list(segment.words)
    if words:
        words[0] = replace(words[0], text=spaced(words[0].text))
        words[-1] = replace(words[-1], text=words[-1].text.rstrip())
    return replace(segment, text=spaced(segment.text.rstrip()), words=tuple(words))
