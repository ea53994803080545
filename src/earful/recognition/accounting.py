"""Which text to believe, and what becomes of speech without text. All are pure functions."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from earful.engines import judgements
from earful.text.words import bare
from earful.transcript import Segment, Skipped, divided
from earful.window import MAX_WINDOW_S, SAMPLE_RATE, Span, Window, WindowResult

# Mean log-probabilities of Parakeet's tokens. Clear speech is above -0.1. Down to the lower one it
# makes fewer errors than whisper-small, even in loud noise. A language that it lacks gives -0.7.
SURE_LOGPROB, NONSENSE_LOGPROB = -0.25, -0.5
_GUESSED_LOGPROB = -0.35  # a probability of 0.7, where a word that was heard has about 0.99
_SURE_TOGETHER = 0.45  # the text's probability times the detector's; music stays below 0.4
_MIN_PROGRESS_S = 0.5  # each further try must have less audio than the last, so that the tries end
_UNLIKELY = 0.5
_ENDING_S, _SILENCE_AFTER_S = 4.0, 0.5
_MIN_HALVED_S = 4.0  # the halves of a shorter window would be too short to understand


def mean_logprob(segments: Iterable[Segment]) -> float:
    return statistics.fmean(_spoken_logprobs(segments) or [0.0])


def may_be_nonsense(segments: Sequence[Segment]) -> bool:
    """A model is often unsure of a few words that are right, so it takes more than a phrase."""
    is_short = judgements.could_be_stock_phrase(len(_spoken_logprobs(segments)))
    return not is_short and mean_logprob(segments) < NONSENSE_LOGPROB


def reviewed(window: Window, result: WindowResult, has_logprobs: bool) -> WindowResult:
    """Drops invented text, for an engine that has no guards of its own."""
    said = result.segments
    if said and not _is_invented(window, said, has_logprobs):
        return result
    whole = (0.0, window.duration_s)
    is_clear = window.speech and judgements.is_clear(window.speech_probability)
    if is_clear or not judgements.is_always_listed(window.options.vad, window.peak(*whole)):
        return replace(result, segments=(), gaps=result.gaps if is_clear else ())
    dropped = Skipped(*whole, judgements.UNCLEAR if said else judgements.NO_TEXT)
    return replace(result, segments=(), gaps=(), dropped=(dropped,))


def doubtful_ending(window: Window, result: WindowResult) -> Window | None:
    """Where the audio ends, Parakeet may guess that the sentence goes on, and add ", and".

    If it may have, this gives the ending with silence after it, in which a real word holds up.
    """
    last = result.segments[-1] if result.segments else None
    if not last or len(last.words) < 2 or len(last.tokens) < 3:
        return None
    comma, word = last.tokens[-2:]
    if comma.piece != b"," or max(comma.logprob, word.logprob) > _GUESSED_LOGPROB:
        return None
    ending = window.part(max(0.0, last.end - _ENDING_S), window.duration_s)
    room = MAX_WINDOW_S * SAMPLE_RATE - len(ending.samples)
    silence = min(room, round(_SILENCE_AFTER_S * SAMPLE_RATE))
    return replace(ending, samples=np.pad(ending.samples, (0, silence)))


def without_guessed_word(result: WindowResult, ending: WindowResult) -> WindowResult:
    """`ending` is the result for the window that `doubtful_ending` gave."""
    *others, last = result.segments
    *words, before, _ = last.words
    *tokens, comma, _ = last.tokens
    again = [word for segment in ending.segments for word in segment.words][-1:]
    is_gone = any(bare(word.text) == bare(before.text) for word in again)
    is_unlikely = any(bare(w.text) == "and" and w.probability < _UNLIKELY for w in again)
    if not (is_gone or is_unlikely):
        return result
    closed = replace(last, tokens=(*tokens, comma._replace(piece=b".")))
    kept = [*words, replace(before, text=f"{before.text[:-1]}.")]
    return replace(result, segments=(*others, *divided(closed, [kept])))


def next_steps(window: Window, result: WindowResult) -> WindowResult:
    """Each of the new `gaps` is worth a decode. Other speech without text is `dropped`."""
    duration_s, dropped = window.duration_s, result.dropped
    gaps = tuple(gap for gap in result.gaps if gap[1] - gap[0] <= duration_s - _MIN_PROGRESS_S)
    is_stuck = result.ending == "unfinished" or len(gaps) < len(result.gaps)
    if is_stuck and duration_s >= _MIN_HALVED_S:  # a model may read the halves, if not the whole
        return replace(result, segments=(), dropped=(), gaps=halves(window))
    sounded = judgements.sounded_like_speech(window.speech_s(), window.speech_probability)
    if sounded and not dropped and (is_stuck or not (result.segments or gaps)):
        dropped = (without_text(window),)
    return replace(result, gaps=gaps, dropped=dropped)


def without_text(window: Window) -> Skipped:
    return Skipped(*window.tightened(0.0, window.duration_s), judgements.NO_TEXT)


def halves(window: Window) -> tuple[Span, Span]:
    """Split at the longest pause near the middle."""
    quarter_s = window.duration_s / 4
    middles = (sum(pause) / 2 for pause in window.pauses)
    at_s = next((each for each in middles if quarter_s < each < 3 * quarter_s), 2 * quarter_s)
    return (0.0, at_s), (at_s, window.duration_s)


def _is_invented(window: Window, said: Sequence[Segment], has_logprobs: bool) -> bool:
    """Music and noise can give an unsure "Yeah.". The detector is unsure of those sounds too."""
    if not has_logprobs:
        token_count = sum(len(segment.tokens) for segment in said)
        return judgements.could_be_stock_phrase(token_count) and not window.speech
    token_count, logprob = len(_spoken_logprobs(said)), mean_logprob(said)
    together = math.exp(logprob) * window.speech_probability * bool(window.speech)
    if token_count and (logprob >= SURE_LOGPROB or together >= _SURE_TOGETHER):
        return False
    is_faint = not judgements.is_clear(window.speech_probability)
    is_short = judgements.could_be_stock_phrase(token_count)
    return not (token_count and window.speech) or (is_short and is_faint)


def _spoken_logprobs(segments: Iterable[Segment]) -> list[float]:
    return [token.logprob for segment in segments for token in segment.tokens if token.is_spoken]
