"""`earful quantize`: writes a model to one file, with smaller weights."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from earful.cli.flags import read_flags
from earful.errors import EarfulError, OptionError, quoted
from earful.host.files import interrupt_on_sigterm, staged
from earful.request.fields import Declared, declare
from earful.request.settings import LogSettings


@dataclass(frozen=True, kw_only=True)
class _Target(Declared):
    """What to write."""

    type: Literal["F16", "Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q5_0", "Q4_0"] = declare(
        "Q8_0", "Type of the weights."
    )
    overwrite: bool = declare(False, "Replace TARGET if it exists.")


HELP = "write Voxtral as GGUF, or Whisper as a ggml .bin"
OPERANDS = "SOURCE TARGET"
FLAGS = (_Target, LogSettings)


def run(arguments: argparse.Namespace) -> int:
    if len(arguments.operands) != 2:
        raise OptionError(f"usage: earful quantize {OPERANDS} --type TYPE")
    source, target = arguments.operands[0], Path(arguments.operands[1])
    flags = read_flags(_Target, arguments)
    if target.is_dir() or not target.parent.is_dir():
        raise OptionError(f"TARGET {quoted(target, 200)} must be a file in a folder that exists")
    interrupt_on_sigterm()

    from earful.engines.families import find_model, read_model
    from earful.models.quantize import write_model
    from earful.models.store.locate import blaming_model

    with blaming_model(source):
        model = read_model(find_model(source))
    if target.exists() and any(target.samefile(path) for path in model.files):
        raise OptionError("TARGET is the source itself, which would be lost")
    if target.exists() and not flags.overwrite:
        raise OptionError(f"TARGET {quoted(target, 200)} exists: --overwrite replaces it")
    try:
        with staged(target) as draft, blaming_model(source, but=OSError):
            write_model(model, flags.type, draft)
    except OSError as error:
        raise EarfulError(f"cannot write {quoted(target, 200)}: {error.strerror}") from None
    print(f"wrote {target}: {flags.type}, {target.stat().st_size / 1e6:.0f} MB")
    return 0
