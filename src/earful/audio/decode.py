"""Decodes a recording as a stream of 16 kHz blocks that keep the recording's own time."""

import itertools
import re
from collections.abc import Iterator
from typing import BinaryIO

import av
import numpy as np
from av.format import Flags

from earful.audio.container import choose_track, next_ogg_link, open_container
from earful.audio.resample import Resampler
from earful.audio.wav import check_wav_length
from earful.errors import AudioError
from earful.options import Options
from earful.window import SAMPLE_RATE, Floats

_BLOCK_SAMPLES = SAMPLE_RATE
_TIMESTAMP_JITTER_S = 0.1
# A larger jump may be a damaged timestamp, and in broadcast formats it is a reset of the clock.
_LONG_GAP_S = 10.0
_MAX_READ_ERRORS_IN_A_ROW = 50
_TRUNCATION_SLACK_S = 0.5
# For other formats FFmpeg may only guess the length, from the bit rate.
_FORMATS_STATING_LENGTH = frozenset({"flac", "mov", "matroska", "aiff", "wv", "ape"})
# Bare streams of frames. FFmpeg makes up their times, wrongly once the rate changes.
_FORMATS_WITHOUT_CLOCK = frozenset({"aac", "mp3", "ac3", "eac3", "dts", "loas", "amr", "wav"})
_TAG = re.compile(rb"ID3[\x02-\x04]\x00|APETAGEX|^TAG")


