"""Decides which of a file's audio tracks are transcribed, and says which speech is left out."""

import contextlib
from collections.abc import Generator, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from earful.audio.decode import BLOCK_SAMPLES, Recording
from earful.audio.files.tracks import MAX_TRACKS, Track, candidates
from earful.audio.levels import OffsetFilter
from earful.audio.mixing import Mixer
from earful.audio.vad import SpeechDetector, in_frames
from earful.errors import AudioError, OptionError
from earful.host.onnx import Session
from earful.request.options import ALL_TRACKS, Options
from earful.window import Floats

_LEAST_SPEECH_FRAMES = 8  # fewer may be the detector's mistake


class Block(NamedTuple):
    """One with no samples only gives the reader a chance to pause."""

    position_s: float  # the recording is at least this long
    samples: Floats = np.zeros((1, 0), np.float32)  # (channels, samples)
    centre: int | None = None  # in surround sound, the channel that holds the dialogue


class Soundtrack:
    """The audio that a request asks for. With `track=all`, each track becomes one channel."""

    def __init__(self, file: BinaryIO, options: Options, model: Session, limit_s: float) -> None:
        self._file, self._options, self._model, self._limit_s = file, options, model, limit_s
        self._errors: dict[Track, AudioError] = {}
        self.stated_duration_s = 0.0  # known after the first block, and possibly wrong
        self.warnings: list[str] = []  # complete after the last block

    def blocks(self) -> Generator[Block, None, None]:
        options = self._options
        with self._opened() as recording:
            self.stated_duration_s = recording.stated_duration_s or 0.0
            fitting = candidates(recording.tracks, options.track)
            yield Block(0.0)
            if self.stated_duration_s > self._limit_s:
                yield from self._count_packets()
            if options.track == ALL_TRACKS and (len(fitting) > 1 or not options.wants_speakers):
                yield from self._side_by_side(recording.tracks)
            elif len(fitting) > 1:
                yield from self._first_with_speech(fitting)
            else:
                yield from self._read(recording)

    def _opened(self, track: Track | None = None) -> contextlib.closing[Recording]:
        number = track.number if track else None
        return contextlib.closing(Recording(self._file, self._options, number))

    def _read(self, recording: Recording) -> Iterator[Block]:
        for samples in recording:
            yield Block(recording.position_s, samples, recording.centre)
        self.warnings += recording.warnings

    def _count_packets(self) -> Iterator[Block]:
        """Refusing a file that is too long saves hours of work, but its header may be lying."""
        with contextlib.suppress(AudioError), self._opened() as recording:
            for self.stated_duration_s in recording.running_length_s():
                yield Block(self.stated_duration_s)

    def _first_with_speech(self, tracks: list[Track]) -> Iterator[Block]:
        """`tracks` starts with the default one."""
        unsearched, chosen = tracks[:MAX_TRACKS], None
        while unsearched and not chosen:
            track = unsearched.pop(0)
            chosen = track if (yield from self._holds_speech(track)) else None
        if chosen is None:
            readable = (track for track in tracks[:MAX_TRACKS] if track not in self._errors)
            chosen = next(readable, tracks[0])
        notes = [f"{track} cannot be decoded ({error})" for track, error in self._errors.items()]
        if chosen != tracks[0]:
            cause = notes.pop(0) if tracks[0] in self._errors else f"{tracks[0]} holds no speech"
            notes.insert(0, f"{cause}, so {chosen} was transcribed instead")
        self.warnings += notes
        with self._opened(chosen) as recording:
            yield from self._read(recording)
        for track in [*unsearched, *tracks[MAX_TRACKS : MAX_TRACKS + 1]]:
            is_searched = track in unsearched
            if not is_searched or (yield from self._holds_speech(track)) or track in self._errors:
                has_speech = is_searched and track not in self._errors
                self.warnings.append(
                    f"only {chosen} of {len(tracks)} audio tracks was transcribed, but {track} "
                    f"{'holds' if has_speech else 'may hold'} speech too: "
                    "choose one with track, or use track=all"
                )
                return

    def _holds_speech(self, track: Track) -> Generator[Block, None, bool]:
        """Decodes the track only as far as its first words."""
        offset_filter, mixer = OffsetFilter(), Mixer(self._model)
        detector, speech_frames = SpeechDetector(self._model), 0
        try:
            with self._opened(track) as recording:
                for samples in recording:
                    yield Block(recording.position_s)
                    if samples.size:
                        mono = mixer.mixed(offset_filter.filtered(samples), recording.centre)
                        probabilities = detector.probabilities(in_frames(mono))
                        speech_frames += int((probabilities >= self._options.vad_threshold).sum())
                    if speech_frames >= _LEAST_SPEECH_FRAMES:
                        return True
        except AudioError as error:
            self._errors[track] = error
        return False

    def _side_by_side(self, tracks: list[Track]) -> Iterator[Block]:
        if len(tracks) > MAX_TRACKS:
            raise OptionError(
                f"track=all takes at most {MAX_TRACKS} tracks, but the file has {len(tracks)}",
                "track",
            )
        held = [np.zeros(0, np.float32) for _ in tracks]
        with contextlib.ExitStack() as stack:
            readers = [stack.enter_context(contextlib.closing(self._mono(each))) for each in tracks]
            while True:
                for row, reader in enumerate(readers):
                    while len(held[row]) < BLOCK_SAMPLES and (block := next(reader, None)):
                        held[row] = np.append(held[row], block.samples)
                        yield Block(block.position_s)
                count = min(BLOCK_SAMPLES, max(map(len, held)))
                if not count:
                    break
                rows = [np.pad(own[:count], (0, max(0, count - len(own)))) for own in held]
                held = [own[count:] for own in held]
                yield Block(0.0, np.stack(rows))
        if len(self._errors) == len(tracks):
            raise self._errors[tracks[0]]

    def _mono(self, track: Track) -> Generator[Block, None, None]:
        mixer = Mixer(self._model)
        try:
            with self._opened(track) as recording:
                for samples in recording:
                    mono = mixer.mixed(samples, recording.centre)[None] if samples.size else samples
                    yield Block(recording.position_s, mono)
                self.warnings += [f"in {track}, {warning}" for warning in recording.warnings]
        except AudioError as error:
            self._errors[track] = error
            self.warnings.append(f"{track} was left out: {error}")
