"""Parses the command line and runs a command.

Each command imports its heavy modules only when it runs, so that --help answers quickly.
"""

import argparse
import contextlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from earful.cli import add_voice, models, quantize, render, serve, transcribe
from earful.cli.flags import Parser, add_flags, check_variables, nearest_flag, read_flags
from earful.cli.logs import configure_logs
from earful.errors import EarfulError, ModelError, OptionError
from earful.host.files import discard_unfinished
from earful.request.settings import LogSettings
from earful.version import VERSION

_COMMANDS = {
    "serve": serve,
    "transcribe": transcribe,
    "render": render,
    "add-voice": add_voice,
    "models": models,
    "quantize": quantize,
}
# These exit codes are the same as voxtral.cpp's. Any other failure exits with 4.
_EXIT_CODES: dict[type, int] = {OptionError: 1, ModelError: 2}
_INTERRUPTED = 130


def main() -> NoReturn:
    # numpy's BLAS threads would spin on the cores that the model needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        code = _run(sys.argv[1:])
    except EarfulError as error:
        print(f"earful: {error}", file=sys.stderr)
        codes = (code for kind, code in _EXIT_CODES.items() if isinstance(error, kind))
        code = next(codes, transcribe.FAILED)
    except KeyboardInterrupt:
        code = _INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        code = 0
    discard_unfinished()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    # Other threads may still be downloading or running the model. A normal exit would wait for
    # them, or crash by tearing down the libraries that they are using.
    os._exit(code)


def _run(argv: Sequence[str]) -> int:
    parser = Parser(prog="earful", description="Fast self-hosted speech-to-text.")
    parser.add_argument("--version", action="version", version=f"earful {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        own = commands.add_parser(
            name,
            help=command.HELP,
            usage=f"%(prog)s [FLAG ...] {getattr(command, 'OPERANDS', '')}",
            epilog="Every flag is also a variable: --max-queue is EARFUL_MAX_QUEUE.",
        )
        if hasattr(command, "OPERANDS"):
            own.add_argument("operands", nargs="*", help=argparse.SUPPRESS)
        add_flags(own, command.FLAGS, show_rare="--help-all" in argv)
    arguments, rest = parser.parse_known_args(argv)
    command, takes_operands = _COMMANDS[arguments.command], hasattr(arguments, "operands")
    for word in rest:  # argparse gives up on operands that follow a flag
        if not takes_operands or (word.startswith("-") and word != "-"):
            hint = nearest_flag(word, command.FLAGS)
            commands.choices[arguments.command].error(f"unknown argument {word!r}{hint}")
        arguments.operands.append(word)
    level = getattr(command, "LOG_LEVEL", LogSettings.log_level)
    configure_logs(read_flags(LogSettings, arguments, log_level=level))
    check_variables(group for each in _COMMANDS.values() for group in each.FLAGS)
    code: int = command.run(arguments)
    return code
