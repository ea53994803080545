"""`earful transcribe`: reads its flags, then runs a batch of files or the --stdin dialogue."""

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from earful.cli.flags import read_flags
from earful.cli.logs import configure_logs
from earful.cli.word_lists import WordLists, with_word_lists
from earful.errors import OptionError
from earful.host.files import interrupt_on_sigterm
from earful.request.fields import Declared, declare
from earful.request.options import Options
from earful.request.settings import DEFAULT_MODEL, EngineSettings, LogSettings
from earful.transcript import Format

FAILED = 4


@dataclass(frozen=True, kw_only=True)
class _Batch(Declared):
    """What to transcribe, and where to."""

    model: str = declare(
        DEFAULT_MODEL, "auto, or a short name, hub id, folder or file.", short="-m"
    )
    format: tuple[Format, ...] = declare(
        (), "Output format; text by default, or srt with --beside. May be repeated for files.",
        short="-f"
    )  # fmt: skip
    output_dir: str | None = declare(
        None, "Write a file for each input and format here, not to standard output.", short="-o"
    )
    skip_existing: bool = declare(False, "Skip inputs whose outputs all exist.")
    beside: bool = declare(
        False, "Write Film.en.srt next to Film.mkv, unless it has subtitles in that language."
    )
    overwrite: bool = declare(False, "With --beside, transcribe every input and replace its files.")
    stdin: bool = declare(False, "Keep the model loaded, and read one path a line.")
    audio: tuple[str, ...] = declare((), "An input, as voxtral.cpp names it.", rare=True)


HELP = "transcribe files, with no server"
OPERANDS = "FILE|FOLDER|- ..."
FLAGS = (_Batch, EngineSettings, Options, WordLists, LogSettings)


def run(arguments: argparse.Namespace) -> int:
    batch, engine = read_flags(_Batch, arguments), read_flags(EngineSettings, arguments)
    options = with_word_lists(read_flags(Options, arguments), arguments)
    configure_logs(read_flags(LogSettings, arguments, log_level="warn"))
    operands = [*arguments.operands, *batch.audio]
    formats = tuple(dict.fromkeys(batch.format)) or ("srt" if batch.beside else "text",)
    _check_combination(batch, operands, formats)
    interrupt_on_sigterm()
    from earful.speakers.references import with_references_read

    options = with_references_read(options)
    if batch.stdin:
        # Progress bars would fill a pipe that the parent process never reads, and block us.
        if not sys.stderr.isatty():
            os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
        from earful.cli.dialogue import hold_dialogue

        hold_dialogue(batch.model, engine, options, formats[0])
        return 0

    return FAILED if _transcribe_files(batch, operands, formats, engine, options) else 0


def _check_combination(batch: _Batch, operands: Sequence[str], formats: Sequence[str]) -> None:
    if batch.stdin and (operands or batch.output_dir or batch.beside):
        raise OptionError("--stdin takes neither files nor --output-dir nor --beside")
    if not batch.stdin and not operands:
        raise OptionError("name a file or folder to transcribe, or - for standard input")
    if batch.beside and (batch.output_dir or "-" in operands):
        raise OptionError("--beside takes neither --output-dir nor standard input")
    if batch.overwrite and not batch.beside:
        raise OptionError("--overwrite needs --beside; in --output-dir, files are always replaced")
    if not (batch.output_dir or batch.beside) and (len(formats) > 1 or batch.skip_existing):
        raise OptionError("several formats and --skip-existing need --output-dir")


def _transcribe_files(
    flags: _Batch,
    operands: Sequence[str],
    formats: Sequence[str],
    engine: EngineSettings,
    options: Options,
) -> int:
    """Returns how many failed."""
    import asyncio

    from earful.cli.batch import Batch, make_output_folders
    from earful.cli.inputs import plan_inputs
    from earful.cli.library import Library

    inputs = plan_inputs(operands, flags.output_dir, formats)
    if flags.skip_existing and flags.output_dir:
        inputs = [each for each in inputs if not all(p.exists() for p in each.outputs.values())]
    if not inputs:
        return 0
    make_output_folders(inputs)
    batch = Batch(inputs, flags.model, engine, options, formats)
    with batch.progress:
        if flags.beside:
            sources = [each.source for each in inputs]
            return asyncio.run(Library(batch, formats, flags.overwrite).run(sources))
        return asyncio.run(batch.run())
