"""The request fields of OpenAI's audio API that are not simply `Options`."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from earful.errors import OptionError
from earful.formats.openai import Reply
from earful.pipeline.settling import Settled
from earful.request.fields import Declared, declare, fields_of
from earful.request.options import Needs, Options
from earful.server.api.intake import Intake
from earful.server.body.form import Form
from earful.transcript import Format

SERVER_VAD_OPTIONS = {
    "threshold": "vad_threshold",
    "prefix_padding_ms": "vad_speech_pad_ms",
    "silence_duration_ms": "vad_min_silence_duration_ms",
}


@dataclass(frozen=True, kw_only=True)
class ReplyFields(Declared):
    response_format: Format | None = declare(None, "Shape of the reply; json by default.")
    timestamp_granularities: tuple[Literal["segment", "word"], ...] = declare(
        (), "What verbose_json times; segments by default."
    )
    include: tuple[Literal["logprobs"], ...] = declare((), "Extras for a json reply.")


@dataclass(frozen=True, kw_only=True)
class OpenAiFields(ReplyFields):
    model: str | None = declare(
        None, "One of /v1/models. With one model loaded, any name means it."
    )
    stream: bool = declare(False, "Send the text as server-sent events while it is made.")
    chunking_strategy: str = declare(
        "", "'auto', or server_vad with threshold, prefix_padding_ms and silence_duration_ms."
    )


def read_request(
    intake: Intake, needs: Needs = Needs.NOTHING, **implied: Any
) -> tuple[Settled, Reply, bool]:
    """What to run, the reply's shape, and whether to stream it."""
    form = intake.form
    if form.text("file_id"):
        raise OptionError("file_id is not supported: the server stores no files", "file_id")
    fields = form.over(OpenAiFields())
    reply = read_reply(fields, form.recording, fields.stream)
    if reply.logprobs and not intake.lineup.capabilities.logprobs:
        raise OptionError("this model gives no logprobs", "include")
    if "word" in fields.timestamp_granularities:
        implied["word_timestamps"] = True
    implied |= _chunking(form, fields.chunking_strategy.strip())
    return intake.settle(needs | reply.needs, **implied), reply, fields.stream


def read_reply(fields: ReplyFields, recording: str = "audio", stream: bool = False) -> Reply:
    timed = fields.timestamp_granularities
    format = fields.response_format or ("verbose_json" if timed and not stream else "json")
    if "word" in timed and format not in ("verbose_json", "srt", "vtt"):
        raise OptionError("word times need response_format verbose_json", "timestamp_granularities")
    if fields.include and format != "json":
        raise OptionError("logprobs need response_format json", "include")
    if stream and format in ("srt", "vtt", "tsv", "markdown", "docx", "rttm"):
        raise OptionError(f"response_format {format} cannot be streamed", "stream")
    return Reply(format, not timed or "segment" in timed, bool(fields.include), recording)


def _chunking(form: Form, strategy: str) -> dict[str, Any]:
    """The options that chunking_strategy stands for."""
    name = "chunking_strategy"
    if strategy.startswith("{"):  # curl users write the object as JSON
        try:
            form.add_json(name, json.loads(strategy))
        except (ValueError, RecursionError):
            raise OptionError(f"{name} is not valid JSON", name) from None
        strategy = ""
    kind = form.text(f"{name}[type]") or strategy.strip('"')
    if kind not in ("", "auto", "server_vad"):
        raise OptionError(f"{name} must be 'auto' or of type 'server_vad'", name)
    given = {key: form.text(f"{name}[{key}]") for key in SERVER_VAD_OPTIONS}
    changes = server_vad_changes(given, name)
    return changes | {"vad": True} if kind or changes else {}


def server_vad_changes(given: dict[str, Any], name: str) -> dict[str, Any]:
    """The options that a server_vad object sets. `name` is its field, for error messages."""
    return {
        option: fields_of(Options)[option].parse(given[key], f"{name}[{key}]")
        for key, option in SERVER_VAD_OPTIONS.items()
        if given.get(key) is not None
    }
