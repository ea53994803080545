"""The sample recordings of known speakers. Below the doors, each is a data URL, never a path."""

import base64
import contextlib
import io
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from earful.audio.decode import Recording
from earful.audio.mixing import mix_down
from earful.errors import AudioError, OptionError, quoted
from earful.host.steps import Steps
from earful.request.options import MAX_REFERENCE_CHARACTERS, Options
from earful.speakers.clusters import narrow_band_share
from earful.speakers.loading import VoiceModels
from earful.speakers.networks import unit
from earful.speakers.stretches import StretchFinder
from earful.speakers.turns import KnownVoice

Reference = str | bytes | os.PathLike[str]

FIELD = "known_speaker_references"
_LONGEST_S = 30
_LEAST_SPEECH_S = 0.5


def data_url(content: bytes) -> str:
    return "data:;base64," + base64.b64encode(content).decode()


def as_data_urls(references: Reference | Iterable[Reference]) -> tuple[str, ...]:
    """Reads files. Only the process's own user may name those, and never a request."""
    if isinstance(references, str | bytes | os.PathLike):
        return (_as_data_url(references),)
    return tuple(map(_as_data_url, references))


def with_references_read(options: Options) -> Options:
    return replace(options, known_speaker_references=as_data_urls(options.known_speaker_references))


def _as_data_url(reference: Reference) -> str:
    if isinstance(reference, bytes):
        return data_url(reference)
    if isinstance(reference, str) and reference.startswith("data:"):
        return reference
    try:
        with Path(reference).open("rb") as file:
            return data_url(file.read(MAX_REFERENCE_CHARACTERS))  # Options refuses one this large
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise OptionError(f"cannot open {quoted(reference, 200)}: {cause}", FIELD) from None


def embed_reference(name: str, url: str, models: VoiceModels) -> Steps[KnownVoice]:
    """It yields where the caller may pause."""
    blamed = f"the reference for {quoted(name)}"
    header, _, encoded = url.strip().partition(";base64,")
    if not (header.startswith("data:") and encoded):
        raise OptionError(f"{blamed} must be a data URL, as in data:audio/wav;base64,...", FIELD)
    try:
        file = io.BytesIO(base64.urlsafe_b64decode(encoded + "=="))  # surplus padding is ignored
    except ValueError:
        raise OptionError(f"{blamed} is not valid base64", FIELD) from None
    return (yield from embed_sample(name, file, models, may_cut=False))


def embed_sample(
    name: str, file: BinaryIO, models: VoiceModels, may_cut: bool
) -> Steps[KnownVoice]:
    """With `may_cut`, a long sample is not refused, and only its start is heard."""
    blamed = f"the reference for {quoted(name)}"
    blocks = [np.zeros(0, np.float32)]
    try:
        with contextlib.closing(Recording(file, Options())) as recording:
            for block in recording:
                if recording.position_s > _LONGEST_S + 1:
                    if may_cut:
                        break
                    raise OptionError(f"{blamed} is longer than {_LONGEST_S} s", FIELD)
                blocks += [mix_down(block)] if block.size else []
                yield None
    except AudioError as error:
        raise OptionError(f"{blamed} cannot be read: {error}", FIELD) from None
    finder = StretchFinder(models.segmenter, models.embedder)
    yield from finder.push(np.concatenate(blocks))
    stretches = yield from finder.finish()
    if sum(each.end - each.start for each in stretches) < _LEAST_SPEECH_S:
        raise OptionError(f"{blamed} holds no speech; it should have 2 to 10 s of it", FIELD)
    weighted = [each.embedding * each.weight_s for each in stretches]
    is_narrow_band = narrow_band_share(stretches) > 0.5
    return KnownVoice(name, unit(np.sum(weighted, axis=0)), is_narrow_band)
