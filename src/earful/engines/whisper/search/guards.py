"""Whisper's guards against lost and invented text, as pure functions over plain evidence."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from earful.engines import judgements
from earful.options import Options
from earful.text import compression_ratio
from earful.window import Span

# Attention jumps over a slow word or a breath, but not over this much speech.
UNATTENDED_SPEECH_S = 2.0
_CLEAR_SPEECH_PROBABILITY = 0.8
# A model that has unlearnt the no-speech token, as turbo has, gives it less than this.
_UNLEARNT_PROBABILITY = 1e-6
_CONFIDENT_LOGPROB = -0.3  # a mean that another language would hardly beat
# Shorter repeats are common in real speech.
_LOOP_MIN_REPEATS = 4
_LOOP_MIN_TOKENS = 32


@dataclass(frozen=True)
class Hearing:
    """What the detector and Whisper's first token say about a window, before any text."""

    speech_probability: float  # the detector's mean over the speech that it heard
    no_speech_prob: float
    top_language_prob: float
    reports_silence: bool  # whether `no_speech_prob` means anything


def reports_silence(no_speech_prob: float) -> bool:
    return no_speech_prob >= _UNLEARNT_PROBABILITY


def is_not_speech(
    hearing: Hearing, avg_logprob: float, logprobs: Sequence[float], loops: bool, options: Options
) -> bool:
    """Whether text was invented. `logprobs` are those of its tokens."""
    if hearing.speech_probability < _CLEAR_SPEECH_PROBABILITY:
        # Music can pass the detector, but only faintly. Then Whisper must be sure of both the
        # speech and its words.
        return 1 - _sureness(hearing, avg_logprob, logprobs) > options.no_speech_threshold
    is_poor = loops or avg_logprob < options.logprob_threshold
    return is_poor and hearing.no_speech_prob > options.no_speech_threshold


def _sureness(hearing: Hearing, avg_logprob: float, logprobs: Sequence[float]) -> float:
    sureness = (1 - hearing.no_speech_prob) * math.exp(avg_logprob)
    if not hearing.reports_silence and judgements.could_be_stock_phrase(len(logprobs)):
        # Such a model says "Thank you." to anything. It hesitates only over the language and the
        # first word, since the rest follows from those.
        return min(sureness, hearing.top_language_prob * math.exp(logprobs[0]))
    return sureness


def passes_over_speech(
    speech: Sequence[Span], attended_s: Iterable[float], duration_s: float
) -> bool:
    """Text without timestamps can leave out a sentence. Then no token attends to that sentence."""
    points = ((time_s, time_s) for time_s in attended_s)
    return bool(judgements.uncovered(speech, points, duration_s, UNATTENDED_SPEECH_S))


def score_for_rival_to_beat(
    avg_logprob: float, probability: float, rival_probability: float
) -> float | None:
    """The mean log-probability that text in the second likeliest language needs in order to win.

    The less likely that language is, the better its text must be. None if no try is worthwhile.
    """
    to_beat = avg_logprob + math.log(probability / max(rival_probability, 1e-9))
    return None if to_beat > _CONFIDENT_LOGPROB else to_beat


def looping_tail(said: Sequence[int]) -> int:
    """How many of the last tokens only repeat what came just before them; 0 if it is no loop."""
    for period in range(1, len(said) // _LOOP_MIN_REPEATS + 1):
        if said[-1] != said[-1 - period]:
            continue
        span = max(_LOOP_MIN_TOKENS, period * _LOOP_MIN_REPEATS)
        if span <= len(said) and said[period - span :] == said[-span:-period]:
            return span - period
    return 0


def is_repetitive(text: str, tokens: Sequence[int], options: Options) -> bool:
    """OpenAI's test for a loop, and whisper.cpp's. They catch repeats that are not exact."""
    is_compressible = compression_ratio(text) > options.compression_ratio_threshold
    return is_compressible or _tail_entropy(tokens) < options.entropy_threshold


def _tail_entropy(said: Sequence[int]) -> float:
    """In nats, over the last tokens. Short text is never too repetitive."""
    if len(said) <= _LOOP_MIN_TOKENS:
        return math.inf
    shares = [count / _LOOP_MIN_TOKENS for count in Counter(said[-_LOOP_MIN_TOKENS:]).values()]
    return -sum(share * math.log(share) for share in shares)


def count_before_repetition(texts: Sequence[str], max_ratio: float) -> int:
    """How many segments to keep: in repetitive text, those before the first repeat.

    The decoder may be copying itself, or the speaker may be. Decoding the rest afresh is right in
    both cases.
    """
    if compression_ratio("".join(texts)) > max_ratio:
        for count in range(1, len(texts)):
            is_repeat = texts[count] in texts[:count]
            if is_repeat or compression_ratio("".join(texts[: count + 1])) > max_ratio:
                return count
    return len(texts)
