"""`earful transcribe --beside`: gives each film of a library the subtitles that it lacks.

The files beside a film are the only record of what is done, so a second run goes on from the first.
"""

import asyncio
import contextlib
import functools
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from earful.audio.decode import Recording
from earful.audio.files.names import SUBTITLE_SUFFIXES
from earful.audio.files.opening import open_audio
from earful.audio.files.tracks import candidates
from earful.cli.batch import Batch
from earful.cli.inputs import SUFFIXES
from earful.cli.outputs import report, report_if_stale, save, unless_growing
from earful.errors import EarfulError, quoted
from earful.request.options import Options
from earful.text.languages import known_code

# An interruption loses the films that are under way. One alone would leave the model waiting.
_FILMS_AT_ONCE = 2
_FLAGS_OF_FULL_SUBTITLES = ("default", "sdh", "cc")
_FLAGS_OF_PARTIAL_SUBTITLES = ("forced", "foreign")
_CODES_FOR_PLAYERS = {"jw": "jv"}  # Whisper's code for Javanese is not ISO 639-1's
_DONE, _SKIPPED, _SILENT, _FAILED = "transcribed", "skipped", "without speech", "failed"


@dataclass(frozen=True)
class _Film:
    path: Path
    options: Options
    labelled_language: str | None  # of its audio track
    subtitle_languages: frozenset[str]  # in the file, or beside it

    @staticmethod
    def examine(source: str, options: Options) -> "_Film":
        with open_audio(source) as file, contextlib.closing(Recording(file, options)) as recording:
            tracks, within = recording.tracks, recording.subtitle_languages
        if (
            options.language
            and options.track is None
            and options.language in {t.language for t in tracks}
        ):
            options = replace(options, track=options.language)
        label, path = candidates(tracks, options.track)[0].language, Path(source)
        return _Film(path, options, label, frozenset(within | _subtitled_beside(path)))

    def output(self, format: str, language: str | None) -> Path:
        tag = f".{_CODES_FOR_PLAYERS.get(language, language)}" if language else ""
        return self.path.with_name(f"{self.path.stem}{tag}{SUFFIXES[format]}")

    def lacks(self, format: str, language: str | None) -> bool:
        has_subtitles = format in ("srt", "vtt") and language in self.subtitle_languages
        return not (has_subtitles or os.path.lexists(self.output(format, language)))


class Library:
    def __init__(self, batch: Batch, formats: Sequence[str]) -> None:
        self._batch, self._formats, self._overwrites = batch, formats, batch.overwrites
        self._slots = asyncio.Semaphore(_FILMS_AT_ONCE)
        # Film.mkv and Film.mp4 share their subtitles, so one waits for the other.
        self._turns_by_stem: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._written: set[Path] = set()
        self._outcomes: Counter[str] = Counter()

    async def run(self, sources: Sequence[str]) -> int:
        """Returns how many failed. The summary is printed even after an interruption."""
        try:
            await asyncio.gather(*map(self._visit, sources))
        finally:
            counts = {name: self._outcomes[name] for name in (_DONE, _SKIPPED, _SILENT, _FAILED)}
            if left := len(sources) - self._outcomes.total():
                counts["left for the next run"] = left
            self._batch.progress.write(
                ", ".join(f"{n} {name}" for name, n in counts.items()) + "\n"
            )
        return self._outcomes[_FAILED]

    async def _visit(self, source: str) -> None:
        try:
            async with self._turns_by_stem[Path(source).with_suffix("")], self._slots:
                outcome = await self._complete(source)
        except (EarfulError, OSError) as error:
            outcome = _FAILED
            report(source, error)
        self._outcomes[outcome] += 1
        self._batch.progress.finish(source)

    async def _complete(self, source: str) -> str:
        film = await asyncio.to_thread(_Film.examine, source, self._batch.options)
        if not self._overwrites and await self._has_everything(film):
            codes = film.subtitle_languages or self._batch.capabilities.languages
            for output in (film.output(format, code) for format in self._formats for code in codes):
                report_if_stale(source, output)
            return _SKIPPED
        if not os.access(film.path.parent, os.W_OK):  # better said now than after an hour's work
            raise EarfulError("its folder cannot be written to")
        transcript = await unless_growing(
            source, lambda: self._batch.transcribe(source, film.options)
        )
        for warning in transcript.warnings:
            report(source, f"warning: {warning}")
        if not transcript.segments:
            report(source, "it holds no speech, so nothing was written")
            return _SILENT
        language = "en" if transcript.translated else transcript.language or film.labelled_language
        outcome = _SKIPPED
        for format in self._formats:
            content = await asyncio.to_thread(self._batch.rendered, transcript, source, format)
            path = film.output(format, language)
            if path not in self._written and (self._overwrites or film.lacks(format, language)):
                save(content, path, self._overwrites)
                self._written.add(path)
                self._batch.progress.write(f"wrote {quoted(path, 4096)[1:-1]}\n")
                outcome = _DONE
        return outcome

    async def _has_everything(self, film: _Film) -> bool:
        """It listens for the language only if neither the flags nor the track's label settle it."""

        def is_complete(language: str | None) -> bool:
            return not any(film.lacks(format, language) for format in self._formats)

        options, can = film.options, self._batch.capabilities
        if given := "en" if options.translate else options.language:
            return is_complete(given)
        if not can.detects_language:
            return is_complete(
                can.languages[0] if len(can.languages) == 1 else film.labelled_language
            )
        if film.labelled_language and is_complete(film.labelled_language):
            return True
        if not any(map(is_complete, can.languages)):
            return False
        language = await self._batch.detect_language(str(film.path), options)
        return language is not None and is_complete(language)


def _subtitled_beside(film: Path) -> set[str]:
    """Reads names as Plex and Jellyfin do: Film.en.srt, Film.eng.sdh.ass, Film.English.vtt."""
    languages = set()
    for tags in _subtitle_tags_in(film.parent).get(film.stem.lower(), ()):
        first = next((tag for tag in tags if tag not in _FLAGS_OF_FULL_SUBTITLES), "")
        if (code := known_code(first)) and not set(tags) & set(_FLAGS_OF_PARTIAL_SUBTITLES):
            languages.add(code)
    return languages


@functools.lru_cache(16)  # one folder may hold thousands of recordings
def _subtitle_tags_in(folder: Path) -> dict[str, list[list[str]]]:
    """For each stem that a film could have, what follows it in the names of subtitle files."""
    tags_by_stem = defaultdict(list)
    for name in map(str.lower, os.listdir(folder)):
        *parts, _ = name.split(".")
        for count in range(1, len(parts)) if name.endswith(SUBTITLE_SUFFIXES) else ():
            tags_by_stem[".".join(parts[:count])].append(parts[count:])
    return tags_by_stem
