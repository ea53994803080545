"""Decodes one track of a recording as a stream of 16 kHz blocks, on the recording's own clock."""

import itertools
from collections.abc import Iterator
from typing import BinaryIO

import av
import numpy as np

from earful.audio.files.clock import Clock
from earful.audio.files.container import open_container
from earful.audio.files.frames import TrackReader
from earful.audio.files.parts import Part, Parts
from earful.audio.files.tracks import Track, candidates, subtitle_languages_of, tracks_of
from earful.audio.resample import Resampler
from earful.audio.vad import FRAME_SAMPLES
from earful.errors import AudioError, TooLargeError
from earful.request.options import Options
from earful.window import SAMPLE_RATE, Floats

# About four seconds, in whole frames of the speech detector. It is slower on smaller blocks.
BLOCK_SAMPLES = 128 * FRAME_SAMPLES
_MAX_BLOCK_FRAMES = 8 * 128  # of all channels together, so that many channels take no more memory
# The resampler gathers so much audio for one call. A drift is taken up only once in each batch.
_BATCH_S, _DRIFTING_BATCH_S = 8, 1
SEEMS_TRUNCATED = "the file seems to be truncated"
_TRUNCATION_SLACK_S = 0.5
# A gap takes no room in a file, but its silence costs time for each channel. So a file may have
# this much, shared among its channels, and more for each second of its audio.
_MAX_GAP_HOURS = 6
_GAP_S_FOR_EACH_AUDIO_S = 20
# For other formats FFmpeg may only guess the length, from the bit rate.
_FORMATS_STATING_LENGTH = frozenset({"flac", "mov", "matroska", "aiff", "wv", "ape"})


