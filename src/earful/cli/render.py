"""`earful render`: any format from a saved transcript, with no model."""

import argparse
import json
import sys
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from earful.cli.flags import read_flags
from earful.cli.inputs import FORMATS_BY_EXTENSION, SUFFIXES, FormatName, format_of_file
from earful.cli.word_lists import WordLists, with_word_lists
from earful.errors import EarfulError, OptionError, quoted
from earful.formats.openai import Reply, options_as_it_is
from earful.formats.saved import from_any_json
from earful.host.text_files import read_text
from earful.request.fields import Declared, declare, declared_as
from earful.request.options import Options, checked_names
from earful.request.settings import MIB, LogSettings
from earful.transcript import Transcript

_MAX_BYTES = 256 * MIB


@dataclass(frozen=True, kw_only=True)
class _Output(Declared):
    """What to write."""

    format: FormatName | None = declare(None, "Output format; text by default.", short="-f")
    output: str | None = declare(None, "The file to write. It sets the format.", short="-o")
    overwrite: bool = declare(False, "Replace the output if it exists.")
    rename: tuple[str, ...] = declare((), "Name a speaker, as in A=Zoë. May be repeated.")


@dataclass(frozen=True, kw_only=True)
class _Text(Declared):
    """How to write it."""

    replacements: Sequence[str] = declared_as(Options, "replacements")
    title: str = declared_as(Options, "title")
    date: str = declared_as(Options, "date")
    max_line_length: int = declared_as(Options, "max_line_length")
    max_line_count: int = declared_as(Options, "max_line_count")


LOG_LEVEL = "warn"
HELP = "write a saved transcript in another format"
OPERANDS = "TRANSCRIPT.json"
FLAGS = (_Output, _Text, WordLists, LogSettings)


def run(arguments: argparse.Namespace) -> int:
    from earful.cli.outputs import report, save

    flags = read_flags(_Output, arguments)
    options = with_word_lists(Options(**asdict(read_flags(_Text, arguments))), arguments)
    if len(arguments.operands) != 1:
        raise OptionError("name one saved transcript, in JSON")
    source, format = arguments.operands[0], flags.format or format_of_file(flags.output) or "text"
    format = FORMATS_BY_EXTENSION.get(format, format)
    if format == "docx" and not flags.output:
        raise OptionError("a Word document needs a file: give -o NAME.docx")
    if flags.output and Path(flags.output).exists() and not flags.overwrite:
        raise OptionError(f"{quoted(flags.output, 200)} exists: give --overwrite")
    transcript = read_transcript(source)
    transcript = _corrected(_renamed(transcript, speakers_names(flags.rename, transcript)), options)
    name = Path(source).name
    stem = min((name.removesuffix(suffix) for suffix in SUFFIXES.values()), key=len)
    reply = Reply(format, recording=stem)
    with warnings.catch_warnings(record=True) as caught:
        content = reply.file(transcript, options_as_it_is(transcript, reply, options))
    for warning in caught:
        report(source, f"warning: {warning.message}")
    if not flags.output:
        sys.stdout.buffer.write(content + b"\n" * format.endswith("json"))
        return 0
    try:
        save(content, Path(flags.output), flags.overwrite)
    except OSError as error:
        raise EarfulError(f"cannot write {quoted(flags.output, 200)}: {error.strerror}") from None
    return 0


def read_transcript(path: str) -> Transcript:
    text = read_text(path, _MAX_BYTES)
    try:
        return from_any_json(json.loads(text))
    except (ValueError, RecursionError, OptionError) as error:
        cause = error if isinstance(error, OptionError) else f"it is not one JSON value: {error}"
        raise OptionError(f"{quoted(path, 200)}: {cause}") from None


def speakers_names(pairs: Sequence[str], transcript: Transcript) -> dict[str, str]:
    """The name for each label, from pairs such as A=Zoë."""
    labels = dict.fromkeys(each.speaker for each in transcript.segments if each.speaker)
    names = {}
    for label, sign, name in (pair.partition("=") for pair in pairs):
        if not sign or label.strip() not in labels:
            raise OptionError(
                f"{quoted(label + sign + name)} must be a speaker and a name, as in A=Zoë; "
                f"the transcript's speakers are: {', '.join(map(quoted, labels)) or 'none'}"
            )
        (names[label.strip()],) = checked_names([name])
    return names


def _renamed(transcript: Transcript, names: dict[str, str]) -> Transcript:
    return replace(
        transcript,
        segments=tuple(
            replace(s, speaker=names.get(s.speaker or "", s.speaker)) for s in transcript.segments
        ),
        turns=tuple(replace(t, speaker=names.get(t.speaker, t.speaker)) for t in transcript.turns),
    )


def _corrected(transcript: Transcript, options: Options) -> Transcript:
    from earful.text.replacements import Replacer
    from earful.text.terms import terms_of
    from earful.text.writing import Writer

    terms, replacer = terms_of(options.keywords, ""), Replacer(options.replacements)
    writer = Writer(transcript.language, terms=terms, replacer=replacer)
    return replace(transcript, segments=tuple(writer.written(transcript.segments)))
