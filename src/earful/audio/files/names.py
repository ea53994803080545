"""What a file's name tells about it."""

from pathlib import Path

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa", ".smi", ".sub", ".idx", ".sup")
# Files with these extensions are skipped in a folder. Every other file is tried, because a
# recording can have any extension, or none.
_NOT_RECORDINGS = """
    .txt .lrc .json .tsv .csv .md .pdf .doc .docx .xls .xlsx .odt .rtf .html .xml
    .jpg .jpeg .png .gif .webp .heic .bmp .svg .m3u .m3u8 .pls .cue .nfo .log .ini .db .zip .py .sh
    .rttm .mks .tbn .bif .url .sfv .torrent .part
"""


def may_be_recording(path: Path) -> bool:
    skipped = (*_NOT_RECORDINGS.split(), *SUBTITLE_SUFFIXES)
    return not path.name.startswith(".") and path.suffix.lower() not in skipped
