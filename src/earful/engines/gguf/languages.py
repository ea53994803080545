"""What each of transcribe-cpp's families does with a language. Its capabilities do not say."""

from earful.host.transcribe_cpp import library
from earful.models.voxtral.layout import ARCHITECTURES as VOXTRALS
from earful.models.voxtral.layout import languages_of as voxtral_languages
from earful.text.languages import known_code

# Told no language, these take the speech for English.
_NEEDING = ("canary", "cohere_asr")
# These say which language they heard. Others understand theirs untold, but never name it.
_NAMING = ("whisper", "sensevoice", "qwen3_asr")
_TAKING = (*_NEEDING, *_NAMING, "voxtral", "funasr_nano")


class Languages:
    def __init__(self, model: library.Model) -> None:
        can, family = model.capabilities, model.arch
        unlisted = voxtral_languages(family) if family in VOXTRALS else ["en"]
        self._tags = tuple(can.languages or unlisted)  # as the model spells them
        self.codes = tuple(dict.fromkeys(map(_code, self._tags)))
        # Nemotron is of Parakeet's family, but takes a language. Only it lists locales.
        takes_locales = any("-" in tag for tag in self._tags)
        self.takes_one = family in _TAKING or takes_locales or len(self.codes) == 1
        self.needs_one = family in _NEEDING and len(self.codes) > 1
        self.names_it = family in _NAMING and can.supports_language_detect

    def tag_for(self, code: str | None, region: str | None) -> str | None:
        """What to tell the model: `de` may be `de-DE`, or nothing."""
        if len(self._tags) == 1 or not self.takes_one:
            return None
        fitting = [tag for tag in self._tags if _code(tag) == code]
        regional = [tag for tag in fitting if tag.upper().endswith(f"-{region}".upper())]
        return next(iter(regional + fitting), None)

    def heard(self, named: str) -> str | None:
        if len(self.codes) == 1:  # such a model does not name it
            return self.codes[0]
        return _code(named) if _code(named) in self.codes else None


def _code(tag: str) -> str:
    return known_code(tag) or tag
