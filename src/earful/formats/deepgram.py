"""A transcript in Deepgram's shapes."""

import itertools
import statistics
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from earful.formats.cues import timed_words
from earful.formats.openai import Json, caveats, unpunctuated
from earful.formats.paragraphs import paragraphs
from earful.request.options import Options
from earful.text.sentences import ends_sentence
from earful.text.words import spaced
from earful.transcript import Segment, Transcript
from earful.version import VERSION


@dataclass(frozen=True)
class Shape:
    """What the caller wants to see. A job with a callback stores this."""

    punctuate: bool = False
    diarize: bool = False
    multichannel: bool = False
    detect_language: bool = False
    multilingual: bool = False
    paragraphs: bool = False
    utterance_pause_s: float | None = None  # None for no utterances
    tags: Sequence[str] = ()
    extra: Sequence[str] = ()  # pairs of key:value
    sha256: str = ""  # of the file
    channels: int = 1

    def of_file(self, sha256: str, channels: int) -> "Shape":
        return replace(self, sha256=sha256, channels=channels if self.multichannel else 1)

    def fitted(self, options: Options) -> Options:
        """Unlike split_channels, multichannel takes a recording that has only one channel."""
        return replace(options, split_channels=True) if self.channels > 1 else options


class Wording:
    """Speakers are numbered from 0, in the order in which they first come through here."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._speakers: dict[str, int] = {}

    def alternative(self, segments: Sequence[Segment]) -> Json:
        words = self.words(segments)
        body = {"transcript": _text(words), "confidence": _confidence(words), "words": words}
        languages = list(dict.fromkeys(each.language for each in segments if each.language))
        return body | ({"languages": languages} if self._shape.multilingual and languages else {})

    def words(self, segments: Iterable[Segment]) -> list[Json]:
        found = []
        for segment in segments:
            common = self._speaker(segment)
            if self._shape.multilingual and segment.language:
                common["language"] = segment.language
            for word in timed_words(segment):
                bare = unpunctuated(word.text).lower()
                timed = {"word": bare, "start": word.start, "end": word.end}
                timed["confidence"] = round(word.probability, 4)
                if self._shape.punctuate:
                    found.append(timed | common | {"punctuated_word": word.text.strip()})
                elif bare:
                    found.append(timed | common)
        return found

    def _speaker(self, segment: Segment) -> Json:
        if not (self._shape.diarize and segment.speaker):  # interim words have none
            return {}
        return {"speaker": self._speakers.setdefault(segment.speaker, len(self._speakers))}


def reply(
    transcript: Transcript, shape: Shape, request_id: str, model: str, created_at: float
) -> Json:
    channels, utterances, wording = [], [], Wording(shape)
    for index in range(shape.channels):
        letter = chr(ord("A") + index)
        own = [s for s in transcript.segments if shape.channels == 1 or s.speaker == letter]
        best = wording.alternative(own)
        if shape.paragraphs:
            best["paragraphs"] = _paragraphs(own, wording)
        channels.append({"alternatives": [best]} | _language(own, transcript, shape))
        if shape.utterance_pause_s is not None:
            utterances += _utterances(best["words"], shape.utterance_pause_s, index, request_id)
    results: Json = {"channels": channels}
    if shape.utterance_pause_s is not None:
        results["utterances"] = sorted(utterances, key=lambda each: each["start"])
    models = {model_uuid(name): model_info(name) for name in transcript.models or (model,)}
    details = metadata(shape, request_id, created_at, transcript.duration)
    details |= {"models": list(models), "model_info": models} | caveats(transcript)
    if warnings := details.get("warnings"):
        details["warnings"] = [{"type": "earful", "message": each} for each in warnings]
    return {"metadata": details, "results": results}


def metadata(shape: Shape, request_id: str, created_at: float, duration_s: float) -> Json:
    created = datetime.fromtimestamp(created_at, UTC).isoformat(timespec="milliseconds")
    echoed = {"tags": list(shape.tags), "extra": dict(e.partition(":")[::2] for e in shape.extra)}
    return {
        "transaction_key": "deprecated",
        "request_id": request_id,
        "sha256": shape.sha256,
        "created": created.replace("+00:00", "Z"),
        "duration": round(duration_s, 3),
        "channels": shape.channels,
    } | {name: value for name, value in echoed.items() if value}


def model_uuid(model: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, ascii(model)))


def model_info(model: str) -> Json:
    return {"name": model, "version": VERSION, "arch": "earful"}


def failure(code: str, message: str, request_id: str) -> Json:
    return {"err_code": code.upper(), "err_msg": message, "request_id": request_id}


def _text(words: Iterable[Json]) -> str:
    return "".join(spaced(each.get("punctuated_word") or each["word"]) for each in words).lstrip()


def _confidence(words: Sequence[Json]) -> float:
    return round(statistics.fmean(each["confidence"] for each in words), 4) if words else 0.0


def _span(words: Sequence[Json]) -> Json:
    speaker = {"speaker": words[0]["speaker"]} if "speaker" in words[0] else {}
    return {"start": words[0]["start"], "end": words[-1]["end"]} | speaker


def _language(segments: Sequence[Segment], transcript: Transcript, shape: Shape) -> Json:
    heard = [each.language for each in segments if each.language]
    code = statistics.mode(heard) if heard else transcript.language
    if not (shape.detect_language and code):
        return {}
    confidence = transcript.language_probabilities.get(code)
    return {"detected_language": code} | ({"language_confidence": confidence} if confidence else {})


def _utterances(words: list[Json], pause_s: float, channel: int, request_id: str) -> list[Json]:
    def breaks(before: Json, after: Json) -> bool:
        is_pause: bool = after["start"] - before["end"] >= pause_s
        return is_pause or before.get("speaker") != after.get("speaker")

    return [
        {"id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{request_id} {channel} {number}"))}
        | {"channel": channel, "transcript": _text(run), "confidence": _confidence(run)}
        | _span(run)
        | {"words": run}
        for number, run in enumerate(_runs(words, breaks))
    ]


def _paragraphs(segments: Sequence[Segment], wording: Wording) -> Json:
    found, texts = [], []
    for paragraph in paragraphs(segments):
        if words := wording.words(paragraph):
            sentences = _sentences(words, paragraph[0].language)
            found.append(_span(words) | {"num_words": len(words), "sentences": sentences})
            label = f"Speaker {words[0]['speaker']}: " if "speaker" in words[0] else ""
            texts.append(f"\n{label}{_text(words)}")
    return {"transcript": "\n".join(texts), "paragraphs": found}


def _sentences(words: list[Json], language: str | None) -> list[Json]:
    runs = _runs(words, lambda a, b: ends_sentence(_text([a]), _text([b]), language))
    return [{"text": _text(run), "start": run[0]["start"], "end": run[-1]["end"]} for run in runs]


def _runs(words: list[Json], breaks: Callable[[Json, Json], bool]) -> Iterator[list[Json]]:
    cuts = (i for i, pair in enumerate(itertools.pairwise(words), 1) if breaks(*pair))
    return (words[a:b] for a, b in itertools.pairwise([0, *cuts, len(words)]) if a < b)
