"""What one request asks for. A server's flags set the defaults, and its fields override them."""

import itertools
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any, Literal

from earful.errors import OptionError, quoted
from earful.request.fields import Declared, declare, fields_of
from earful.text.languages import (
    Script,
    known_code,
    language_code,
    listed_languages,
    region_of,
    script_of,
)
from earful.text.replacements import MAX_PAIRS, checked_pairs

RawEncoding = Literal["s16le", "s16be", "s24le", "s32le", "f32le", "u8", "mulaw", "alaw"]
ALL_TRACKS = "all"
MAX_SAMPLE_RATE = 768_000
MIN_SAMPLE_RATE = 1000
MAX_RAW_CHANNELS = 8
MAX_KEYWORDS = 1000
MAX_KEYWORD_CHARACTERS = 50_000  # of all keywords together
MAX_SPEAKER_CHANNELS = 26
MAX_KNOWN_SPEAKERS = 16
MAX_REFERENCE_CHARACTERS = 16 << 20  # of all the references' data URLs together
MAX_TEXT_BYTES = 4 << 20  # of a list or a script
WITHOUT_REFERENCES: dict[str, Any] = {"known_speaker_names": (), "known_speaker_references": ()}
# These are large, so no window carries them, and a job erases them with its audio.
WITHOUT_ATTACHMENTS: dict[str, Any] = WITHOUT_REFERENCES | {"align": ""}
WITHOUT_SPEAKERS: dict[str, Any] = WITHOUT_REFERENCES | {
    "split_channels": False, "diarize": False, "speakers": None, "min_speakers": None,
    "max_speakers": None,
}  # fmt: skip
_MAX_NAME_CHARACTERS = 100
_MAX_TITLE_CHARACTERS = 255
_DAY_MS = 86_400_000
# Commas, semicolons, tabs and line breaks end a keyword, but not the comma in 10,000.
_KEYWORD = re.compile(r"(?:\b\d{1,3}(?:,\d{3})++\b|[^,;，、\t\r\n])++")


class Needs(Flag):
    """What a reply's format needs from the pipeline, even if the request did not ask for it."""

    NOTHING = 0
    SEGMENT_TIMES = auto()
    WORD_TIMES_IF_ABLE = auto()  # if the model cannot time words, the format estimates them
    SPEAKERS = auto()


@dataclass(frozen=True, kw_only=True)
class Options(Declared):
    """How to transcribe one recording."""

    language: str | None = declare(
        None, "Spoken language, as a code or an English name. Detected unless given.", short="-l"
    )
    languages: Sequence[str] = declare((), "Detect only among these languages.")
    script: Script | None = declare(
        None, "Characters for Chinese text. A language such as zh-TW sets this.", rare=True
    )
    region: str | None = declare(
        None, "For models that tell regions apart. A language such as pt-BR sets this.", rare=True
    )
    multilingual: bool = declare(False, "Detect the language again for each window.")
    detect_language: bool = declare(
        False, "Only detect the language; the text is empty.", short="-dl", rare=True
    )
    translate: bool = declare(False, "Translate into English.", short="-tr")
    prompt: str = declare(
        "", "Text that sets spelling and style for the whole recording.",
        aliases=("initial_prompt",),
    )  # fmt: skip
    keywords: Sequence[str] = declare(
        (), f"Names and terms to favour, set apart by commas; at most {MAX_KEYWORDS}.",
        aliases=("context_bias", "hotwords"),
    )  # fmt: skip
    replacements: Collection[str] = declare(
        (), f"Pairs of heard=written, for words that always come out wrong; at most {MAX_PAIRS}."
    )
    align: str = declare("", "A script, whose words get their times. In a flag, its file.")
    verbatim: bool = declare(
        False, "Keep the spoken form: fillers such as 'um', and numbers in words."
    )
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
    streaming_delay_ms: int | None = declare(
        None, "How long a streaming model listens on before it writes a word. By default, 480.",
        low=0, aliases=("target_streaming_delay_ms",), rare=True,
    )  # fmt: skip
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

    track: str | int | None = declare(
        None, "Audio track: its number from 0, its language, or 'all'. "
        "The file's default track unless given.", low=0,
    )  # fmt: skip
    split_channels: bool = declare(
        False, "Transcribe each channel on its own, as speakers A, B and so on."
    )
    diarize: bool = declare(
        False, "Say who speaks: by voice, or by the louder channel of a call.", short="-di"
    )
    speakers: Literal["auto", "channels", "voices"] | None = declare(
        None, "Say who speaks, by this method. auto takes channels if each has its own speaker."
    )
    min_speakers: int | None = declare(None, "Find at least this many voices.", low=1, high=100)
    max_speakers: int | None = declare(None, "Find at most this many voices.", low=1, high=100)
    known_speaker_names: Sequence[str] = declare((), "The name of a known voice.", rare=True)
    known_speaker_references: tuple[str, ...] = declare(
        (), "For each name, 2 to 10 s of that voice: a data URL, or in a flag also a path.",
        rare=True,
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
        None, "Sample rate of headerless audio, in Hz.",
        low=MIN_SAMPLE_RATE, high=MAX_SAMPLE_RATE, rare=True,
    )  # fmt: skip
    channels: int = declare(
        1, "Channels of headerless audio.", low=1, high=MAX_RAW_CHANNELS, rare=True
    )

    max_line_length: int = declare(
        42, "Columns in a subtitle line; a Chinese character takes two.", low=1, high=10_000
    )
    max_line_count: int = declare(2, "Lines in a subtitle.", low=1, high=100)
    title: str = declare("", "Title of a Word or Markdown document. The file's name unless given.")
    date: str = declare("", "Date of a Word document, written as typed. Today unless given.")

    def __post_init__(self) -> None:
        if isinstance(pairs := self.replacements, Mapping):
            self._settle("replacements", [f"{heard}= {new}" for heard, new in pairs.items()])
        super().__post_init__()
        self._settle("replacements", checked_pairs(self.replacements))
        self._settle("region", region_of(self.language or "") or self.region)
        spellings = listed_languages(self.languages)
        scripts = map(script_of, (self.language or "", *spellings))
        self._settle("script", next(filter(None, scripts), self.script))
        self._settle("language", language_code(self.language or ""))
        codes = (language_code(spelling, "languages") for spelling in spellings)
        self._settle("languages", tuple(dict.fromkeys(code for code in codes if code)))
        self._settle("keywords", _checked_keywords(self.keywords))
        if isinstance(self.track, str):
            self._settle("track", _track_named(self.track))
        if self.language and self.languages:
            raise OptionError("give language or languages, not both", "languages")
        if self.encoding and not self.sample_rate:
            raise OptionError("encoding needs sample_rate as well", "sample_rate")
        if 0 < self.temperature_inc < 0.05:
            raise OptionError("temperature_inc must be 0 or at least 0.05", "temperature_inc")
        if self.align.strip().lower() in ("", "true", "false"):  # a switch to WhisperX's clients
            self._settle("align", "")
        if len(self.align) > MAX_TEXT_BYTES:
            raise OptionError(f"align takes at most {MAX_TEXT_BYTES} characters", "align")
        if self.align and self.translate:
            raise OptionError("give align or translate, not both", "align")
        if max(len(self.title), len(self.date)) > _MAX_TITLE_CHARACTERS:
            raise OptionError(f"title and date take at most {_MAX_TITLE_CHARACTERS} characters")
        self._settle("known_speaker_names", checked_names(self.known_speaker_names))
        _check_speaker_options(self)

    @property
    def wants_speakers(self) -> bool:
        asks = (
            self.split_channels,
            self.diarize,
            self.speakers,
            self.min_speakers,
            self.max_speakers,
        )
        return any(asks) or self.needs_voices

    @property
    def needs_voices(self) -> bool:
        return self.speakers == "voices" or bool(self.known_speaker_names)


