"""Settles a request once, at its door, against its reply's needs and what the model can do.

A door lays the request's fields over the server's defaults, and hands the result to `settle`.
The pipeline, the pools and the engines only read what comes out.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

from earful.engines.base import Capabilities
from earful.errors import OptionError
from earful.request.options import ALL_TRACKS, WITHOUT_ATTACHMENTS, Needs, Options

_PLAIN = Options()
# A model that gives no times is timed by its windows, so they are cut about a sentence long.
_SENTENCE_WINDOWS = {"vad_min_silence_duration_ms": 400, "vad_max_speech_duration_s": 15.0}
# With the speech before it, a part of a live turn must fit one window.
_LONGEST_LIVE_PART_S = 20.0
_WITHOUT_FILE_OPTIONS: dict[str, Any] = {
    "offset_ms": 0, "duration_ms": 0, "max_tokens": 0, "detect_language": False,
    "word_timestamps": False, "vad_samples_overlap": 0.0, "track": None, "align": "",
}  # fmt: skip


# All channels as one; each track on its own; each channel as a speaker; or all as one, with the
# louder channel as the speaker.
ChannelUse = Literal["mixed", "tracks", "apart", "louder"]


@dataclass(frozen=True)
class SpeakerPlan:
    """What a request's fields about speakers come to. If both ways are open, the audio decides."""

    by_channel: Literal["apart", "louder"] | None
    by_voice: bool
    least: int
    most: int | None
    references: tuple[tuple[str, str], ...]  # each known voice's name and data URL


@dataclass(frozen=True)
class Settled:
    wanted: Options  # with the reply's needs; a job stores these, since its model may change
    options: Options  # as this model will run them
    can: Capabilities
    speakers: SpeakerPlan | None
    warnings: tuple[str, ...]

    @property
    def channel_use(self) -> ChannelUse:
        """Unless speakers turn out to be told apart by voice."""
        if self.speakers:
            return self.speakers.by_channel or "mixed"
        return "tracks" if self.options.track == ALL_TRACKS else "mixed"


def settle(asked: Options, can: Capabilities, needs: Needs = Needs.NOTHING) -> Settled:
    """A result that the model cannot give is refused. A hint that it cannot use gets a warning."""
    wanted = _with_needs(asked, can, needs)
    _refuse_the_impossible(wanted, can)
    speakers = _plan_speakers(wanted) if wanted.wants_speakers else None
    changes: dict[str, Any] = {}
    if (
        wanted.segment_timestamps
        or wanted.word_timestamps
        or speakers
        or wanted.track == ALL_TRACKS
    ):
        changes["segment_timestamps"] = True
        if not can.segment_timestamps:
            is_default = (n for n in _SENTENCE_WINDOWS if getattr(wanted, n) == getattr(_PLAIN, n))
            changes |= {name: _SENTENCE_WINDOWS[name] for name in is_default}
    warnings = []
    if wanted.language and wanted.language not in can.languages:
        warnings.append(f"this model does not know language '{wanted.language}', so it was ignored")
        changes["language"] = None
    if can.needs_language and not wanted.language:
        assumed = next(
            code for code in (*wanted.languages, "en", *can.languages) if code in can.languages
        )
        warnings.append(
            f"this model detects no language, so '{assumed}' was assumed: give language"
        )
        changes |= {"language": assumed, "languages": ()}
    if speakers and not speakers.by_voice and (wanted.min_speakers or wanted.max_speakers):
        warnings.append("min_speakers and max_speakers have no effect on speakers by channel")
    options = replace(wanted, **changes, **WITHOUT_ATTACHMENTS)
    return Settled(wanted, options, can, speakers, (*warnings, *_unused_hints(options, can)))


def for_live(asked: Options, detects_turns: bool) -> Options:
    """What a live door settles, in place of the options that only make sense for a file."""
    longest_s = min(asked.vad_max_speech_duration_s, _LONGEST_LIVE_PART_S)
    changes: dict[str, Any] = _WITHOUT_FILE_OPTIONS | {"vad": asked.vad or detects_turns}
    return replace(asked, vad_max_speech_duration_s=longest_s, **changes)


def _with_needs(asked: Options, can: Capabilities, needs: Needs) -> Options:
    changes: dict[str, Any] = {}
    if Needs.SEGMENT_TIMES in needs:
        changes["segment_timestamps"] = True
    if Needs.WORD_TIMES_IF_ABLE in needs:
        changes["word_timestamps"] = can.word_timestamps
    if asked.align:
        changes["word_timestamps"] = True
    if (Needs.SPEAKERS in needs or asked.wants_speakers) and not asked.split_channels:
        changes["speakers"] = "voices" if asked.needs_voices else asked.speakers or "auto"
    return replace(asked, **changes)


def _plan_speakers(wanted: Options) -> SpeakerPlan:
    is_louder = wanted.diarize and not wanted.split_channels
    return SpeakerPlan(
        by_channel=None if wanted.needs_voices else "louder" if is_louder else "apart",
        by_voice=not wanted.split_channels and wanted.speakers != "channels",
        least=wanted.min_speakers or 1,
        most=wanted.max_speakers,
        references=tuple(
            zip(wanted.known_speaker_names, wanted.known_speaker_references, strict=True)
        ),
    )


def _refuse_the_impossible(options: Options, can: Capabilities) -> None:
    if options.word_timestamps and not can.word_timestamps:
        raise OptionError(
            "this model cannot time words", "align" if options.align else "timestamp_granularities"
        )
    if options.translate and not can.translation:
        raise OptionError("this model cannot translate", "translate")
    is_unknown = options.language and options.language not in can.languages
    if is_unknown and (can.language_from_text or can.needs_language):
        raise OptionError(
            f"this model does not know language '{options.language}', and would write nonsense. "
            f"It knows {', '.join(can.languages)}; use a Whisper model for others",
            "language",
        )
    if options.detect_language and not can.detects_language and len(can.languages) > 1:
        raise OptionError("this model does not tell which language it hears", "detect_language")


def _unused_hints(options: Options, can: Capabilities) -> list[str]:
    warnings = []
    if unknown := [code for code in options.languages if code not in can.languages]:
        warnings.append(f"this model does not know {', '.join(unknown)}, named in languages")
    for name, is_given, is_used in (
        ("language", options.language, can.language_hint or can.language_from_text),
        ("languages", options.languages, can.language_shortlist),
        ("prompt", options.prompt.strip(), can.prompt),
        ("keywords", options.keywords, can.prompt or can.keyword_boosting),
        ("verbatim", options.verbatim, can.verbatim),
        ("max_context", options.max_context, can.prompt),
        ("beam_size", options.beam_size > 1, can.beam_search),
        ("temperature", options.temperature, can.temperature),
        ("streaming_delay_ms", options.streaming_delay_ms is not None, can.streaming),
    ):
        if is_given and not is_used:
            warnings.append(f"{name} has no effect on this model")
    return warnings
