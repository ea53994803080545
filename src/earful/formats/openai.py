"""A transcript in each of OpenAI's response formats. The command line writes the same ones."""

import itertools
import json
import math
import typing
import unicodedata
import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from earful.errors import OptionError, quoted
from earful.formats import subtitles
from earful.formats.cues import LONGEST_CUE_S, Cue, one_line, readable_cues
from earful.formats.markdown import markdown
from earful.formats.rttm import rttm
from earful.formats.tsv import tsv
from earful.request.options import Needs, Options
from earful.text.languages import LANGUAGE_NAMES
from earful.transcript import Format, Segment, Transcript

_NEEDS = {
    "srt": Needs.SEGMENT_TIMES | Needs.WORD_TIMES_IF_ABLE,
    "vtt": Needs.SEGMENT_TIMES | Needs.WORD_TIMES_IF_ABLE,
    "tsv": Needs.SEGMENT_TIMES,
    "markdown": Needs.SEGMENT_TIMES,
    "docx": Needs.SEGMENT_TIMES,
    "verbose_json": Needs.SEGMENT_TIMES,
    "diarized_json": Needs.SPEAKERS,
    "rttm": Needs.SPEAKERS,
}
_SEEK_STEPS_PER_S = 100
_NAMELESS = "audio"
DOCX_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"

Json = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    """What the caller wants to see of a transcript."""

    format: str = "json"
    segments: bool = True
    logprobs: bool = False
    recording: str = _NAMELESS  # its name, for RTTM's lines and a document's title
    model: str = ""  # if given, `json` also has the keys that Mistral's clients require

    @property
    def media_type(self) -> str:
        if self.format == "docx":
            return DOCX_TYPE
        return "application/json" if self.format.endswith("json") else "text/plain; charset=utf-8"

    @property
    def needs(self) -> Needs:
        return _NEEDS.get(self.format, Needs.NOTHING)

    def file(self, transcript: Transcript, options: Options) -> bytes:
        if self.format != "docx":
            return self.render(transcript, options).encode(errors="replace")
        from earful.formats.docx import docx  # slow to import

        return docx(transcript, self._title(options) or "Transcript", options.date)

    def _title(self, options: Options) -> str:
        return options.title.strip() or ("" if self.recording == _NAMELESS else self.recording)

    def render(self, transcript: Transcript, options: Options) -> str:
        """For the formats that are text."""
        length, count = options.max_line_length, options.max_line_count
        if self.format == "text":
            return f"{plain_text(transcript)}\n"
        if self.format == "rttm":
            return rttm(transcript, self.recording)
        if self.format == "markdown":
            return markdown(transcript, self._title(options))
        if self.format == "tsv":
            return tsv(transcript)
        if self.format == "vtt":
            return subtitles.vtt(readable_cues(transcript, length, count))
        if self.format == "srt":
            return subtitles.srt(labelled_cues(transcript, options, "[{}] "))
        return json.dumps(self.body(transcript, options), ensure_ascii=False)

    def body(self, transcript: Transcript, options: Options) -> Json:
        body: Json = {"text": transcript.text, "duration": round(transcript.duration, 3)}
        if self.format == "json":
            body |= detected_languages(transcript)
            body |= {"model": self.model, "language": transcript.language} if self.model else {}
            body |= {"logprobs": logprobs(transcript.segments)} if self.logprobs else {}
        else:
            body["task"] = "translate" if options.translate else "transcribe"
        numbered = enumerate(transcript.segments)
        shows_speakers = self.format == "json" and self.segments and options.wants_speakers
        if self.format == "diarized_json" or shows_speakers:
            body["segments"] = [speaker_segment(*pair) for pair in numbered]
        if self.format == "verbose_json":
            body["language"] = language_name("en" if options.translate else transcript.language)
            body |= chosen_models(transcript)
            if self.segments:
                is_mixed = len({segment.language for segment in transcript.segments}) > 1
                shows_language = options.multilingual or is_mixed
                body["segments"] = [verbose_segment(*pair, shows_language) for pair in numbered]
            if options.word_timestamps:
                body["words"] = _bare_words(transcript)
            body["skipped"] = []  # present here even if `caveats` has none
        usage = {"type": "duration", "seconds": math.ceil(transcript.duration)}
        return body | {"usage": usage} | caveats(transcript)