def keywords_within_limits(items: Iterable[str]) -> tuple[str, ...]:
    """As many of the first keywords as the limits allow."""
    words = list(itertools.islice(_split_keywords(items), MAX_KEYWORDS))
    totals = zip(words, itertools.accumulate(map(len, words)), strict=True)
    return tuple(word for word, total in totals if total <= MAX_KEYWORD_CHARACTERS)


def _split_keywords(items: Iterable[str]) -> Iterator[str]:
    words = (match[0].strip() for item in items for match in _KEYWORD.finditer(item))
    return filter(None, words)


def _checked_keywords(items: Iterable[str]) -> tuple[str, ...]:
    words = tuple(itertools.islice(_split_keywords(items), MAX_KEYWORDS + 1))
    if len(words) > MAX_KEYWORDS or sum(map(len, words)) > MAX_KEYWORD_CHARACTERS:
        raise OptionError(
            f"keywords takes at most {MAX_KEYWORDS} terms, "
            f"with {MAX_KEYWORD_CHARACTERS} characters in all",
            "keywords",
        )
    return words


def checked_names(names: Iterable[str]) -> tuple[str, ...]:
    names = tuple(name.strip() for name in names)
    for name in names:
        has_control = any(unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp") for each in name)
        if has_control or not 0 < len(name) <= _MAX_NAME_CHARACTERS:
            raise OptionError(
                f"a speaker's name must be one line of 1 to {_MAX_NAME_CHARACTERS} characters, "
                f"not {quoted(name)}",
                "known_speaker_names",
            )
    return names


def _check_speaker_options(options: Options) -> None:
    names, references = options.known_speaker_names, options.known_speaker_references
    if len(names) != len(references):
        raise OptionError(
            f"known_speaker_names has {len(names)} items and known_speaker_references has "
            f"{len(references)}, but each name needs one reference",
            "known_speaker_names",
        )
    if len(names) > MAX_KNOWN_SPEAKERS or sum(map(len, references)) > MAX_REFERENCE_CHARACTERS:
        raise OptionError(
            f"known_speaker_references takes at most {MAX_KNOWN_SPEAKERS} recordings, "
            f"with {MAX_REFERENCE_CHARACTERS} bytes in all as data URLs",
            "known_speaker_references",
        )
    if (options.min_speakers or 1) > (options.max_speakers or math.inf):
        raise OptionError("min_speakers must not be above max_speakers", "min_speakers")
    if options.needs_voices and (options.split_channels or options.speakers == "channels"):
        by_voice = "known_speaker_names" if names else "speakers=voices"
        by_channel = "split_channels" if options.split_channels else "speakers=channels"
        raise OptionError(f"give {by_voice} or {by_channel}, not both", "speakers")


def _track_named(text: str) -> str | int:
    """A number, a language's code, or ALL_TRACKS."""
    track: str | int = fields_of(Options)["track"].parse(text.strip().lower())
    if isinstance(track, int) or track == ALL_TRACKS:
        return track
    if code := known_code(track):
        return code
    raise OptionError(
        f"track must be a number from 0, a language such as 'de', or 'all', not {quoted(text)}",
        "track",
    )
