"""Lists what programs can rely on, as one line for each fact.

Run as a program, it lists only the facts that the user manual shows, which is what a release pins.
"""

import argparse
import asyncio
import inspect
import json
import os
import re
from pathlib import Path
from unittest import mock

import numpy as np

import earful
from earful.cli import models, quantize, serve, transcribe
from earful.cli.flags import Parser, add_flags, read_flags
from earful.request.fields import fields_of
from earful.request.settings import EngineSettings
from earful.request.whisper_cpp import WhisperCppOptions
from harness import realtime, spoken
from harness.audio import read_samples, wav
from harness.server import TRANSCRIPTIONS, Server, wait_until

COMMANDS = {"serve": serve, "transcribe": transcribe, "models": models, "quantize": quantize}
WORD_TIMES = {"response_format": "verbose_json", "timestamp_granularities[]": ["word", "segment"]}
PUBLIC_DUNDERS = ("__enter__", "__exit__")
OWN_HEADERS = ("x-request-id", "openai-processing-ms", "x-earful-warnings", "retry-after")
DEVELOPERS_PAGES = ("architecture", "development", "kernels", "performance")
# Clients are set up with these. Any other default may be retuned.
LASTING_DEFAULTS = ("host", "port")


def flags():
    for name, command in COMMANDS.items():
        parser = Parser()
        add_flags(parser, command.FLAGS, show_rare=True)
        for action in parser._actions:
            takes = "nothing" if action.nargs == 0 else "a value"
            yield from (f"flag {name} {flag} takes {takes}" for flag in action.option_strings)
        for field in (field for group in command.FLAGS for field in fields_of(group).values()):
            if field.name in LASTING_DEFAULTS:
                yield f"flag {name} {field.name} defaults to {field.default!r}"
            yield from (f"flag {name} {field.name} accepts {choice}" for choice in field.choices)


def variables():
    """The names that each command really looks up."""
    looked_up = []

    class Environment(dict):
        def get(self, name, default=None):
            looked_up.append(name)

    for name, command in COMMANDS.items():
        with mock.patch.object(os, "environ", Environment()):
            for group in command.FLAGS:
                read_flags(group, argparse.Namespace(**dict.fromkeys(fields_of(group))))
        yield from (f"variable {name} {variable}" for variable in looked_up if variable)
        looked_up.clear()


def exports():
    for name in earful.__all__:
        exported = getattr(earful, name)
        yield f"export {name}"
        if issubclass(exported, earful.EarfulError):
            yield f"export {name} is an EarfulError"
        members = {*dir(exported), *getattr(exported, "__dataclass_fields__", ())}
        for member in members - set(dir(Exception)):
            if member in PUBLIC_DUNDERS or not member.startswith("_"):
                yield f"export {name} has {member}"
    yield from (f"export Transcriber takes {name}" for name in fields_of(EngineSettings))
    yield from (f"export Transcriber.transcribe takes {name}" for name in fields_of(earful.Options))
    for name in inspect.signature(earful.Transcript.render).parameters.keys() - {"self"}:
        yield f"export Transcript.render takes {name}"


def routes(server):
    for path, operations in server.http.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            label = f"route {method.upper()} {path}"
            yield label
            fields = {each["name"]: each["schema"] for each in operation.get("parameters", ())}
            for content in operation.get("requestBody", {}).get("content", {}).values():
                fields |= content["schema"].get("properties", {})
            for name, schema in fields.items():
                yield f"{label} takes {name}"
                choices = schema.get("items", schema).get("enum", ())
                yield from (f"{label} takes {name}={choice}" for choice in choices)
    for method, path in (("HEAD", "/health"), ("GET", "/"), ("OPTIONS", TRANSCRIPTIONS)):
        yield f"route {method} {path} gives {server.http.request(method, path).status_code}"
    for group in (earful.Options, WhisperCppOptions):
        for field in fields_of(group).values():
            yield from (f"route field {alias} means {field.name}" for alias in field.aliases)


