"""Decodes one track into frames, and goes on past whatever cannot be decoded."""

import re
from collections.abc import Callable, Iterator

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard

from earful.audio.files.container import DECODER_LIMITS, check_format
from earful.errors import AudioError

# A frame, and the seconds of audio that were lost just before it.
Decoded = tuple[av.AudioFrame, float]

_MAX_READ_ERRORS_IN_A_ROW = 50
_TAG = re.compile(rb"ID3[\x02-\x04]\x00|APETAGEX|^TAG")
# AMR frames from this type up stand for a pause. FFmpeg refuses them, as if they were damaged.
_FIRST_AMR_PAUSE_TYPE = {"amrnb": 8, "amrwb": 9}
_AMR_FRAMES_PER_S = 50


class TrackReader:
    def __init__(
        self, container: InputContainer, track: AudioStream, note_damage: Callable[[], None]
    ) -> None:
        codec = track.codec_context
        if codec is None:
            raise AudioError("the audio track's codec is not supported", "file")
        if codec.sample_rate:  # some formats tell it only in their frames
            check_format(codec.sample_rate, codec.layout.nb_channels)
        codec.thread_count, codec.options = 1, dict(DECODER_LIMITS)
        for stream in container.streams:
            if stream.index != track.index:
                stream.discard = Discard.all  # a film's pictures need not even be read
        self._container, self._track, self._note_damage = container, track, note_damage
        self._is_only_stream = len(container.streams) == 1
        self.last_packet_byte: int | None = None  # None if other streams may go on after it

    def frames(self) -> Iterator[Decoded]:
        """Lost time is estimated from the bytes that gave no audio."""
        codec = self._track.codec_context
        # Without framing, the last packet is just shorter, and FFmpeg then marks it as corrupt.
        is_framed = not codec.name.startswith("pcm_") and self._container.format.name != "wav"
        first_pause_type = _FIRST_AMR_PAUSE_TYPE.get(codec.name)
        read_bytes, lost_bytes, read_s = 0, 0, 0.0
        for packet in self.packets():
            if packet.is_corrupt and is_framed:
                self._note_damage()
            try:
                if first_pause_type and packet.size and _amr_type(packet) >= first_pause_type:
                    frames = [_amr_pause(packet, codec.sample_rate)]
                else:
                    frames = codec.decode(packet)
            except av.FFmpegError:
                if not _TAG.search(bytes(packet)):  # files joined end to end keep their tags
                    self._note_damage()
                    lost_bytes += packet.size
                continue
            read_bytes += packet.size
            if frames and self._is_only_stream:
                self.last_packet_byte = packet.pos or self.last_packet_byte
            for frame in frames:
                if frame.samples and frame.sample_rate:
                    yield frame, lost_bytes * read_s / max(1, read_bytes) if lost_bytes else 0.0
                    lost_bytes, read_s = 0, read_s + frame.samples / frame.sample_rate

    def packets(self) -> Iterator["av.Packet[AudioStream]"]:
        errors_in_a_row = 0
        while errors_in_a_row < _MAX_READ_ERRORS_IN_A_ROW:
            try:
                for packet in self._container.demux(self._track):
                    if errors_in_a_row and packet.size:
                        self._note_damage()
                    errors_in_a_row = 0
                    yield packet
                return
            except IndexError:  # PyAV raises this at the end, if a new stream appeared on the way
                return
            except av.error.PatchWelcomeError:  # FFmpeg cannot get past this
                break
            except av.FFmpegError:
                errors_in_a_row += 1
        self._note_damage()


def _amr_type(packet: "av.Packet[AudioStream]") -> int:
    return bytes(packet)[0] >> 3 & 15


def _amr_pause(packet: "av.Packet[AudioStream]", sample_rate: int) -> av.AudioFrame:
    silence = np.zeros((1, sample_rate // _AMR_FRAMES_PER_S), np.float32)
    frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
    frame.sample_rate, frame.pts, frame.time_base = sample_rate, packet.pts, packet.time_base
    return frame
