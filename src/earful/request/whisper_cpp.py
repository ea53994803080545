"""whisper-server's flags and fields that have no counterpart among our own options."""

from dataclasses import dataclass
from typing import Any

from earful.errors import OptionError
from earful.request.fields import Declared, declare
from earful.request.options import Needs, Options


@dataclass(frozen=True, kw_only=True)
class WhisperCppOptions(Declared):
    """For clients of whisper-server; each is both a flag and a form field."""

    max_len: int = declare(
        0, "Split segments longer than this many characters.", low=0, short="-ml", rare=True
    )
    split_on_word: bool = declare(
        True, "Segments always split between words.", short="-sow", rare=True
    )
    no_timestamps: bool = declare(
        False, "Leave times out of /inference replies.", short="-nt", rare=True
    )
    token_timestamps: bool = declare(
        True, "Time the words in /inference's verbose_json.", rare=True
    )
    no_language_probabilities: bool = declare(
        False, "Leave detection results out of /inference's verbose_json.", short="-nlp", rare=True
    )
    offset_n: int = declare(
        0, "Add this to /inference's SRT numbers.", low=0, high=10**9, short="-on", rare=True
    )
    no_fallback: bool = declare(False, "The same as temperature_inc 0.", short="-nf", rare=True)
    no_context: bool = declare(False, "The same as max_context 0.", short="-nc", rare=True)
    carry_initial_prompt: bool = declare(
        True, "The prompt always holds for the whole recording.", rare=True
    )
    audio_ctx: int = declare(
        0, "No effect: folding saves the same work without the errors.", short="-ac", rare=True
    )
    word_thold: float = declare(
        0.01, "No effect: word times come from attention.", short="-wt", rare=True
    )
    tinydiarize: bool = declare(False, "Not supported.", short="-tdrz", rare=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tinydiarize:
            raise OptionError(
                "tinydiarize is not supported; diarize tells speakers apart with any model",
                "tinydiarize",
            )

    @property
    def times_words(self) -> bool:
        return self.token_timestamps and not self.no_timestamps

    @property
    def needs(self) -> Needs:
        return Needs.WORD_TIMES_IF_ABLE if self.max_len else Needs.NOTHING

    @property
    def implied_options(self) -> dict[str, Any]:
        implied: dict[str, Any] = {"temperature_inc": 0.0} if self.no_fallback else {}
        return implied | ({"max_context": 0} if self.no_context else {})

    def warnings(self, options: Options) -> tuple[str, ...]:
        """For values that would change whisper-server's result, but do not change ours."""
        found = {
            "audio_ctx has no effect: folding saves the same work": self.audio_ctx,
            "word_thold has no effect: word times come from attention": (
                self.word_thold != WhisperCppOptions.word_thold
            ),
            "split_on_word=false has no effect: words are never split": (
                self.max_len and not self.split_on_word
            ),
            "carry_initial_prompt=false has no effect: a prompt holds for the whole recording": (
                options.prompt and not self.carry_initial_prompt
            ),
        }
        return tuple(message for message, applies in found.items() if applies)


@dataclass(frozen=True, kw_only=True)
class PurposelessFlags(Declared):
    """Accepted so that existing command lines start. They have no purpose here."""

    convert: bool = declare(False, "Every format is always decoded.", rare=True)
    flash_attn: bool = declare(False, "The engine chooses its attention.", short="-fa", rare=True)
    no_fa: bool = declare(False, "Short for --no-flash-attn.", short="-nfa", rare=True)
    ov_e_device: str = declare("", "OpenVINO is not used.", short="-oved", rare=True)
    dtw: str = declare("", "Word times need no preset.", short="-dtw", rare=True)
    debug_mode: bool = declare(False, "See --log-level.", short="-debug", rare=True)
    print_colors: bool = declare(False, "Transcripts are never logged.", short="-pc", rare=True)
    print_realtime: bool = declare(False, "Transcripts are never logged.", short="-pr", rare=True)
    print_progress: bool = declare(False, "Each request logs one line.", short="-pp", rare=True)
    font_path: str = declare("", "Unused by whisper-server too.", short="-fp", rare=True)
    print_special: bool = declare(False, "Not supported.", short="-ps", rare=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.print_special:
            raise OptionError("--print-special is not supported: replies hold no control tokens")