class Recording:
    """Iterates once over blocks of shape (channels, samples).

    An empty block gives the caller a chance to pause. `warnings` is complete after the last block.
    """

    def __init__(self, file: BinaryIO, options: Options, track: int | None = None) -> None:
        """`track` is a number that overrides the one in `options`."""
        self._file = file
        self._parts = Parts(file, options)
        self._resampler = Resampler(self._note_damage)
        self._first_damage_s: float | None = None
        self._truncations: list[str] = []
        self._gaps_s = 0.0
        self._part = self._parts.first()
        self._container = open_container(file, self._part)
        try:
            self.tracks: list[Track] = tracks_of(self._container)
            wanted = options.track if track is None else track
            self._track_number = candidates(self.tracks, wanted)[0].number
            self._begin_part(0.0)
        except BaseException:
            self.close()
            raise
        self.centre: int | None = None  # the latest block's centre channel, if it is surround sound

    def close(self) -> None:
        self._container.close()
        self._resampler.close()

    @property
    def position_s(self) -> float:
        """How far decoding has got. It includes a gap whose silence is still to come."""
        return self._clock.position_s

    @property
    def subtitle_languages(self) -> set[str]:
        return subtitle_languages_of(self._container)

    @property
    def stated_duration_s(self) -> float | None:
        """What the header says, which may be wrong."""
        if self._stream.duration and self._stream.time_base:
            return float(self._stream.duration * self._stream.time_base)
        return self._container.duration / av.time_base if self._container.duration else None

    @property
    def warnings(self) -> list[str]:
        if self._first_damage_s is None:
            return self._truncations[:1]
        damage = (
            f"the audio is damaged or has gaps, first near {self._first_damage_s:.1f} s; "
            "what could be read was transcribed"
        )
        return [damage, *self._truncations[:1]]

    def running_length_s(self) -> Iterator[float]:
        """The length after each packet, with no decoding. The recording cannot be read after."""
        packets = (each for each in self._reader().packets() if each.duration and each.time_base)
        return itertools.accumulate(float(p.time_base) * (p.duration or 0) for p in packets)

    def __iter__(self) -> Iterator[Floats]:
        held, has_samples = np.zeros((1, 0), np.float32), False
        for piece in self._pieces():
            if not piece.size:
                yield piece
                continue
            if len(piece) != len(held):
                yield held
                held = piece[:, :0]
            if layout := self._resampler.layout:
                self.centre = _centre_of(layout)
            held, has_samples = np.concatenate([held, piece], axis=1), True
            length = min(BLOCK_SAMPLES, _MAX_BLOCK_FRAMES // len(held) * FRAME_SAMPLES)
            while held.shape[1] >= length:
                yield held[:, :length]
                held = held[:, length:]
        if not has_samples:
            cause = "holds no samples" if self._first_damage_s is None else "is too damaged"
            raise AudioError(f"the file's audio track {cause}", "file")
        yield held

    def _begin_part(self, start_s: float) -> None:
        streams = self._container.streams.audio
        self._stream = streams[min(self._track_number, len(streams) - 1)]
        self._clock = Clock(self._container, start_s, self._note_damage)

    def _reader(self) -> TrackReader:
        return TrackReader(self._container, self._stream, self._note_damage)

    def _pieces(self) -> Iterator[Floats]:
        reader: TrackReader | None = self._reader()
        while True:
            if reader:
                yield from self._part_pieces(reader)
            part = self._parts.after(self._part, reader.last_packet_byte if reader else None)
            if part is None:
                break
            yield np.zeros((1, 0), np.float32)
            reader = self._open_next(part)
        yield from self._finished(self._resampler.flush())

    def _open_next(self, part: Part) -> TrackReader | None:
        self._container.close()
        try:
            self._part, self._container = part, open_container(self._file, part)
            if not self._container.streams.audio:
                return None
            self._begin_part(self.position_s)
            return self._reader()
        except AudioError:
            self._note_damage()
            return None

    def _part_pieces(self, reader: TrackReader) -> Iterator[Floats]:
        start_s = self.position_s
        for frame, gap_s in self._clock.placed(reader.frames()):
            if gap_s:
                self._count_gap(gap_s, frame.layout.nb_channels)
                yield from self._finished(self._resampler.flush())
                yield from _silence(frame.layout.nb_channels, gap_s)
            batch_s = _DRIFTING_BATCH_S if self._clock.is_drifting else _BATCH_S
            yield from self._finished(self._resampler.push(frame, batch_s))
        stated_s = self._trusted_duration_s()
        if stated_s and self.position_s < start_s + stated_s - _TRUNCATION_SLACK_S:
            self._truncations.append(
                f"the audio ends at {self.position_s:.1f} s, but its header says "
                f"{start_s + stated_s:.1f} s: {SEEMS_TRUNCATED}"
            )

    def _count_gap(self, gap_s: float, channels: int) -> None:
        self._gaps_s += gap_s
        audio_s = self.position_s - self._gaps_s
        limit_s = 3600 * _MAX_GAP_HOURS / channels + _GAP_S_FOR_EACH_AUDIO_S * audio_s
        if self._gaps_s > limit_s:
            raise TooLargeError(
                f"the audio's timestamps leave {self._gaps_s:.0f} s of gaps in {audio_s:.0f} s of "
                f"sound, but at most {limit_s:.0f} s can be filled",
                "file",
            )

    def _finished(self, resampled: Iterator[Floats]) -> Iterator[Floats]:
        try:
            yield from map(self._clock.stretched, resampled)
        except (av.FFmpegError, AudioError):  # a frame declares a format that cannot be converted
            self._note_damage()

    def _trusted_duration_s(self) -> float | None:
        if self._part.wav:
            return self._part.wav.stated_s if self._part.is_cut_short else None
        format = self._container.format.name.split(",")[0]
        # Matroska states only the length of its longest stream.
        is_own_length = format != "matroska" or len(self._container.streams) == 1
        # An MP3 that has a start time also has the header that states its length.
        has_mp3_header = format == "mp3" and self._stream.start_time
        is_stated = has_mp3_header or (format in _FORMATS_STATING_LENGTH and is_own_length)
        return self.stated_duration_s if is_stated else None

    def _note_damage(self, ago_s: float = 0.0) -> None:
        at_s = max(0.0, self.position_s - ago_s)
        if self._first_damage_s is None or at_s < self._first_damage_s:
            self._first_damage_s = at_s


def _centre_of(layout: av.AudioLayout) -> int | None:
    """A file that names no layout is taken for 5.1 or 7.1 if it has that many channels."""
    names = [channel.name for channel in layout.channels]
    if len(names) > 2 and "FC" in names:
        return names.index("FC")
    return 2 if len(names) in (6, 8) and "FL" not in names else None


def _silence(channels: int, seconds: float) -> Iterator[Floats]:
    total = round(seconds * SAMPLE_RATE)
    for start in range(0, total, SAMPLE_RATE):
        yield np.zeros((channels, min(SAMPLE_RATE, total - start)), np.float32)
