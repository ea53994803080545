"""Opens a recording by its bytes alone, and picks its audio track."""

import os
from typing import BinaryIO

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Disposition

from earful.errors import AudioError, OptionError
from earful.options import Options

# These demuxers open the files and URLs that their input names.
_REFERRING_FORMATS = frozenset({
    "concat", "dash", "hls", "image2", "imf", "lavfi", "mlv", "rtp", "rtsp", "sap", "sbg", "sdp",
    "vobsub", "webm_dash_manifest",
})  # fmt: skip
_SELF_CONTAINED_ONLY = {
    "format_whitelist": ",".join(
        name for name in av.formats_available if "," not in name and name not in _REFERRING_FORMATS
    ),
    "protocol_whitelist": "none",
}
_OGG_FIRST_PAGE = b"OggS\x00\x02"
_PLAYLIST_STARTS = (b"#EXTM3U", b"ffconcat")


class _Nameless:
    """FFmpeg would otherwise let the file's extension sway its guess."""

    def __init__(self, file: BinaryIO, start: int) -> None:
        self._file = file
        self._start = start

    def read(self, size: int) -> bytes:
        try:
            return self._file.read(size)
        except ValueError:  # closed meanwhile, because the request was cancelled
            return b""

    def tell(self) -> int:
        return self.seek(0, os.SEEK_CUR)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            offset += self._start if whence == os.SEEK_SET else 0
            return self._file.seek(offset, whence) - self._start
        except (OSError, ValueError, OverflowError):  # a damaged index can point anywhere
            return -1


def open_container(
    file: BinaryIO, options: Options, read_past_stated_end: bool = False, start: int = 0
) -> InputContainer:
    """`file` must be seekable, since many containers keep their index at the end."""
    if file.seek(0, os.SEEK_END) == 0:
        raise AudioError("the file is empty", "file")
    settings = dict(_SELF_CONTAINED_ONLY)
    if options.encoding:
        settings |= {"sample_rate": str(options.sample_rate), "ch_layout": f"{options.channels}c"}
    elif read_past_stated_end:
        settings["ignore_length"] = "1"
    file.seek(start)
    try:
        container = av.open(
            _Nameless(file, start), "r", options.encoding, container_options=settings,
            metadata_errors="replace",
        )  # fmt: skip
    except av.FFmpegError:
        raise AudioError(_why_unreadable(file), "file") from None
    assert isinstance(container, InputContainer)
    return container


def choose_track(container: InputContainer, track: str | int | None) -> AudioStream:
    if isinstance(track, str):
        raise OptionError("tracks can only be chosen by number", "track")
    tracks = container.streams.audio
    if not tracks:
        raise AudioError("the file has no audio track", "file")
    if track is not None and track >= len(tracks):
        raise OptionError(
            f"track {track} does not exist: the file has {len(tracks)}, counted from 0", "track"
        )
    default = next((t for t in tracks if t.disposition & Disposition.default), tracks[0])
    chosen = default if track is None else tracks[track]
    if chosen.codec_context is None:
        raise AudioError("the audio track's codec is not supported", "file")
    return chosen


def next_ogg_link(file: BinaryIO, position: int) -> int | None:
    """Where the next stream of a chained Ogg file begins."""
    file.seek(position)
    while len(block := file.read(1 << 16)) >= len(_OGG_FIRST_PAGE):
        if (found := block.find(_OGG_FIRST_PAGE)) >= 0:
            return position + found
        position = file.seek(position + len(block) - len(_OGG_FIRST_PAGE) + 1)
    return None


def _why_unreadable(file: BinaryIO) -> str:
    file.seek(0)
    head = file.read(12)
    if head.startswith(_PLAYLIST_STARTS):
        return "the file is a playlist: send the recording that it points to"
    if head[4:8] == b"ftyp":
        return "the MP4 file has no readable index; its recording or copy probably did not finish"
    return (
        "the file is not audio or video in any known format, or its header is damaged "
        "(headerless audio needs encoding and sample_rate)"
    )
