"""Opens one part of a file with FFmpeg, by its bytes alone and within limits."""

import os
from typing import BinaryIO

import av
from av.container import InputContainer

from earful.audio.files.parts import Part
from earful.errors import AudioError
from earful.request.options import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE

MAX_CHANNELS = 64
# A few bytes can declare a huge frame of audio, or a huge picture that FFmpeg decodes to probe it.
DECODER_LIMITS = {"max_samples": str(1 << 23), "max_pixels": str(1920 * 1088)}
# These demuxers open the files and URLs that their input names.
_REFERRING_FORMATS = frozenset({
    "concat", "dash", "hls", "image2", "imf", "lavfi", "mlv", "rtp", "rtsp", "sap", "sbg", "sdp",
    "vobsub", "webm_dash_manifest",
})  # fmt: skip
SELF_CONTAINED_ONLY = {
    "format_whitelist": ",".join(
        name for name in av.formats_available if "," not in name and name not in _REFERRING_FORMATS
    ),
    "protocol_whitelist": "none",
}
_PLAYLIST_STARTS = (b"#EXTM3U", b"ffconcat")
_READ_BYTES = 1 << 16
# Fewer, larger packets cost less time in Python. FFmpeg searches the first ones for compressed
# audio disguised as PCM. That is slow, so it gets no more bytes for it than it would by default.
_LARGE_WAV_PACKETS = {"max_size": str(_READ_BYTES), "max_probe_packets": "1"}


class _View:
    """A part's bytes, as a file with no name, so that no extension sways FFmpeg's guess.

    It keeps its own position, so several containers can read one file by turns.
    """

    def __init__(self, file: BinaryIO, part: Part) -> None:
        self._file = file
        self._start, self._size = part.start, part.end - part.start
        self._position = 0

    def read(self, size: int) -> bytes:
        size = min(size, self._size - self._position)
        if size <= 0:  # a damaged index can point anywhere
            return b""
        try:
            self._file.seek(self._start + self._position)
            data = self._file.read(size)
        except ValueError:  # the request was cancelled, and its file is closed
            return b""
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        offset += {os.SEEK_CUR: self._position, os.SEEK_END: self._size}.get(whence, 0)
        if not 0 <= offset < 1 << 62:
            return -1
        self._position = offset
        return offset


def open_container(file: BinaryIO, part: Part) -> InputContainer:
    settings = dict(SELF_CONTAINED_ONLY)
    if part.wav:
        check_format(part.wav.sample_rate, part.wav.channels)
    if part.raw:
        settings |= {"sample_rate": str(part.raw.sample_rate), "ch_layout": f"{part.raw.channels}c"}
    elif part.wav:
        settings["ignore_length"] = "1"  # the part already ends where the audio does
        settings |= _LARGE_WAV_PACKETS if part.wav.is_uncompressed else {}
    view = _View(file, part)
    try:
        container = av.open(
            view, "r", part.raw.encoding if part.raw else None, DECODER_LIMITS,
            container_options=settings, metadata_errors="replace", buffer_size=_READ_BYTES,
        )  # fmt: skip
    except av.FFmpegError:
        view.seek(0)
        raise AudioError(_why_unreadable(view.read(12)), "file") from None
    assert isinstance(container, InputContainer)
    return container


def check_format(sample_rate: int, channels: int) -> None:
    """The resampler's memory grows with both, whatever the size of the file."""
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise AudioError(
            f"the audio declares a sample rate of {sample_rate} Hz, "
            f"but only {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz can be read",
            "file",
        )
    if channels > MAX_CHANNELS:
        raise AudioError(
            f"the audio declares {channels} channels, but at most {MAX_CHANNELS} can be read",
            "file",
        )


def _why_unreadable(head: bytes) -> str:
    if head.startswith(_PLAYLIST_STARTS):
        return "the file is a playlist: send the recording that it points to"
    if head[4:8] == b"ftyp":
        return "the MP4 file has no readable index; its recording or copy probably did not finish"
    return (
        "the file is not audio or video in any known format, or its header is damaged "
        "(headerless audio needs encoding and sample_rate)"
    )
