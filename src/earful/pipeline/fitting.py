"""Holds a request against what its model can do."""

from dataclasses import replace
from typing import Any

from earful.engines.base import Capabilities
from earful.errors import OptionError
from earful.options import Options

_SENTENCE_WINDOWS = {"vad_min_silence_duration_ms": 400, "vad_max_speech_duration_s": 15.0}


def fit(options: Options, can: Capabilities) -> tuple[Options, list[str]]:
    """A result that the model cannot give is refused. A hint that it cannot use gets a warning."""
    warnings = []
    if options.word_timestamps and not can.word_timestamps:
        raise OptionError("this model cannot time words", "timestamp_granularities")
    if options.translate and not can.translation:
        raise OptionError("this model cannot translate", "translate")
    if options.detect_language and not can.detects_language and len(can.languages) > 1:
        raise OptionError("this model does not tell which language it hears", "detect_language")
    if options.wants_times and not can.segment_timestamps:
        options = _with_short_windows(options)
    if options.language and options.language not in can.languages:
        warnings.append(
            f"this model does not know language '{options.language}', so it was ignored"
        )
        options = replace(options, language=None)
    if unknown := [code for code in options.languages if code not in can.languages]:
        warnings.append(f"this model does not know {', '.join(unknown)}, named in languages")
    for name, is_given, is_used in (
        ("language", options.language, can.language_hint),
        ("languages", options.languages, can.language_shortlist),
        ("prompt", options.prompt.strip(), can.prompt),
        ("keywords", options.keywords, can.prompt),
        ("max_context", options.max_context, can.prompt),
        ("beam_size", options.beam_size > 1, can.beam_search),
        ("temperature", options.temperature, can.temperature),
    ):
        if is_given and not is_used:
            warnings.append(f"{name} has no effect on this model")
    return options, warnings


def _with_short_windows(options: Options) -> Options:
    """Windows are then the only source of times. What the user has set is kept."""
    changes: dict[str, Any] = {
        name: value
        for name, value in _SENTENCE_WINDOWS.items()
        if getattr(options, name) == getattr(Options, name)
    }
    return replace(options, **changes)