def options_as_it_is(transcript: Transcript, reply: Reply, layout: Options) -> Options:
    """For a transcript that was made before its format was chosen, and so may lack something."""
    format, segments = reply.format, transcript.segments
    if format not in (formats := typing.get_args(Format)):
        raise OptionError(f"format must be one of {', '.join(formats)}, not {quoted(format)}")
    has_speakers = any(segment.speaker for segment in segments)
    if Needs.SPEAKERS in reply.needs and segments and not has_speakers:
        raise OptionError(f"{format} needs speakers: transcribe with diarize=True", "format")
    is_guessed = any(not s.words and s.end - s.start > LONGEST_CUE_S for s in segments)
    if Needs.WORD_TIMES_IF_ABLE in reply.needs and is_guessed:
        advice = "the subtitles' times are estimates: transcribe with word_timestamps=True"
        warnings.warn(advice, stacklevel=3)
    return replace(
        layout, translate=transcript.translated, word_timestamps=bool(transcript.words),
        diarize=has_speakers,
    )  # fmt: skip


def labelled_cues(transcript: Transcript, options: Options, label: str) -> list[Cue]:
    """Each cue's `speaker` is put into the template `label`, and the lines leave room for that."""
    cues = readable_cues(transcript, options.max_line_length, options.max_line_count, label)
    return [replace(cue, speaker=cue.speaker and label.format(cue.speaker)) for cue in cues]


def plain_text(transcript: Transcript) -> str:
    """With speakers, a line for each turn."""
    turns = itertools.groupby(transcript.segments, lambda segment: segment.speaker)
    return "\n".join(
        (f"{speaker}: " if speaker else "") + one_line("".join(s.text for s in turn)).lstrip()
        for speaker, turn in turns
    )


def language_name(code: str | None) -> str:
    return LANGUAGE_NAMES.get(code or "", "unknown")


def detected_languages(transcript: Transcript) -> Json:
    """Nothing if the model does not name the language. An empty list says that none was heard."""
    heard = [segment.language for segment in transcript.segments] or [transcript.language]
    named = [{"code": code} for code in dict.fromkeys(heard) if code]
    return {"languages": named} if named or not transcript.segments else {}


def chosen_models(transcript: Transcript) -> Json:
    return {"model": ", ".join(transcript.models)} if transcript.models else {}


def caveats(transcript: Transcript) -> Json:
    found = {
        "warnings": list(transcript.warnings),
        "skipped": [asdict(span) for span in transcript.skipped],
        "unspoken": [asdict(passage) for passage in transcript.unspoken],
        "truncated": transcript.truncated,
    }
    return {name: value for name, value in found.items() if value}


def logprobs(segments: Iterable[Segment]) -> list[Json]:
    return [
        {"token": piece.decode(errors="replace"), "logprob": logprob, "bytes": list(piece)}
        for segment in segments
        for _, piece, logprob in segment.tokens
    ]


def speaker_segment(index: int, segment: Segment) -> Json:
    return {
        "type": "transcript.text.segment",
        "id": f"seg_{index}",
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "speaker": segment.speaker,
    }


def scored_segment(index: int, segment: Segment) -> Json:
    return {
        "id": index,
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "tokens": [token.id for token in segment.tokens],
        "temperature": segment.temperature,
        "avg_logprob": segment.avg_logprob,
        "no_speech_prob": segment.no_speech_prob,
    } | ({"model": segment.model} if segment.model else {})


def verbose_segment(index: int, segment: Segment, shows_language: bool = False) -> Json:
    body = scored_segment(index, segment) | {
        "seek": int(segment.start * _SEEK_STEPS_PER_S),
        "compression_ratio": segment.compression_ratio,
    }
    if segment.speaker:
        body["speaker"] = segment.speaker
    if shows_language:
        body["language"] = segment.language
    return body


def unpunctuated(word: str) -> str:
    marks = {c for c in word if unicodedata.category(c)[0] in "PZ"} - set("%#&@")
    return word.strip("".join(marks))


def _bare_words(transcript: Transcript) -> list[Json]:
    """OpenAI's words have no spaces or punctuation around them."""
    words = []
    for word, speaker in ((w, s.speaker) for s in transcript.segments for w in s.words):
        if bare := unpunctuated(word.text):
            timed = {"word": bare, "start": word.start, "end": word.end}
            timed["probability"] = word.probability
            words.append(timed | ({"speaker": speaker} if speaker else {}))
    return words
