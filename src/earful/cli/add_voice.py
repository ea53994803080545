"""`earful add-voice`: makes a transcript's speakers known in later recordings."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

from earful.cli.flags import read_flags
from earful.cli.render import read_transcript, speakers_names
from earful.errors import EarfulError, OptionError, quoted
from earful.request.fields import Declared, declare, declared_as
from earful.request.options import Options
from earful.request.settings import EngineSettings, LogSettings

_NOT_IN_FILE_NAMES = re.compile(r'^\.|[/\\:*?"<>|]')


@dataclass(frozen=True, kw_only=True)
class _Voices(Declared):
    """Where the voices go."""

    voices: str | None = declared_as(EngineSettings, "voices")
    overwrite: bool = declare(False, "Replace a voice that exists.")
    track: str | int | None = declared_as(Options, "track")


LOG_LEVEL = "warn"
HELP = "save a transcript's speaker as a known voice"
OPERANDS = "RECORDING TRANSCRIPT.json SPEAKER=NAME ..."
FLAGS = (_Voices, LogSettings)


def run(arguments: argparse.Namespace) -> int:
    flags = read_flags(_Voices, arguments)
    if len(arguments.operands) < 3 or not flags.voices:
        raise OptionError("give a recording, its transcript, a pair such as A=Zoë, and --voices")
    from earful.audio.files.opening import open_audio
    from earful.cli.outputs import save
    from earful.speakers.samples import clear_spans, sample_as_wav

    recording, saved, *pairs = arguments.operands
    transcript, spans = read_transcript(saved), {}
    for speaker, name in speakers_names(pairs, transcript).items():
        if _NOT_IN_FILE_NAMES.search(name):
            raise OptionError(f"{quoted(name)} cannot be a file's name")
        path = Path(flags.voices, f"{name}.wav").expanduser()
        if path.exists() and not flags.overwrite:
            raise OptionError(f"{quoted(path, 200)} exists: give --overwrite")
        spans[path] = clear_spans(transcript, speaker)
    for path, own in spans.items():
        with open_audio(recording) as file:
            content = sample_as_wav(file, Options(track=flags.track), own, transcript)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            save(content, path, flags.overwrite)
        except OSError as error:
            raise EarfulError(f"cannot write {quoted(path, 200)}: {error.strerror}") from None
        print(f"wrote {quoted(path, 4096)[1:-1]}")
    return 0
