"""What one request asks for. A server's flags set the defaults, and its fields override them."""

from dataclasses import dataclass
from enum import Flag, auto
from typing import Literal

from earful.errors import OptionError
from earful.fields import Declared, declare
from earful.languages import language_code

RawEncoding = Literal["s16le", "s16be", "s24le", "s32le", "f32le", "u8", "mulaw", "alaw"]
_DAY_MS = 86_400_000


class Needs(Flag):
    """The work that a reply shows, whether or not the request's options ask for it."""

    NOTHING = 0
    SEGMENT_TIMES = auto()
    WORD_TIMES_IF_ABLE = auto()  # without them, a segment's time is shared out by characters
    SPEAKERS = auto()


@dataclass(frozen=True, kw_only=True)
class Options(Declared):
    """How to transcribe one recording."""

    language: str | None = declare(
        None, "Spoken language, as a code or an English name. Detected unless given.", short="-l"
    )
    languages: tuple[str, ...] = declare((), "Detect only among these languages.")
    multilingual: bool = declare(False, "Detect the language again for each window.")
    detect_language: bool = declare(
        False, "Only detect the language; the text is empty.", short="-dl", rare=True
    )
    translate: bool = declare(False, "Translate into English.", short="-tr")
    prompt: str = declare("", "Text that sets spelling and style for the whole recording.")
    keywords: tuple[str, ...] = declare((), "Names and terms to favour.", aliases=("context_bias",))
    segment_timestamps: bool = declare(
        False, "Time each sentence. Formats that show times turn this on.", rare=True
    )
    word_timestamps: bool = declare(False, "Time each word.", rare=True)

    temperature: float = declare(0.0, "Sampling temperature to start from.", low=0, high=2)
    temperature_inc: float = declare(
        0.2, "Rise in temperature for each retry of a poor window; 0 for no retries.",
        low=0, high=1, rare=True,
    )  # fmt: skip
    beam_size: int = declare(
        1, "Beams searched at temperature 0; 1 or less is greedy.", low=-1, high=8, short="-bs"
    )
    best_of: int = declare(
        1, "Samples drawn at each temperature above 0.", low=-1, high=8, short="-bo", rare=True
    )
    max_context: int = declare(
        0, "Tokens of earlier text that each window sees; -1 for as many as fit. "
        "Unless 0, a recording's windows run one after another.",
        low=-1, short="-mc", rare=True,
    )  # fmt: skip
    max_tokens: int = declare(
        0, "Cut the text after this many tokens; 0 for no limit.", low=0, aliases=("n_tokens",)
    )
    compression_ratio_threshold: float = declare(
        2.4, "Retry text that zlib shrinks by more than this factor.", low=0, rare=True
    )
    entropy_threshold: float = declare(
        0.0, "Retry text whose last 32 tokens have less entropy than this.",
        aliases=("entropy_thold",), short="-et", rare=True,
    )  # fmt: skip
    logprob_threshold: float = declare(
        -1.0, "Retry text whose mean log-probability is below this.",
        aliases=("logprob_thold",), short="-lpt", rare=True,
    )  # fmt: skip
    no_speech_threshold: float = declare(
        0.6, "Drop doubtful text when the probability of no speech is above this.",
        low=0, high=1, aliases=("no_speech_thold",), short="-nth", rare=True,
    )  # fmt: skip
    suppress_non_speech: bool = declare(
        True, "Keep out annotations such as [MUSIC].",
        aliases=("suppress_nst",), short="-sns", rare=True,
    )  # fmt: skip

    vad: bool = declare(True, "Skip audio that holds no speech.", aliases=("vad_filter",))
    vad_threshold: float = declare(
        0.5, "Probability above which audio is speech.", low=0, high=1, short="-vt", rare=True
    )
    vad_min_speech_duration_ms: int = declare(
        90, "Skip lone sounds shorter than this.", low=0, high=_DAY_MS, short="-vspd", rare=True
    )
    vad_min_silence_duration_ms: int = declare(
        2000, "A pause this long ends a window and is skipped.",
        low=0, high=_DAY_MS, short="-vsd", rare=True,
    )  # fmt: skip
    vad_max_speech_duration_s: float = declare(
        30.0, "Longest window. Values above 30 mean 30.", low=1, short="-vmsd", rare=True
    )
    vad_speech_pad_ms: int = declare(
        400, "Audio kept on each side of speech.", low=0, high=10_000, short="-vp", rare=True
    )
    vad_samples_overlap: float = declare(
        0.0, "Seconds by which a window cut inside speech runs on into the next.",
        low=0, high=5, short="-vo", rare=True,
    )  # fmt: skip

    track: int | None = declare(
        None, "Audio track, counted from 0. The file's default track unless given.", low=0
    )
    split_channels: bool = declare(
        False, "Transcribe each channel on its own, as speakers A, B and so on."
    )
    diarize: bool = declare(
        False, "Label each segment with the louder channel of a stereo recording.",
        short="-di", rare=True,
    )  # fmt: skip
    offset_ms: int = declare(
        0, "Start this far into the recording.",
        low=0, high=365 * _DAY_MS, aliases=("offset_t",), short="-ot", rare=True,
    )  # fmt: skip
    duration_ms: int = declare(
        0, "Transcribe only this much; 0 for all.", low=0, high=365 * _DAY_MS, short="-d", rare=True
    )
    encoding: RawEncoding | None = declare(
        None, "Sample format of headerless audio. Needs sample_rate.", rare=True
    )
    sample_rate: int | None = declare(
        None, "Sample rate of headerless audio, in Hz.", low=1000, high=768_000, rare=True
    )
    channels: int = declare(1, "Channels of headerless audio.", low=1, high=8, rare=True)

    max_line_length: int = declare(42, "Characters in a subtitle line.", low=1, high=10_000)
    max_line_count: int = declare(2, "Lines in a subtitle.", low=1, high=100)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle("language", language_code(self.language or ""))
        spellings = (part for item in self.languages for part in item.split(","))
        codes = (language_code(spelling, "languages") for spelling in spellings)
        self._settle("languages", tuple(dict.fromkeys(code for code in codes if code)))
        self._settle("keywords", tuple(word.strip() for word in self.keywords if word.strip()))
        if self.language and self.languages:
            raise OptionError("give language or languages, not both", "languages")
        if self.encoding and not self.sample_rate:
            raise OptionError("encoding needs sample_rate as well", "sample_rate")
        if 0 < self.temperature_inc < 0.05:
            raise OptionError("temperature_inc must be 0 or at least 0.05", "temperature_inc")

    @property
    def wants_speakers(self) -> bool:
        return self.split_channels or self.diarize

    @property
    def wants_times(self) -> bool:
        return self.segment_timestamps or self.word_timestamps or self.wants_speakers
