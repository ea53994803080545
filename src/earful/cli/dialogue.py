"""`earful transcribe --stdin`: voxtral.cpp's line protocol, for a parent process."""

import asyncio
import logging
import os
import sys

from earful.audio.files.opening import open_audio
from earful.errors import EarfulError, quoted
from earful.formats.openai import Reply
from earful.pipeline.settling import settle
from earful.pipeline.transcription import Transcription
from earful.pools.opening import open_model
from earful.request.options import Options
from earful.request.settings import EngineSettings

log = logging.getLogger(__name__)


def hold_dialogue(model: str, settings: EngineSettings, options: Options, format: str) -> None:
    """Logs only at the level `info`, which is hidden by default.

    A parent process may never read our standard error, and writing to a full pipe would block us.
    """
    lineup, reply = open_model(model, settings), Reply(format)
    request = settle(options, lineup.capabilities, reply.needs)
    _say(b"__VOXTRAL_READY__")
    for line in sys.stdin.buffer:
        path = line.removeprefix("\ufeff".encode()).rstrip(b" \t\r\n")
        if not path:
            continue
        try:
            with open_audio(os.fsdecode(path)) as file:
                transcription = Transcription(lineup, file, request, settings, may_download=True)
                transcript = asyncio.run(transcription.run())
            for warning in transcript.warnings:
                log.info("%s: %s", quoted(os.fsdecode(path), 200), warning)
            _say(reply.render(transcript, request.options).strip().encode() or b"[no-transcript]")
        except (EarfulError, OSError) as error:
            log.info("%s", error)
            _say(b"[error] transcription failed for: " + path)
        _say(b"__VOXTRAL_END__")


def _say(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()
