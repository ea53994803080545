"""Whisper's guards against lost and invented text, as pure functions over plain evidence.

The guard against loops is in `loops.py`, and the one against bad hints in `misleading.py`.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from earful.engines import judgements
from earful.request.options import Options
from earful.text.words import split_words
from earful.window import Span

# Attention jumps over a slow word or a breath, which is up to about 1.1 s of speech.
_UNATTENDED_SPEECH_S = 1.5
_CONFIDENT_LOGPROB = -0.3  # a mean that another language would hardly beat
# The language of the earlier windows counts as this likely, against a window's own.
EARLIER_LANGUAGE_PROBABILITY = 0.45

# The median focus is 0.45 to 0.9 for spoken words, and 0.1 to 0.2 for words put to long music.
_DIFFUSE_FOCUS = 0.25
_SHARP_FOCUS = 0.35
_FOLLOWING_STEPS = 4  # invented phrases move through the audio for one or two tokens at most
_SOME_SPEECH_S = 0.5
_ONE_WORD_S = 0.2


@dataclass(frozen=True)
class Hearing:
    """What the detector and Whisper's first token say about a window, before any text."""

    speech_probability: float  # the detector's mean over the speech that it heard
    no_speech_prob: float
    top_language_prob: float
    reports_silence: bool  # whether `no_speech_prob` means anything


@dataclass(frozen=True)
class Saying:
    """What is known about one segment's text."""

    avg_logprob: float
    first_logprob: float
    token_count: int
    speech_s: float  # that the detector heard during the segment
    focus: float  # the median over its words; see `attention.Look`
    steps: int  # how many of its tokens moved on in the audio
    loops: bool = False


def is_invented(hearing: Hearing, saying: Saying, options: Options) -> bool:
    """Whether nobody said a segment's text."""
    reports_no_speech = hearing.no_speech_prob > options.no_speech_threshold
    is_poor = saying.avg_logprob < options.logprob_threshold
    follows_audio = saying.steps >= _FOLLOWING_STEPS and saying.focus >= _SHARP_FOCUS
    if judgements.is_clear(hearing.speech_probability) and saying.speech_s:
        return reports_no_speech and (is_poor or (saying.loops and not follows_audio))
    # The detector is as unsure of music as it is of a synthetic voice, or of speech under music.
    # So Whisper must either be sure, or be seen to follow the audio from word to word.
    if 1 - _sureness(hearing, saying) <= options.no_speech_threshold:
        return False
    has_witness = hearing.reports_silence or saying.speech_s >= _SOME_SPEECH_S
    return reports_no_speech or is_poor or not (follows_audio and has_witness)


def _sureness(hearing: Hearing, saying: Saying) -> float:
    if saying.focus < (_DIFFUSE_FOCUS if saying.speech_s else _SHARP_FOCUS):
        return 0.0  # however likely the words are, they were not heard at any one place
    sureness = (1 - hearing.no_speech_prob) * math.exp(saying.avg_logprob)
    if not hearing.reports_silence and judgements.could_be_stock_phrase(saying.token_count):
        # Such a model says "Thank you." to anything. It hesitates only over the language and the
        # first word, since the rest follows from those.
        return min(sureness, hearing.top_language_prob * math.exp(saying.first_logprob))
    return sureness


def is_echo(text: str, text_before: str, advance_s: float) -> bool:
    """A segment closed too early leaves some speech after it, whose words are then said again.

    `advance_s` is how much later in the audio this segment's last word lies than the other's.
    """
    words, before = bare_words(text), bare_words(text_before)
    is_its_end = 0 < len(words) < len(before) and words == before[-len(words) :]
    return is_its_end and abs(advance_s) < _ONE_WORD_S


def sounded_like_speech(hearing: Hearing, speech_s: float) -> bool:
    """A short faint sound counts too, if both the detector and Whisper took it for speech."""
    whisper_agrees = hearing.reports_silence and hearing.no_speech_prob < 0.5
    is_word = whisper_agrees and speech_s >= _ONE_WORD_S
    return is_word or judgements.sounded_like_speech(speech_s, hearing.speech_probability)


def is_too_long_to_jump(speech_s: float) -> bool:
    """Whether words were left out, if no token attends to this much speech."""
    return speech_s >= _UNATTENDED_SPEECH_S


def is_attention_reliable(steps: int, word_count: int) -> bool:
    """Text is only thrown away for a gap in its attention if that attention follows most words.

    In a model whose alignment heads are unknown, it may follow none.
    """
    return 2 * steps >= word_count


def unattended(speech: Sequence[Span], attended_s: Iterable[float], end_s: float) -> list[Span]:
    """Text can leave out a whole sentence. Then no token attends to that sentence."""
    points = ((time_s, time_s) for time_s in attended_s if time_s <= end_s)
    return list(judgements.uncovered(speech, points, end_s, _UNATTENDED_SPEECH_S))


def score_for_rival_to_beat(
    avg_logprob: float, probability: float, rival_probability: float
) -> float | None:
    """The mean log-probability that text in a second language needs in order to win.

    The less likely that language is, the better its text must be. None if no try is worthwhile.
    """
    to_beat = avg_logprob + math.log(probability / max(rival_probability, 1e-9))
    return None if to_beat > _CONFIDENT_LOGPROB else to_beat


def bare_words(text: str) -> list[str]:
    words = (word.strip(' .,;:?!"¿¡。，、').lower() for word in split_words(text))
    return [word for word in words if word]
