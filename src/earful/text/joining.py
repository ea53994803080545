"""Makes separately decoded segments read as one text."""

import re
from dataclasses import replace

from earful.text.sentences import ends_sentence
from earful.text.words import spaced
from earful.transcript import Segment

_FIRST_WORD = re.compile(r"\s*([^\W\d_]+(?:['’][^\W\d_]+)?)")
_WITHIN_SENTENCE = re.compile(r"(?<=[\w,] )[^\W\d_]+")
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

    def __init__(self, uses_capitals: bool = False) -> None:
        """Unless `uses_capitals`, the first word decides: a prompt can ask for text without any."""
        self._before = ""  # the last segment's text
        self._uses_capitals = uses_capitals
        self._words: set[str] = set()  # as they were written within sentences

    def joined(self, segment: Segment, is_cut_in_speech: bool) -> Segment:
        """Each window starts as if it began the recording, whatever the one before ended with."""
        old = new = ""
        if first := _FIRST_WORD.match(segment.text):
            old, new = first[1], self._cased(first[1], segment.language, is_cut_in_speech)
            self._uses_capitals |= not self._before and new[0].isupper()
        words = list(segment.words)
        if words:  # segments are joined as they are, so each brings its own leading space
            words[0] = replace(words[0], text=spaced(words[0].text.replace(old, new, 1)))
            words[-1] = replace(words[-1], text=words[-1].text.rstrip())
        self._before = spaced(segment.text.replace(old, new, 1).rstrip())
        self._words.update(_WITHIN_SENTENCE.findall(self._before))
        return replace(segment, text=self._before, words=tuple(words))

    def _cased(self, word: str, language: str | None, is_cut_in_speech: bool) -> str:
        before = self._before
        has_ended = ends_sentence(before, word.upper(), language) and not before.endswith(
            ("..", "…")
        )
        if has_ended or not before:
            return word.capitalize() if self._uses_capitals and word.islower() else word
        goes_on = before.endswith((",", ";")) or (is_cut_in_speech and before[-1:].isalnum())
        lower = word[0].lower() + word[1:]
        is_common = lower in self._words and word not in self._words
        is_linking = lower in _LINKING_WORDS.get(language or "", "").split()
        return lower if goes_on and (is_common or is_linking) else word
