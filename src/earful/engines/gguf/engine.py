"""Runs windows on transcribe-cpp. Its calls block, so a step is a whole window."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from earful.engines.base import Capabilities, Outcomes
from earful.engines.gguf.devices import choose_devices
from earful.engines.gguf.languages import Languages
from earful.engines.gguf.pieces import Splitter
from earful.engines.gguf.results import evidence, timed_segments, whole_window
from earful.host.resources import usable_cores
from earful.host.transcribe_cpp import library
from earful.models.voxtral.layout import REALTIME
from earful.request.settings import EngineSettings
from earful.window import SAMPLE_RATE, Window, WindowResult

# Voxtral Realtime cannot be cancelled inside its encoder, so it gets this much audio at a time.
_FED_SAMPLES = 2 * SAMPLE_RATE


class GgufModel:
    """A loaded model runs one computation at a time, so each worker loads its own copy.

    On the CPU the copies share the file's memory.
    """

    def __init__(self, path: Path, pieces: Sequence[bytes], settings: EngineSettings) -> None:
        devices = choose_devices(settings)
        self.workers = max(settings.workers or 1, len(devices))
        self.workers_share_cores = False
        self.splitter = Splitter(pieces)
        self._copies = [
            library.Model(path, device=devices[index % len(devices)])
            if devices
            else library.Model(path, backend="cpu")
            for index in range(self.workers)
        ]
        self._threads = max(1, (settings.threads or usable_cores()) // self.workers)
        self._is_exact = settings.precision == "float32"
        first = self._copies[0]
        self.languages = Languages(first)
        self.capabilities = _capabilities_of(first, self.languages)
        self.finest_timestamps: str = first.capabilities.max_timestamp_kind
        place = ", ".join(f"{d.kind} ({d.description})" for d in devices) or "the CPU"
        self.description = f"{first.arch} on {place}, through transcribe-cpp"

    def new_engine(self, worker_index: int, max_rows: int | None = None) -> "GgufEngine":
        copy = self._copies[worker_index]
        kv_type: Literal["f32", "auto"] = "f32" if self._is_exact else "auto"
        return GgufEngine(
            self, copy.arch, lambda: copy.session(n_threads=self._threads, kv_type=kv_type)
        )

    def close(self) -> None:
        for copy in self._copies:
            copy.close()


def _capabilities_of(model: library.Model, languages: Languages) -> Capabilities:
    can, is_whisper = model.capabilities, model.arch == "whisper"
    return Capabilities(
        languages=languages.codes,
        detects_language=languages.names_it,
        language_hint=languages.takes_one,
        needs_language=languages.needs_one,
        segment_timestamps=can.max_timestamp_kind != "none",
        word_timestamps=can.max_timestamp_kind in ("word", "token"),
        translation=can.supports_translate,
        prompt=is_whisper or model.supports("context_prompt"),
        temperature=is_whisper,
        verbatim=not is_whisper,
    )


class GgufEngine:
    capacity = 1

    def __init__(
        self, model: GgufModel, architecture: str, new_session: Callable[[], library.Session]
    ) -> None:
        self._model = model
        self._architecture = architecture
        self._new_session = new_session
        self._session = new_session()
        self._windows: dict[int, Window] = {}

    def rows_for(self, window: Window) -> int:
        return 1

    def admit(self, key: int, window: Window) -> None:
        self._windows[key] = window

    def drop(self, key: int) -> None:
        if self._windows.pop(key, None):
            self._session.cancel()

    def rest(self) -> None:
        """A session keeps its caches, which for Voxtral Realtime are 1.7 GB."""
        used, self._session = self._session, self._new_session()
        used.close()

    def step(self, keys: Sequence[int]) -> Outcomes:
        key = keys[0]
        if (window := self._windows.get(key)) is None:
            return {}
        try:
            return {key: self._recognise(window)}
        except Exception as error:
            return {key: error}
        finally:
            self._windows.pop(key, None)

    def _recognise(self, window: Window) -> WindowResult:
        languages, splitter = self._model.languages, self._model.splitter
        if self._architecture == REALTIME:
            # `run` would wait five times as long before each word, and cannot be cancelled early.
            with self._session.stream() as stream:
                for start in range(0, len(window.samples), _FED_SAMPLES):
                    stream.feed(window.samples[start : start + _FED_SAMPLES].tobytes())
                stream.finalize()
                segments = whole_window(stream.text().full, None, window, splitter)
            return evidence(segments, window, None)
        is_unfinished = has_looped = False
        try:
            result = self._session.run(window.samples.tobytes(), **self._arguments(window))
        except library.InputTooShort:
            return WindowResult()
        except library.OutputTruncated as error:
            assert error.partial_result is not None
            result, has_looped = error.partial_result, isinstance(error, library.OutputRepetition)
            is_unfinished = not has_looped
        heard = languages.heard(result.language)
        language = window.language or heard
        if window.language_only:
            return WindowResult(
                language=heard, language_probabilities={heard: 1.0} if heard else {}
            )
        segments = (
            timed_segments(result, language, window, splitter)
            if result.timestamp_kind != "none" and result.segments
            else whole_window(result.text, language, window, splitter)
        )
        found = evidence(segments, window, language, has_looped)
        return replace(found, ending="unfinished") if is_unfinished else found

    def _arguments(self, window: Window) -> dict[str, Any]:
        options, can = window.options, self._model.capabilities
        timestamps = "segment" if options.segment_timestamps and can.segment_timestamps else "none"
        if window.times_words:  # only tokens have probabilities, and they come with the words
            timestamps = self._model.finest_timestamps
        arguments: dict[str, Any] = {
            "language": self._model.languages.tag_for(window.language, options.region),
            "timestamps": timestamps,
        }
        if options.translate and not (can.needs_language and window.language == "en"):
            arguments |= {"task": "translate", "target_language": "en"}
        parts = (", ".join(options.keywords), options.prompt, window.context)
        prompt = " ".join(part.strip() for part in parts if part.strip()).replace("\0", "") or None
        if self._architecture == "whisper":
            arguments["family"] = library.WhisperRunOptions(
                initial_prompt=prompt and prompt.replace("<|", "< |"),  # it refuses control tokens
                temperature=options.temperature,
                temperature_inc=options.temperature_inc,
                compression_ratio_thold=options.compression_ratio_threshold,
                logprob_thold=options.logprob_threshold,
                no_speech_thold=options.no_speech_threshold,
                seed=zlib.crc32(window.samples.tobytes()) | 1,
            )
        elif can.prompt:
            arguments["prompt"] = prompt
        return arguments
