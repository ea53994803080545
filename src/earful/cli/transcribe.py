"""`earful transcribe`: reads its flags, then runs a batch of files or the --stdin dialogue."""

import argparse
import operator
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from earful.cli.flags import read_flags
from earful.cli.inputs import FORMATS_BY_EXTENSION, FormatName, format_of_file, is_url, plan_inputs
from earful.cli.word_lists import WordLists, with_word_lists
from earful.errors import OptionError
from earful.host.files import interrupt_on_sigterm
from earful.host.text_files import read_script
from earful.request.fields import Declared, declare
from earful.request.options import Options
from earful.request.settings import DEFAULT_MODEL, EngineSettings, LogSettings

FAILED = 4


@dataclass(frozen=True, kw_only=True)
class _Batch(Declared):
    """What to transcribe, and where to."""

    model: str = declare(
        DEFAULT_MODEL, "auto, or a short name, hub id, folder or file.", short="-m"
    )
    format: tuple[FormatName, ...] = declare(
        (), "Output format; text by default, or srt with --beside. Files may have several.",
        short="-f"
    )  # fmt: skip
    output_dir: str | None = declare(
        None, "Write a file for each input and format in this folder. For one input, a name such "
        "as talk.srt is the file, and sets the format.", short="-o",
    )  # fmt: skip
    skip_existing: bool = declare(False, "Pass over outputs that exist, with no error.")
    beside: bool = declare(
        False, "Write Film.en.srt next to Film.mkv, unless it has subtitles in that language."
    )
    overwrite: bool = declare(False, "Replace outputs that exist.")
    stdin: bool = declare(False, "Keep the model loaded, and read one path a line.")
    audio: tuple[str, ...] = declare((), "An input, as voxtral.cpp names it.", rare=True)


LOG_LEVEL = "warn"
HELP = "transcribe files, with no server"
OPERANDS = "FILE|FOLDER|URL|- ..."
FLAGS = (_Batch, EngineSettings, Options, WordLists, LogSettings)


def run(arguments: argparse.Namespace) -> int:
    batch, engine = read_flags(_Batch, arguments), read_flags(EngineSettings, arguments)
    options = with_word_lists(read_flags(Options, arguments), arguments)
    if engine.voices and not options.wants_speakers:
        options = replace(options, speakers="voices")
    operands = [*arguments.operands, *batch.audio]
    asked = [FORMATS_BY_EXTENSION.get(format, format) for format in batch.format]
    implied = format_of_file(batch.output_dir) or ("srt" if batch.beside else "text")
    formats = tuple(dict.fromkeys(asked or [implied]))
    _check_combination(batch, operands, formats)
    if options.align:
        if len(operands) != 1 or os.path.isdir(operands[0]):
            raise OptionError("--align takes one recording")
        options = replace(options, align=read_script(options.align))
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
    if batch.beside and (batch.output_dir or "-" in operands or any(map(is_url, operands))):
        raise OptionError("--beside takes neither --output-dir nor standard input nor a URL")
    if "docx" in formats and not (batch.output_dir or batch.beside):
        raise OptionError("a Word document needs a file: give -o NAME.docx, or -o FOLDER")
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
    from earful.cli.library import Library
    from earful.cli.outputs import without_existing

    inputs, refused = plan_inputs(operands, flags.output_dir, formats), 0
    if flags.output_dir and not flags.overwrite:
        lacking = [without_existing(each, flags.skip_existing) for each in inputs]
        refused = 0 if flags.skip_existing else sum(map(operator.ne, inputs, lacking))
        inputs = [each for each in lacking if each.outputs]
    if not inputs:
        return refused
    make_output_folders(inputs)
    batch = Batch(inputs, flags.model, engine, options, formats, flags.overwrite)
    with batch.progress:
        if flags.beside:
            return asyncio.run(Library(batch, formats).run([each.source for each in inputs]))
        return refused + asyncio.run(batch.run())
