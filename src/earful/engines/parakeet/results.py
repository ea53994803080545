"""Makes a window's result from its tokens, and accounts for the speech that has no text."""

import difflib
import statistics
from collections.abc import Sequence
from dataclasses import replace

from earful.engines import judgements
from earful.engines.parakeet.fillers import is_filler, without_fillers
from earful.engines.parakeet.keywords import bare, keywords_of
from earful.engines.parakeet.language import SURE_PROBABILITY, LanguageGuesser
from earful.engines.parakeet.words import TimedWord, is_spoken, respelled, sentences_of
from earful.text.words import compression_ratio, split_words
from earful.transcript import Segment, Skipped, Token
from earful.window import Window, WindowResult

_SURE_LOGPROB = -0.25  # the mean for a token is above -0.1 in clear speech
_NONSENSE_LOGPROB = -0.5  # and about -0.7 in a language that the model does not know
_GUESSED_LOGPROB = -0.35  # a probability of 0.7, where a word that was heard has about 0.99
_NO_ID = -1  # of a token that holds given text, which the model did not write


def result_of(window: Window, words: list[TimedWord], guesser: LanguageGuesser) -> WindowResult:
    options, words = window.options, _without_guessed_ending(words)
    logprobs = _logprobs_of(words)
    if not logprobs or _is_invented(window, logprobs):
        return _without_text(window, was_dropped=bool(logprobs))
    spans = [(word.start_s, word.end_s) for word in words]
    missed = judgements.uncovered(window.speech, spans, window.duration_s)
    heard, probability = guesser.guess(_clues_in(words), window.language, options.languages)
    language = options.language or heard
    is_english = heard == "en" and (window.language == "en" or probability >= SURE_PROBABILITY)
    sentences = []
    for sentence in sentences_of(words, [sum(span) / 2 for span in missed]):
        own, own_probability = guesser.guess(_clues_in(sentence), heard, options.languages)
        kept = respelled(sentence, keywords_of(options.keywords).by_sound)
        if own == "en" and not options.verbatim:  # in other languages "um" and "er" are words
            kept = without_fillers(kept, is_english or own_probability >= SURE_PROBABILITY)
        sentences.append((kept, options.language or own))
    if window.prefix:
        said = [word for kept, _ in sentences for word in kept]
        segments = [_segment(window, _after_prefix(window.prefix, said), language)]
    else:
        segments = [_segment(window, kept, own) for kept, own in sentences if kept]
    # Speech that was only fillers gets a segment without text, so that it does not count as lost.
    segments = segments or [Segment("", words[0].start_s, words[-1].end_s)]
    probabilities = {language: probability if language == heard else 0.0}
    is_doubtful = any(map(_may_be_nonsense, (words, *(kept for kept, _ in sentences))))
    return WindowResult(tuple(segments), language, probabilities, missed, is_doubtful=is_doubtful)


def _without_guessed_ending(words: list[TimedWord]) -> list[TimedWord]:
    """Where the audio ends, the model may guess that the sentence goes on, and add ", and"."""
    if len(words) < 2 or len(words[-1].tokens) > 1:
        return words
    *others, last, guess = words
    *spoken, comma = last.tokens
    if comma.piece != b"," or max(comma.logprob, guess.tokens[0].logprob) > _GUESSED_LOGPROB:
        return words
    return [*others, replace(last, tokens=(*spoken, comma._replace(piece=b".")))]


def _logprobs_of(words: Sequence[TimedWord]) -> list[float]:
    return [token.logprob for word in words for token in word.tokens if is_spoken(token)]


def _may_be_nonsense(words: Sequence[TimedWord]) -> bool:
    """The model is often unsure of a few words that are right, so it takes more than a phrase."""
    logprobs = _logprobs_of(words)
    if not logprobs or judgements.could_be_stock_phrase(len(logprobs)):
        return False
    return statistics.fmean(logprobs) < _NONSENSE_LOGPROB


def _is_invented(window: Window, logprobs: Sequence[float]) -> bool:
    """Music and noise can give an unsure "Yeah.". The detector is unsure of those sounds too."""
    if statistics.fmean(logprobs) >= _SURE_LOGPROB:
        return False
    is_short = judgements.could_be_stock_phrase(len(logprobs))
    return not window.speech or (is_short and not judgements.is_clear(window.speech_probability))


def _without_text(window: Window, was_dropped: bool) -> WindowResult:
    """The model sometimes gives nothing for a window whose halves it can read."""
    whole = (0.0, window.duration_s)
    if judgements.is_clear(window.speech_probability) and window.speech:
        missed = judgements.uncovered(window.speech, [], window.duration_s)
        return WindowResult(language=window.language, missed=missed)
    is_listed = judgements.is_always_listed(window.options.vad, window.peak(*whole))
    reason = judgements.UNCLEAR if was_dropped else judgements.NO_TEXT
    skipped = (Skipped(*whole, reason),) if is_listed else ()
    return WindowResult(language=window.language, skipped=skipped)


def _clues_in(words: Sequence[TimedWord]) -> str:
    """The text by which to tell the language. A filler would look like German or Portuguese."""
    return "".join(word.text for word in words if not is_filler(word)).strip()


def _segment(window: Window, words: Sequence[TimedWord], language: str) -> Segment:
    tokens = tuple(token for word in words for token in word.tokens)
    text = "".join(word.text for word in words)
    return Segment(
        text,
        words[0].start_s,
        words[-1].end_s,
        tokens,
        tuple(word.as_word() for word in words) if window.options.word_timestamps else (),
        language,
        avg_logprob=statistics.fmean(token.logprob for token in tokens),
        compression_ratio=compression_ratio(text),
    )


def _after_prefix(prefix: str, words: Sequence[TimedWord]) -> list[TimedWord]:
    """The prefix, and then the words that follow it.

    A transducer cannot be forced through a text, so the prefix is looked for among its own words.
    """
    given = [bare(word) for word in split_words(prefix)]
    matcher = difflib.SequenceMatcher(None, given, [word.bare for word in words], autojunk=False)
    given_stop = stop = 0
    for match in matcher.get_matching_blocks()[:-1]:
        # A lone common word far from its place matches only by chance.
        if match.size > 2 or abs((match.a - given_stop) - (match.b - stop)) <= 2:
            given_stop, stop = match.a + match.size, match.b + match.size
    stop = min(len(words), stop + len(given) - given_stop)  # the rest was spelt differently
    tokens = [Token(_NO_ID, prefix.encode(), 0.0)]
    if stop and prefix[-1].isalnum():
        tokens += words[stop - 1].closing_marks
    end_s = words[stop - 1].end_s if stop else 0.0
    return [TimedWord(tuple(tokens), 0.0, end_s), *words[stop:]]
