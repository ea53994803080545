"""Follows the language through one recording or one live session."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from earful.engines import judgements
from earful.recognition.language import contradicts
from earful.recognition.recognised import Recognised
from earful.request.options import Options
from earful.text.languages import LANGUAGE_NAMES
from earful.transcript import clock
from earful.window import Window

_CONVINCING_SPEECH_S, _CONVINCING_PROBABILITY = 3.0, 0.7
_SAMPLE_S = 10.0  # of speech, and the most that one window's vote can weigh
_SAMPLES_OF_SHORT_RECORDING = 8
_LONGEST_GAP_S = 120.0
# It takes five samples, so no opening of less than eight minutes can decide alone.
_DECISIVE_LEAD_S = 4 * _SAMPLE_S
_LEAST_WEIGHT_S = 0.01  # with vad=false, a window may hold nothing that sounds like speech


def _is_convincing(window: Window, heard: Recognised) -> bool:
    """A window that is both short and unsure, such as a first "OK", says little about the rest."""
    probability = heard.language_probabilities.get(heard.language or "", 1)
    return window.speech_s() >= _CONVINCING_SPEECH_S or probability >= _CONVINCING_PROBABILITY


class LanguageTracker:
    """The first clear speech sets the language. Each live turn starts anew."""

    def __init__(self, options: Options) -> None:
        self.settled: str | None = None  # that later windows are expected to be in
        self._earlier: str | None = None
        self.begin_turn(options)

    def begin_turn(self, options: Options) -> None:
        self._options = options
        self._earlier, self.settled = self.settled or self._earlier, options.language
        self._weights: Counter[str] = Counter()  # how much text each language has
        self._drafted_s = defaultdict[str | None, float](float)  # of speech, by its language
        self._probabilities: dict[str, Mapping[str, float]] = {}
        self.warning: str | None = None

    @property
    def language(self) -> str | None:
        """The given one, or else the one that most of the text is in."""
        return self._options.language or next((c for c, _ in self._weights.most_common(1)), None)

    @property
    def probabilities(self) -> Mapping[str, float]:
        """Of the first clear speech in that language."""
        first = next(iter(self._probabilities.values()), {})
        return self._probabilities.get(self.language or "", first)

    def informed(self, window: Window) -> Window:
        """With the language to expect. A word or two keeps that of the turn before."""
        given = self._options.language
        is_short = judgements.is_too_short_to_detect(window.speech_s())
        expected = given if self._options.multilingual else self.settled
        expected = expected or (self._earlier if is_short else None)
        return replace(window, language=expected, may_change_language=not given)

    def note_draft(self, window: Window, heard: Recognised) -> None:
        """For live text that may yet be revised. Only enough speech settles the language.

        Short drafts add up, but they overlap, so that takes twice as much.
        """
        if heard.segments and not self.settled:
            self._drafted_s[heard.language] += window.speech_s()
            if max(window.speech_s(), self._drafted_s[heard.language] / 2) >= _CONVINCING_SPEECH_S:
                self.settled = heard.language

    def note(self, window: Window, heard: Recognised) -> None:
        language, given = heard.language, self._options.language
        if language is None or not heard.segments:
            return
        for segment in heard.segments:
            self._weights[segment.language or language] += len(segment.text.encode())
        if not self.settled or language not in self._probabilities:
            self._probabilities[language] = heard.language_probabilities
        if _is_convincing(window, heard):
            self.settled = self.settled or language
        other = given and contradicts(heard.language_probabilities, given, window.speech_s())
        if heard.is_doubtful and not self.warning:
            self.warning = (
                f"the text at {clock(window.offset_s)} may be nonsense: the speech is unclear, "
                "or in a language that this model does not know"
            )
        if other and not self.warning:
            self.warning = (
                f"language is '{given}', but the speech at {clock(window.offset_s)} sounds like "
                f"{LANGUAGE_NAMES[other].title()}; leave language out to have it detected"
            )


class LanguagePoll(LanguageTracker):
    """Finds a recording's language from samples of its speech, when no text is wanted.

    The first speech alone would mislead: a film may open with a song, or with a foreign scene.
    """

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._votes_s: defaultdict[str, float] = defaultdict(float)
        self._next_sample_s = self._sampled_s = 0.0

    def takes(self, window: Window, duration_s: float) -> bool:
        """Whether this window is to be asked. Call it once for each window, in their order."""
        if window.offset_s < self._next_sample_s:
            return False
        self._sampled_s += window.speech_s()
        if self._sampled_s >= _SAMPLE_S:
            gap_s = min(_LONGEST_GAP_S, duration_s / _SAMPLES_OF_SHORT_RECORDING)
            self._next_sample_s, self._sampled_s = window.offset_s + gap_s, 0.0
        return True

    def note(self, window: Window, heard: Recognised) -> None:
        weight_s = min(_SAMPLE_S, window.speech_s()) * window.speech_probability
        for language, probability in heard.language_probabilities.items():
            self._votes_s[language] += max(_LEAST_WEIGHT_S, weight_s) * probability

    @property
    def is_decided(self) -> bool:
        second_s, first_s = sorted([0.0, 0.0, *self._votes_s.values()])[-2:]
        return first_s - second_s > _DECISIVE_LEAD_S

    @property
    def language(self) -> str | None:
        return self._options.language or max(
            self._votes_s, key=self._votes_s.__getitem__, default=None
        )

    @property
    def probabilities(self) -> Mapping[str, float]:
        total_s = sum(self._votes_s.values()) or 1.0
        return {language: votes_s / total_s for language, votes_s in self._votes_s.items()}