class Recording:
    """Iterates over blocks of shape (channels, samples). `warnings` is whole once they end."""

    def __init__(self, file: BinaryIO, options: Options) -> None:
        self._wav_length = check_wav_length(file)
        self._container = open_container(file, options, self._wav_length.is_understated)
        try:
            self._track = choose_track(self._container, options.track)
        except BaseException:
            self.close()
            raise
        self._file, self._options = file, options
        self._format = self._container.format.name.split(",")[0]
        self.warnings: list[str] = []
        self._first_damage_s: float | None = None
        self._is_stuck = False
        self._link_start = self._last_packet_at = 0  # in bytes
        self._position_s = 0.0

    def close(self) -> None:
        self._container.close()

    @property
    def stated_duration_s(self) -> float | None:
        """What the header says, which may be wrong."""
        if self._track.duration and self._track.time_base:
            return float(self._track.duration * self._track.time_base)
        return self._container.duration / av.time_base if self._container.duration else None

    def running_length_s(self) -> Iterator[float]:
        """After each packet, with no decoding. It uses up the recording."""
        packets = (packet for packet in self._packets() if packet.duration and packet.time_base)
        return itertools.accumulate(float(p.time_base) * (p.duration or 0) for p in packets)

    def __iter__(self) -> Iterator[Floats]:
        held: list[Floats] = []
        held_samples = 0
        for piece in self._pieces():
            if held and (held_samples >= _BLOCK_SAMPLES or len(piece) != len(held[0])):
                yield self._joined(held)
                held, held_samples = [], 0
            held.append(piece)
            held_samples += piece.shape[1]
        if not held:
            cause = "holds no samples" if self._first_damage_s is None else "is too damaged"
            raise AudioError(f"the file's audio track {cause}", "file")
        yield self._joined(held)
        self._report_damage()

    def _joined(self, pieces: list[Floats]) -> Floats:
        block = np.concatenate(pieces, axis=1)
        if not np.isfinite(block).all():
            self._note_damage()
            block[~np.isfinite(block)] = 0
        return block

    def _pieces(self) -> Iterator[Floats]:
        yield from self._container_pieces()
        while self._format == "ogg" and self._is_stuck:
            # FFmpeg stops at a link of a chained file whose rate or channels differ.
            start = next_ogg_link(self._file, self._link_start + self._last_packet_at + 1)
            if start is None:
                break
            try:
                following = open_container(self._file, self._options, start=start)
            except AudioError:
                break
            self._container.close()
            self._container, self._link_start, self._last_packet_at = following, start, 0
            self._track = choose_track(following, None)
            yield from self._container_pieces()
        if self._is_stuck:
            self._note_damage()

    def _container_pieces(self) -> Iterator[Floats]:
        resampler = Resampler()
        clock_zero_s = (self._container.start_time or 0) / av.time_base - self._position_s
        may_jump = Flags.ts_discont in Flags(self._container.format.flags)
        frames = itertools.chain(self._frames(), [None])
        for current, following in itertools.pairwise(frames):
            assert current is not None
            frame, gap_s = current
            if self._format not in _FORMATS_WITHOUT_CLOCK and frame.time is not None:
                gap_s = frame.time - clock_zero_s - self._position_s
            if gap_s < -_TIMESTAMP_JITTER_S or (may_jump and gap_s > _LONG_GAP_S):
                clock_zero_s += gap_s
            elif gap_s > _LONG_GAP_S and self._is_mistimed(frame, following and following[0]):
                self._note_damage()
            elif gap_s > _TIMESTAMP_JITTER_S:
                if self._position_s:
                    self._note_damage()
                yield from resampler.flush()
                yield from _silence(frame.layout.nb_channels, gap_s)
                self._position_s += gap_s
            try:
                yield from resampler.push(frame)
            except av.FFmpegError:
                self._note_damage()
            else:
                self._position_s += frame.samples / frame.sample_rate
        yield from resampler.flush()

    def _is_mistimed(self, frame: av.AudioFrame, following: av.AudioFrame | None) -> bool:
        """Believing one bad timestamp could add hours of silence."""
        if frame.time is None or self._format in _FORMATS_WITHOUT_CLOCK:
            return False
        start, length = self._container.start_time or 0, self._container.duration
        if length and frame.time > (start + length) / av.time_base + _LONG_GAP_S:
            return True
        return following is None or (following.time or frame.time) < frame.time

    def _frames(self) -> Iterator[tuple[av.AudioFrame, float]]:
        """Each with the time lost just before it, going by the bytes that gave no audio."""
        # Uncompressed audio of unknown length ends in a short packet, which counts as corrupt.
        is_compressed = not self._track.codec_context.name.startswith("pcm_")
        read_bytes, lost_bytes, read_s = 0, 0, 0.0
        for packet in self._packets():
            if packet.is_corrupt and is_compressed:
                self._note_damage()
            try:
                frames = self._track.decode(packet)
            except av.FFmpegError:
                frames = []
                if not _TAG.search(bytes(packet)):  # files joined end to end keep their tags
                    self._note_damage()
                    lost_bytes += packet.size
            else:
                read_bytes += packet.size
            for frame in (frame for frame in frames if frame.samples and frame.sample_rate):
                yield frame, lost_bytes * read_s / max(1, read_bytes)
                lost_bytes, read_s = 0, read_s + frame.samples / frame.sample_rate

    def _packets(self) -> Iterator["av.Packet[av.AudioStream]"]:
        errors_in_a_row, self._is_stuck = 0, False
        while not self._is_stuck:
            try:
                for packet in self._container.demux(self._track):
                    if errors_in_a_row and packet.size:
                        self._note_damage()
                    errors_in_a_row = 0
                    self._last_packet_at = packet.pos or self._last_packet_at
                    yield packet
                return
            except IndexError:  # PyAV, at the end of a file in which a new stream appeared
                return
            except av.FFmpegError as error:
                errors_in_a_row += 1
                is_final = isinstance(error, av.error.PatchWelcomeError)
                self._is_stuck = is_final or errors_in_a_row >= _MAX_READ_ERRORS_IN_A_ROW

    def _note_damage(self) -> None:
        if self._first_damage_s is None:
            self._first_damage_s = self._position_s

    def _report_damage(self) -> None:
        if self._first_damage_s is not None:
            self.warnings.append(
                f"the audio is damaged or has gaps, first near {self._first_damage_s:.1f} s; "
                "what could be read was transcribed"
            )
        # Matroska states only the length of its longest stream.
        is_own_length = self._format != "matroska" or len(self._container.streams) == 1
        # An MP3 states it in the same header that gives it a start time.
        has_mp3_header = self._format == "mp3" and self._track.start_time
        is_stated = has_mp3_header or (self._format in _FORMATS_STATING_LENGTH and is_own_length)
        stated_s = self.stated_duration_s if is_stated else self._wav_length.missing_end_s
        if stated_s and self._position_s < stated_s - _TRUNCATION_SLACK_S:
            self.warnings.append(
                f"the audio ends at {self._position_s:.1f} s, but its header says "
                f"{stated_s:.1f} s: the file seems to be truncated"
            )


def _silence(channels: int, seconds: float) -> Iterator[Floats]:
    total = round(seconds * SAMPLE_RATE)
    for start in range(0, total, _BLOCK_SAMPLES):
        yield np.zeros((channels, min(_BLOCK_SAMPLES, total - start)), np.float32)