def replies(server):
    hello = spoken.PATHS["hello"]
    first, second = spoken.samples("garden"), spoken.samples("river")
    call = np.stack([np.pad(first, (0, len(second))), np.pad(second, (len(first), 0))], axis=1)
    stereo = {"encoding": "f32le", "sample_rate": 16_000, "channels": 2}
    inference = {"route": "/inference"}
    requests = {
        "json": (hello, {"include[]": "logprobs"}),
        "cut": (hello, {"max_tokens": 2}),
        "verbose_json": (hello, WORD_TIMES | {"multilingual": True}),
        "diarized_json": (call.tobytes(), stereo | {"response_format": "diarized_json"}),
        "translation": (hello, {"route": "/v1/audio/translations"} | WORD_TIMES),
        "stream": (hello, {"stream": True, "response_format": "verbose_json"}),
        "diarized stream": (
            call.tobytes(), stereo | {"stream": True, "response_format": "diarized_json"}
        ),
        "error": (hello, {"language": "klingon"}),
        "inference json": (hello, inference),
        "inference verbose_json": (hello, inference | {"response_format": "verbose_json"}),
        "inference error": (b"no audio", inference),
    } | {
        f"{name} {format}": (hello, route | {"response_format": format})
        for name, route in (("openai", {}), ("inference", inference))
        for format in ("text", "srt", "vtt")
    }  # fmt: skip
    for label, (audio, fields) in requests.items():
        yield from _reply(label, server.post(audio, **fields))
    for path in ("/health", "/v1/models", "/v1/models/whisper-1"):
        yield from _reply(path, server.http.get(path))
    for line in server.http.get("/metrics").text.splitlines():
        if line.startswith("# TYPE earful_"):
            yield f"reply /metrics has {line.removeprefix('# TYPE ')}"


def job_replies(server):
    created = server.post(wav(spoken.samples("garden")), route="/v1/jobs")
    job = f"/v1/jobs/{created.json()['id']}"
    wait_until(lambda: server.http.get(job).json()["status"] == "done")
    yield from _reply("job created", created)
    yield from _reply("job", server.http.get(job, params={"since": 0}))
    yield from _reply("job list", server.http.get("/v1/jobs"))
    yield from _reply("job result", server.http.get(f"{job}/result", params=WORD_TIMES))
    yield from _reply("job deleted", server.http.delete(job))


def realtime_events(server):
    samples = read_samples(spoken.PATHS["garden"], realtime.RATE)
    for _, event in asyncio.run(realtime.speak(server, np.pad(samples, realtime.RATE), False)):
        yield from _keys(f"event {event.type}", event.to_dict())


def _reply(label, reply):
    media_type = reply.headers["content-type"].partition(";")[0]
    yield f"reply {label} is {reply.status_code} {media_type}"
    yield from (f"reply {label} has header {name}" for name in OWN_HEADERS if name in reply.headers)
    if media_type == "application/json":
        yield from _keys(f"reply {label}", reply.json())
    for line in reply.text.splitlines():
        if line.startswith("data: {"):
            event = json.loads(line.removeprefix("data: "))
            yield from _keys(f"reply {label} {event['type']}", event)


def _keys(label, value, path=""):
    if isinstance(value, list):
        yield f"{label} has {path} as a list"
        for item in value:
            yield from _keys(label, item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith("language_probabilities"):
        for key, item in value.items():
            yield from _keys(label, item, f"{path}.{key}")
    else:
        yield f"{label} has {path}"
        kinds = {bool: "a boolean", int: "a number", float: "a number", str: "text"}
        if type(value) in kinds:
            yield f"{label} has {path} as {kinds[type(value)]}"


def surface(server):
    served = (routes, replies, job_replies, realtime_events)
    return {*flags(), *variables(), *exports(), *(line for part in served for line in part(server))}


def is_shown(fact, manual_words):
    """Routes and replies are, since the manual promises those of the servers that we replace."""
    subject = re.match(
        r"flag \w+ (?:--no-|--)?(\S+)|variable \w+ (?:EARFUL_)?(\S+)"
        r"|(?:route|export) .*? (?:takes|has) ([a-z]\w*)|route field (\w+)",
        fact,
    )
    return not subject or _folded(subject[subject.lastindex]) in manual_words


def _folded(name):
    return name.lower().replace("-", "_")


def words_of_manual():
    """The names in its code, each also without the prefix of a flag or a variable."""
    pages = [page for page in Path("docs").glob("*.md") if page.stem not in DEVELOPERS_PAGES]
    text = "\n".join(page.read_text() for page in [Path("README.md"), *pages])
    code = " ".join(re.findall(r"```.*?```|`.*?`", text, re.DOTALL))
    names = re.findall(r"[\w-]+", _folded(code))
    return {*names, *(re.sub(r"^(__no_|__|earful_)", "", name) for name in names)}


if __name__ == "__main__":
    with Server("--model", "tiny") as running:
        facts, words = surface(running), words_of_manual()
    print(*sorted(fact for fact in facts if is_shown(fact, words)), sep="\n")
