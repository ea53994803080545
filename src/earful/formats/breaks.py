"""Where a line of subtitles may break, and how much each break would disturb the reader."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from earful.text.sentences import has_final_mark, last_word, leads_on
from earful.transcript import Word

SENTENCE_END_COST = -1.7
_PAUSE_COST = 1.0
LONG_PAUSE_S = 1.2  # no cue stays up across it
_PHRASE_END_COST = 2.0
MID_PHRASE_COST = 3.0
_SHORT_PAUSE_S = 0.3

_CLAUSE_ENDS = tuple(",;:—–、，；：،")
# French sets these apart with a space. Japanese also starts no line with a small kana.
_NO_LINE_START = re.compile(
    r"[.,;:!?…%»›”)\]]+[\"'”’]*$|[。、，；：！？」』）】》〉・ー々ぁぃぅぇぉっゃゅょァィゥェォッャュョ]"
)
_NO_LINE_END = re.compile(r"(?:^[«‹„¿¡(\[]+|[「『（【《〈])$")
# Japanese phrases end in hiragana, and mostly begin in kanji or katakana.
# In Chinese and Japanese, Whisper often writes a space in place of a comma.
_PHRASE_END = re.compile(r"[ぁ-ん][ァ-ヶ一-鿿]|[ぁ-ヶ一-鿿] [ぁ-ヶ一-鿿]")


def columns(text: str) -> int:
    """Its width on screen: a Chinese character takes two columns, and a combining mark none."""
    if text.isascii():
        return len(text)
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(2 if is_wide(character) else 1 for character in spacing)


def is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")


def unbreakable(words: Sequence[Word], language: str | None, line_length: int) -> list[Word]:
    """Joins the words that must stay on one line, as far as they fit on one."""
    units: list[Word] = []
    for index, word in enumerate(words):
        if units and columns((text := units[-1].text + word.text).strip()) <= line_length:
            before, after = words[index - 1].text.strip(), word.text.strip()
            follows_soon = word.start - units[-1].end < LONG_PAUSE_S
            if _NO_LINE_END.search(before):
                start_s = units[-1].start if follows_soon else word.start
                units[-1] = replace(word, text=text, start=start_s)
                continue
            if _NO_LINE_START.match(after) or (follows_soon and leads_on(before, after, language)):
                end_s = word.end if follows_soon else units[-1].end
                units[-1] = replace(units[-1], text=text, end=end_s)
                continue
        units.append(word)
    return units


def break_cost(before: Word, after: Word) -> float:
    last = last_word(before.text)
    if has_final_mark(last, after.text.strip()):
        return SENTENCE_END_COST
    if last.endswith(_CLAUSE_ENDS):
        return 0.0
    if after.start - before.end >= _SHORT_PAUSE_S:
        return _PAUSE_COST
    return _PHRASE_END_COST if _PHRASE_END.match(last[-1:] + after.text) else MID_PHRASE_COST
