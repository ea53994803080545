"""Lists a file's audio tracks, and finds the one that a request names."""

from dataclasses import dataclass

from av.container import InputContainer
from av.stream import Disposition, Stream

from earful.errors import AudioError, OptionError
from earful.request.options import ALL_TRACKS
from earful.text.languages import LANGUAGE_NAMES, known_code

MAX_TRACKS = 26  # that are transcribed together, or searched for speech


@dataclass(frozen=True)
class Track:
    number: int
    language: str | None
    is_default: bool

    def __str__(self) -> str:
        language = f" ({LANGUAGE_NAMES[self.language].title()})" if self.language else ""
        return f"track {self.number}{language}"


def tracks_of(container: InputContainer) -> list[Track]:
    if not container.streams.audio:
        raise AudioError("the file has no audio track", "file")
    return [
        Track(number, _language_of(stream), bool(stream.disposition & Disposition.default))
        for number, stream in enumerate(container.streams.audio)
    ]


def subtitle_languages_of(container: InputContainer) -> set[str]:
    """Forced subtitles do not count: they show only signs and foreign lines."""
    whole = (
        stream
        for stream in container.streams.subtitles
        if not stream.disposition & Disposition.forced
        and "forced" not in stream.metadata.get("title", "").lower()
    )
    return {code for stream in whole if (code := _language_of(stream))}


def _language_of(stream: Stream) -> str | None:
    return known_code(stream.metadata.get("language") or stream.metadata.get("LANGUAGE", ""))


def candidates(tracks: list[Track], wanted: str | int | None) -> list[Track]:
    """The tracks that fit what was asked for, with the file's default first."""
    if isinstance(wanted, int):
        if wanted >= len(tracks):
            raise OptionError(
                f"track {wanted} does not exist: the file has {len(tracks)}, counted from 0",
                "track",
            )
        return [tracks[wanted]]
    fitting = [track for track in tracks if wanted in (None, ALL_TRACKS, track.language)]
    if not fitting:
        raise OptionError(
            f"no track is labelled {LANGUAGE_NAMES[str(wanted)].title()}: the file has "
            f"{', '.join(map(str, tracks[:MAX_TRACKS]))}",
            "track",
        )
    return sorted(fitting, key=lambda track: not track.is_default)
