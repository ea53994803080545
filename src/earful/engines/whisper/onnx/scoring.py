"""Applies a `Choice` to one row of logits, on the CPU."""

import numpy as np

from earful.engines.whisper.runtime import Candidates, Choice
from earful.models.whisper.vocabulary import Vocabulary
from earful.window import Floats


class Scorer:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._non_speech = np.array(vocabulary.non_speech, np.int64)

    def score(self, logits: Floats, choice: Choice | None) -> Candidates:
        """Overwrites `logits`."""
        if choice is None:
            controls = range(self._vocabulary.end, self._vocabulary.first_timestamp)
            return Candidates(controls, (logits[controls] - _log_sum_exp(logits)).tolist())
        self._ban(logits, choice)
        log_total = _log_sum_exp(logits)
        if choice.temperature > 0:
            weights = np.exp((logits - logits.max()) / np.float32(max(choice.temperature, 1e-6)))
            cumulative = np.cumsum(weights, dtype=np.float64)
            best = np.searchsorted(cumulative, [choice.draw * cumulative[-1]], side="right")
        elif choice.count == 1:
            best = np.array([logits.argmax()])
        else:
            best = np.argpartition(logits, -choice.count)[-choice.count :]
        return Candidates(best.tolist(), (logits.take(best, mode="clip") - log_total).tolist())

    def _ban(self, logits: Floats, choice: Choice) -> None:
        text, timestamps = choice.text, choice.timestamps
        if choice.ban_non_speech:
            logits[np.setdiff1d(self._non_speech, choice.allowed, True)] = -np.inf
        if choice.ban_blank:
            logits[[self._vocabulary.space, self._vocabulary.end]] = -np.inf
        logits[: text.start] = -np.inf
        if not timestamps:
            logits[text.stop :] = -np.inf
            return
        logits[text.stop : timestamps.start] = -np.inf
        logits[timestamps.stop :] = -np.inf
        # A timestamp is due when all of them together outweigh the best word.
        if _log_sum_exp(logits[timestamps.start :]) > logits[: timestamps.start].max():
            logits[: timestamps.start] = -np.inf


def _log_sum_exp(logits: Floats) -> float:
    peak = logits.max()
    return float(peak + np.log(np.exp(logits - peak).sum()))
