"""Finds a recording's language from samples of its speech, when no text is wanted.

The first speech alone would mislead: a film may open with a song, or with a foreign scene.
"""

from collections import defaultdict

from earful.window import Window, WindowResult

_SAMPLE_S = 10.0  # of speech, and the most that one window's vote can weigh
_SAMPLES_OF_SHORT_RECORDING = 8
_LONGEST_GAP_S = 120.0
# It takes five samples, so no opening of less than eight minutes can decide alone.
_DECISIVE_LEAD_S = 4 * _SAMPLE_S
_LEAST_WEIGHT_S = 0.01  # with vad=false, a window may hold nothing that sounds like speech


class LanguagePoll:
    def __init__(self) -> None:
        self._votes_s: defaultdict[str, float] = defaultdict(float)
        self._next_sample_s = 0.0
        self._sampled_s = 0.0

    def takes(self, window: Window, duration_s: float) -> bool:
        """Whether this window is to be asked. Call it once for each window, in their order."""
        if window.offset_s < self._next_sample_s:
            return False
        self._sampled_s += window.speech_s()
        if self._sampled_s >= _SAMPLE_S:
            gap_s = min(_LONGEST_GAP_S, duration_s / _SAMPLES_OF_SHORT_RECORDING)
            self._next_sample_s, self._sampled_s = window.offset_s + gap_s, 0.0
        return True

    def count(self, window: Window, result: WindowResult) -> None:
        weight_s = min(_SAMPLE_S, window.speech_s()) * window.speech_probability
        for language, probability in result.language_probabilities.items():
            self._votes_s[language] += max(_LEAST_WEIGHT_S, weight_s) * probability

    @property
    def is_decided(self) -> bool:
        second_s, first_s = sorted([0.0, 0.0, *self._votes_s.values()])[-2:]
        return first_s - second_s > _DECISIVE_LEAD_S

    @property
    def language(self) -> str | None:
        return max(self._votes_s, key=self._votes_s.__getitem__, default=None)

    @property
    def probabilities(self) -> dict[str, float]:
        total_s = sum(self._votes_s.values()) or 1.0
        return {language: votes_s / total_s for language, votes_s in self._votes_s.items()}
