"""Groups timed words into sentences, for the models that time every token."""

import itertools
import statistics
from collections.abc import Sequence

from earful.engines import judgements
from earful.text.sentences import ends_sentence
from earful.text.words import compression_ratio
from earful.transcript import Segment, Token, Word
from earful.window import Window, WindowResult

Spelt = tuple[Word, list[Token]]


def in_sentences(window: Window, words: Sequence[Spelt]) -> WindowResult:
    """Speech that no word covers becomes a gap."""
    spans = [(word.start, word.end) for word, _ in words]
    gaps = judgements.uncovered(window.speech, spans, window.duration_s)
    sentences = [[words[0]]] if words else []
    for (before, _), (word, tokens) in itertools.pairwise(words):
        is_broken = any(before.end <= sum(gap) / 2 <= word.start for gap in gaps)
        if is_broken or ends_sentence(before.text, word.text, window.language):
            sentences.append([])  # a gap ends one too, since other text may have to go there
        sentences[-1].append((word, tokens))
    return WindowResult(tuple(map(_segment, sentences)), gaps=gaps)


def _segment(sentence: Sequence[Spelt]) -> Segment:
    words = tuple(word for word, _ in sentence)
    tokens = tuple(token for _, own in sentence for token in own)
    text = "".join(word.text for word in words)
    return Segment(
        text, words[0].start, words[-1].end, tokens, words,
        avg_logprob=statistics.fmean(token.logprob for token in tokens),
        compression_ratio=compression_ratio(text),
    )  # fmt: skip
