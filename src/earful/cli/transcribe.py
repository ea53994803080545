"""`earful transcribe`: reads its flags, then runs a batch of files or the --stdin dialogue."""

import argparse
import os
import sys
from dataclasses import dataclass

from earful.cli.flags import read_flags
from earful.cli.logs import configure_logs
from earful.errors import OptionError
from earful.fields import Declared, declare
from earful.host.files import interrupt_on_sigterm
from earful.options import Options
from earful.settings import DEFAULT_MODEL, EngineSettings, LogSettings
from earful.transcript import Format

FAILED = 4


@dataclass(frozen=True, kw_only=True)
class _Batch(Declared):
    """What to transcribe, and where to."""

    model: str = declare(DEFAULT_MODEL, "A short name, hub id, folder or file.", short="-m")
    format: tuple[Format, ...] = declare(
        (), "Output format; text by default. May be repeated with --output-dir.", short="-f"
    )  # fmt: skip
    output_dir: str | None = declare(
        None, "Write a file for each input and format here, not to standard output.", short="-o"
    )
    skip_existing: bool = declare(False, "Skip inputs whose outputs all exist.")
    stdin: bool = declare(False, "Keep the model loaded, and read one path a line.")
    audio: tuple[str, ...] = declare((), "An input, as voxtral.cpp names it.", rare=True)


HELP = "transcribe files, with no server"
OPERANDS = "FILE|FOLDER|- ..."
FLAGS = (_Batch, EngineSettings, Options, LogSettings)


def run(arguments: argparse.Namespace) -> int:
    batch, engine = read_flags(_Batch, arguments), read_flags(EngineSettings, arguments)
    options = read_flags(Options, arguments)
    configure_logs(read_flags(LogSettings, arguments, log_level="warn"))
    operands = [*arguments.operands, *batch.audio]
    formats = tuple(dict.fromkeys(batch.format)) or ("text",)
    if batch.stdin and (operands or batch.output_dir):
        raise OptionError("--stdin takes neither files nor --output-dir")
    if not batch.stdin and not operands:
        raise OptionError("name a file or folder to transcribe, or - for standard input")
    if not batch.output_dir and (len(formats) > 1 or batch.skip_existing):
        raise OptionError("several formats and --skip-existing need --output-dir")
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

    from earful.cli.batch import run_batch
    from earful.cli.inputs import plan_inputs

    inputs = plan_inputs(operands, batch.output_dir, formats)
    if batch.skip_existing:
        inputs = [
            each for each in inputs if not all(path.exists() for path in each.outputs.values())
        ]
    failures = run_batch(inputs, batch.model, engine, options, formats) if inputs else 0
    return FAILED if failures else 0
