"""`earful serve`."""

import argparse
import logging
import signal
import sys
from dataclasses import dataclass

from earful.cli.flags import read_flags
from earful.cli.word_lists import WordLists, with_word_lists
from earful.errors import OptionError
from earful.host.resources import use_one_heap
from earful.request.fields import Declared, declare
from earful.request.options import Options
from earful.request.settings import (
    DEFAULT_MODEL,
    ClusterSettings,
    EngineSettings,
    JobSettings,
    LogSettings,
    MemorySettings,
    ServerSettings,
)
from earful.request.whisper_cpp import PurposelessFlags, WhisperCppOptions

log = logging.getLogger(__name__)

# A worker needs the GIL back after every kernel. With Python's default of 5 ms, a busy event loop
# would make it wait far longer than most kernels take.
_GIL_TURN_S = 0.0003


@dataclass(frozen=True, kw_only=True)
class _Models(Declared):
    """What to serve."""

    model: tuple[str, ...] = declare(
        (), "auto, or a short name, hub id, folder or file. May be repeated. "
        f"Default: {DEFAULT_MODEL}.",
        short="-m",
    )  # fmt: skip
    on_demand: tuple[str, ...] = declare(
        (), "Offer this model too, and load it when a request needs it. May be repeated."
    )
    speakers: bool = declare(False, "Download the models that tell voices apart, at start-up.")


HELP = "run the HTTP server"
FLAGS = (
    _Models, MemorySettings, ServerSettings, EngineSettings, Options, JobSettings, ClusterSettings,
    LogSettings, WordLists, WhisperCppOptions, PurposelessFlags,
)  # fmt: skip


def run(arguments: argparse.Namespace) -> int:
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, frame: signals.append(received))
    read_flags(PurposelessFlags, arguments)
    served, memory = read_flags(_Models, arguments), read_flags(MemorySettings, arguments)
    models = served.model or (() if served.on_demand else (DEFAULT_MODEL,))
    if memory.max_loaded and len(set(models)) > memory.max_loaded:
        raise OptionError(
            f"--max-loaded is {memory.max_loaded}, but --model names {len(set(models))} models: "
            "offer the others with --on-demand"
        )
    server, engine = read_flags(ServerSettings, arguments), read_flags(EngineSettings, arguments)
    options = with_word_lists(read_flags(Options, arguments, but="speakers"), arguments)
    if options.align:
        raise OptionError("a script is for one recording: send it in the field align")
    whisper_cpp = read_flags(WhisperCppOptions, arguments)
    jobs, cluster = read_flags(JobSettings, arguments), read_flags(ClusterSettings, arguments)
    for warning in whisper_cpp.warnings(options):
        log.warning(warning)

    use_one_heap()
    sys.setswitchinterval(_GIL_TURN_S)
    from earful.server.http.service import Configuration
    from earful.server.run import serve
    from earful.speakers.references import with_references_read

    if not signals:
        configuration = Configuration(
            models, server, engine, with_references_read(options), whisper_cpp, jobs, cluster,
            served.speakers, served.on_demand, memory,
        )  # fmt: skip
        serve(configuration, signals, _announce)
    return 0


def _announce(url: str) -> None:
    # Programs that start whisper-server wait for these words.
    print(f"earful: whisper server listening at {url}", flush=True)
