"""The `session` object of OpenAI's realtime protocol, in its current and beta forms."""

from dataclasses import dataclass, field, replace
from typing import Any

from earful.errors import OptionError, quoted
from earful.formats.openai import Json
from earful.live.endings import TurnRules
from earful.request.fields import Declared, declare, fields_of
from earful.request.options import Options
from earful.request.settings import ServerSettings
from earful.server.api.openai.fields import SERVER_VAD_OPTIONS, server_vad_changes
from earful.server.body.form import Form, unknown_field_warnings

_FORMATS = {  # encoding: current name, beta name, sample rate
    "s16le": ("audio/pcm", "pcm16", 24_000),
    "mulaw": ("audio/pcmu", "g711_ulaw", 8000),
    "alaw": ("audio/pcma", "g711_alaw", 8000),
}
_BETA_KEYS = {
    "input_audio_format": "format",
    "input_audio_transcription": "transcription",
    "turn_detection": "turn_detection",
}
_TRANSCRIPTION_KEYS = (
    "model", "language", "languages", "prompt", "initial_prompt", "keywords", "hotwords",
    "replacements", "translate", "task", "delay", "verbatim", "interim_results", "diarize",
    "max_speakers", "known_speaker_names", "known_speaker_references",
)  # fmt: skip
_LOGPROBS = "item.input_audio_transcription.logprobs"
# OpenAI's models of these names detect no turns. LiveKit then commits, while Pipecat may wait for
# the server, and both send the same session. So turns are detected until the first commit.
_COMMITTING_MODELS = ("gpt-live-transcribe", "gpt-realtime-whisper")
_SILENCE_MS = 500
_SEMANTIC_VAD = {  # by eagerness: the shortest pause in ms, and the rules
    "low": (1000, TurnRules(0.9, longest_pause_s=8)),
    "medium": (300, TurnRules(0.7, longest_pause_s=4)),
    "high": (200, TurnRules(0.5, longest_pause_s=2)),
}


@dataclass(frozen=True, kw_only=True)
class _Wishes(Declared):
    interim_results: bool = declare(True, "Send words while they are spoken.")


@dataclass(frozen=True)
class Configuration:
    options: Options
    model: str | None = None
    rules: TurnRules | None = field(default_factory=TurnRules)
    eagerness: str | None = None  # with semantic_vad
    has_chosen_detection: bool = False
    wants_interim: bool = True
    logprobs: bool = False
    warnings: tuple[str, ...] = ()  # about the latest update; every turn's final text carries them

    @property
    def yields_to_commits(self) -> bool:
        return not self.has_chosen_detection and (self.model or "").startswith(_COMMITTING_MODELS)

    @staticmethod
    def initial(defaults: Options) -> "Configuration":
        options = replace(
            defaults, encoding="s16le", sample_rate=_FORMATS["s16le"][2], channels=1,
            vad_speech_pad_ms=300, vad_min_silence_duration_ms=_SILENCE_MS,
        )  # fmt: skip
        return Configuration(options)

    def updated(self, session: object, settings: ServerSettings) -> "Configuration":
        """Omitted settings stay as they are. Both the current and the beta keys are understood."""
        session = as_object(session, "session")
        given = {new: session[old] for old, new in _BETA_KEYS.items() if old in session}
        given |= as_object(as_object(session.get("audio"), "audio").get("input"), "audio.input")
        transcription = as_object(given.get("transcription"), "transcription")
        form = Form(settings)
        for key in _TRANSCRIPTION_KEYS:
            form.add_json(key, transcription.get(key))
        warnings = unknown_field_warnings(transcription, {key: key for key in _TRANSCRIPTION_KEYS})
        changed = replace(
            self, options=form.options_over(self.options), model=form.text("model") or self.model,
            wants_interim=form.over(_Wishes(interim_results=self.wants_interim)).interim_results,
            warnings=warnings,
        )  # fmt: skip
        if "include" in session:
            changed = replace(changed, logprobs=_LOGPROBS in str(session["include"]))
        if given.get("format") is not None:
            changed = changed._with_format(given["format"])
        if "turn_detection" in given:
            changed = changed._with_turn_detection(given["turn_detection"])
        return changed

    def _with_format(self, format: object) -> "Configuration":
        given = format if isinstance(format, dict) else {"type": format}
        for encoding, (*names, rate) in _FORMATS.items():
            if given.get("type", "audio/pcm") in names:
                rate = fields_of(Options)["sample_rate"].parse(given.get("rate") or rate, "rate")
                changes: dict[str, Any] = {"encoding": encoding, "sample_rate": rate}
                return replace(self, options=replace(self.options, **changes))
        raise OptionError(
            f"format must be audio/pcm, audio/pcmu or audio/pcma, not {quoted(format)}", "format"
        )

    def _with_turn_detection(self, detection: object) -> "Configuration":
        chosen = replace(self, rules=None, eagerness=None, has_chosen_detection=True)
        if detection is None:
            return chosen
        given, rules = as_object(detection, "turn_detection"), TurnRules()
        if given.get("type") == "semantic_vad":
            asked = str(given.get("eagerness"))
            chosen = replace(chosen, eagerness=asked if asked in _SEMANTIC_VAD else "auto")
            pause_ms, rules = _SEMANTIC_VAD.get(asked, _SEMANTIC_VAD["medium"])
            given = {"silence_duration_ms": pause_ms}
        elif given.get("type", "server_vad") != "server_vad":
            raise OptionError("turn_detection must be null, server_vad or semantic_vad", "type")
        elif self.eagerness:
            given = {"silence_duration_ms": _SILENCE_MS} | given
        changes = server_vad_changes(given, "turn_detection")
        return replace(chosen, rules=rules, options=replace(self.options, **changes))

    def described(self, session_id: str, is_beta: bool) -> Json:
        options = self.options
        name, beta_name, _ = _FORMATS[options.encoding or "s16le"]
        detection = {key: getattr(options, option) for key, option in SERVER_VAD_OPTIONS.items()}
        detection["type"] = "server_vad"
        if self.eagerness:
            detection = {"type": "semantic_vad", "eagerness": self.eagerness}
        transcription = {
            "model": self.model,
            "language": options.language,
            "languages": list(options.languages),
            "prompt": options.prompt,
            "keywords": list(options.keywords),
        }
        rate = {"rate": options.sample_rate} if options.encoding == "s16le" else {}
        audio = {
            "format": beta_name if is_beta else {"type": name, **rate},
            "transcription": transcription,
            "turn_detection": detection if self.rules else None,
        }
        session = {
            "id": session_id,
            "object": "realtime.transcription_session",
            "include": [_LOGPROBS] if self.logprobs else None,
        }
        if is_beta:
            return session | {old: audio[new] for old, new in _BETA_KEYS.items()}
        return session | {"type": "transcription", "audio": {"input": audio}}


def as_object(value: object, name: str) -> Json:
    if not isinstance(value, dict | None):
        raise OptionError(f"{name} must be an object", name)
    return value or {}
