"""What Python callers may pass: keyword arguments that editors and mypy know, and arrays."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, BinaryIO, Concatenate, Generic, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from earful.errors import AudioError
from earful.request.options import MAX_RAW_CHANNELS, Options, RawEncoding
from earful.request.settings import DEFAULT_MODEL, EngineSettings
from earful.speakers.references import Reference
from earful.window import SAMPLE_RATE

_ENCODINGS: dict[str, RawEncoding] = {"uint8": "u8", "int16": "s16le", "int32": "s32le"}

Audio = str | os.PathLike[str] | bytes | BinaryIO | NDArray[np.floating[Any] | np.integer[Any]]
Progress = Callable[[float], object]
P = ParamSpec("P")
Input = TypeVar("Input")
Owner = TypeVar("Owner")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Opening(EngineSettings):
    """Never made: its constructor is the signature of `Transcriber`."""

    model: str | os.PathLike[str] = DEFAULT_MODEL


@dataclass(frozen=True)
class Call(Options, Generic[Input]):
    """Never made: its constructor is the signature of the methods that transcribe."""

    audio: Input
    options: Options | None = None
    _: KW_ONLY
    progress: Progress | None = None
    if TYPE_CHECKING:  # these are converted before they reach `Options`
        known_speaker_references: Sequence[Reference] = ()  # type: ignore[assignment]
        align: str | os.PathLike[str] = ""  # type: ignore[assignment]
        sample_rate: float | None = None  # type: ignore[assignment]


@dataclass(frozen=True)
class CallForOne(Call[Audio]):
    pass


@dataclass(frozen=True)
class CallForMany(Call[Iterable[Audio]]):
    pass


def takes(
    _signature: Callable[P, object],
) -> Callable[[Callable[Concatenate[Owner, ...], Result]], Callable[Concatenate[Owner, P], Result]]:
    """Shows a method to type checkers with the parameters of a constructor."""
    return lambda method: cast(Any, method)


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
