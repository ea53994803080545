"""What Python callers may pass: keyword arguments that editors and mypy know, and arrays.

A type checker cannot derive these dictionaries from the declared fields, so a test compares them.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from earful.errors import AudioError
from earful.request.options import MAX_RAW_CHANNELS, Options, RawEncoding
from earful.text.languages import Script
from earful.window import SAMPLE_RATE

_ENCODINGS: dict[str, RawEncoding] = {"uint8": "u8", "int16": "s16le", "int32": "s32le"}


class EngineArguments(TypedDict, total=False):
    """The fields of `EngineSettings`."""

    threads: int | None
    workers: int
    precision: Literal["int8", "float32"]
    kernels: Literal["auto", "amx", "avx512", "avx512bw", "avx2", "neon", "portable"]
    fold: bool
    gpu: Literal["auto", "cuda", "metal", "vulkan", "none"]
    no_gpu: bool
    device: int | None
    engine: Literal["auto", "gguf", "torch"]
    auto_fallback: str
    cache_dir: str | None
    vad_model: str | None
    speaker_model: str | None
    max_duration: float


class OptionArguments(TypedDict, total=False):
    """The fields of `Options`."""

    language: str | None
    languages: Sequence[str]
    script: Script | None
    region: str | None
    multilingual: bool
    detect_language: bool
    translate: bool
    prompt: str
    keywords: Sequence[str]
    replacements: Sequence[str] | Mapping[str, str]
    verbatim: bool
    segment_timestamps: bool
    word_timestamps: bool
    temperature: float
    temperature_inc: float
    beam_size: int
    best_of: int
    max_context: int
    max_tokens: int
    compression_ratio_threshold: float
    entropy_threshold: float
    logprob_threshold: float
    no_speech_threshold: float
    suppress_non_speech: bool
    vad: bool
    vad_threshold: float
    vad_min_speech_duration_ms: int
    vad_min_silence_duration_ms: int
    vad_max_speech_duration_s: float
    vad_speech_pad_ms: int
    vad_samples_overlap: float
    track: str | int | None
    split_channels: bool
    diarize: bool
    speakers: Literal["auto", "channels", "voices"] | None
    min_speakers: int | None
    max_speakers: int | None
    known_speaker_names: Sequence[str]
    known_speaker_references: Sequence[str | bytes | os.PathLike[str]]
    offset_ms: int
    duration_ms: int
    encoding: RawEncoding | None
    sample_rate: float | None
    channels: int
    max_line_length: int
    max_line_count: int


def with_plain_numbers(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """numpy has number types of its own, and sounddevice gives its sample rates as floats."""
    plain = {name: v.item() if isinstance(v, np.generic) else v for name, v in arguments.items()}
    if isinstance(rate := plain.get("sample_rate"), float) and rate.is_integer():
        plain["sample_rate"] = int(rate)
    return plain


def as_raw_audio(samples: NDArray[Any], options: Options) -> tuple[bytes, Options]:
    """The array's bytes, and the options that declare them."""
    frames = samples[:, None] if samples.ndim == 1 else samples
    if frames.ndim == 2 and len(frames) <= MAX_RAW_CHANNELS < frames.shape[1]:
        frames = frames.T  # librosa and torchaudio put the channels first
    if frames.ndim != 2 or not frames.size or frames.shape[1] > MAX_RAW_CHANNELS:
        raise AudioError(
            "samples must have the shape (n,) or (n, channels), with at least one sample and at "
            f"most {MAX_RAW_CHANNELS} channels, not {samples.shape}"
        )
    if frames.dtype == np.int8:
        frames = frames.astype(np.int16) << 8
    if frames.dtype.kind == "f":
        frames = frames.astype(np.float32, copy=False)
    elif frames.dtype.name not in _ENCODINGS:
        raise AudioError(
            f"samples must be floats, or int8, uint8, int16 or int32, not {samples.dtype}, "
            "whose full scale is unknown"
        )
    raw = replace(
        options, encoding=_ENCODINGS.get(frames.dtype.name, "f32le"), channels=frames.shape[1],
        sample_rate=options.sample_rate or SAMPLE_RATE,
    )  # fmt: skip
    return frames.astype(frames.dtype.newbyteorder("<"), copy=False).tobytes(), raw
