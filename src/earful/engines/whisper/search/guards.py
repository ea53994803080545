"""Whisper's guards against lost and invented text, as pure functions over plain evidence.

The guard against loops is in `loops.py`, and the one against bad hints in `misleading.py`.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from earful.engines import judgements
from earful.request.options import Options
from earful.text.words import bare_words
from earful.window import Span

# Attention jumps over a slow word or a breath, which is up to about 1.1 s of speech.
_UNATTENDED_SPEECH_S = 1.5

# The median focus is 0.45 to 0.9 for spoken words, and 0.1 to 0.2 for words put to long music.
_DIFFUSE_FOCUS = 0.25
_SHARP_FOCUS = 0.35
_FOLLOWING_STEPS = 4  # invented phrases move through the audio for one or two tokens at most
_SOME_SPEECH_S = 0.5
_ONE_WORD_S = 0.2


@dataclass(frozen=True)
class WindowEvidence:
    """What the detector and Whisper's first token say about a window, before any text."""

    speech_probability: float  # the detector's mean over the speech that it heard
    no_speech_prob: float
    top_language_prob: float
    reports_silence: bool  # whether `no_speech_prob` means anything


@dataclass(frozen=True)
class TextEvidence:
    """What is known about one segment's text."""

    avg_logprob: float
    first_logprob: float
    token_count: int
    speech_s: float  # that the detector heard during the segment
    focus: float  # the median over its words; see `attention.Look`
    steps: int  # how many of its tokens moved on in the audio
    loops: bool = False


def is_invented(window: WindowEvidence, text: TextEvidence, options: Options) -> bool:
    """Whether nobody said a segment's text."""
    reports_no_speech = window.no_speech_prob > options.no_speech_threshold
    is_poor = text.avg_logprob < options.logprob_threshold
    follows_audio = text.steps >= _FOLLOWING_STEPS and text.focus >= _SHARP_FOCUS
    if judgements.is_clear(window.speech_probability) and text.speech_s:
        return reports_no_speech and (is_poor or (text.loops and not follows_audio))
    # The detector is as unsure of music as it is of a synthetic voice, or of speech under music.
    # So Whisper must either be sure, or be seen to follow the audio from word to word.
    if 1 - _sureness(window, text) <= options.no_speech_threshold:
        return False
    has_witness = window.reports_silence or text.speech_s >= _SOME_SPEECH_S
    return reports_no_speech or is_poor or not (follows_audio and has_witness)


def _sureness(window: WindowEvidence, text: TextEvidence) -> float:
    if text.focus < (_DIFFUSE_FOCUS if text.speech_s else _SHARP_FOCUS):
        return 0.0  # however likely the words are, they were not heard at any one place
    sureness = (1 - window.no_speech_prob) * math.exp(text.avg_logprob)
    if not window.reports_silence and judgements.could_be_stock_phrase(text.token_count):
        # Such a model says "Thank you." to anything. It hesitates only over the language and the
        # first word, since the rest follows from those.
        return min(sureness, window.top_language_prob * math.exp(text.first_logprob))
    return sureness


def is_echo(text: str, text_before: str, advance_s: float) -> bool:
    """A segment closed too early leaves some speech after it, whose words are then said again.

    `advance_s` is how much later in the audio this segment's last word lies than the other's.
    """
    words, before = bare_words(text), bare_words(text_before)
    is_its_end = 0 < len(words) < len(before) and words == before[-len(words) :]
    return is_its_end and abs(advance_s) < _ONE_WORD_S


def sounded_like_speech(window: WindowEvidence, speech_s: float) -> bool:
    """A short faint sound counts too, if both the detector and Whisper took it for speech."""
    whisper_agrees = window.reports_silence and window.no_speech_prob < 0.5
    is_word = whisper_agrees and speech_s >= _ONE_WORD_S
    return is_word or judgements.sounded_like_speech(speech_s, window.speech_probability)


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
