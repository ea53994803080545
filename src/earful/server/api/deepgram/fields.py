"""Deepgram's parameters, and the options that they stand for."""

import re
from dataclasses import dataclass
from typing import Any

from earful.errors import OptionError
from earful.formats.deepgram import Shape
from earful.request.fields import SWITCH_WORDS, Declared, declare
from earful.server.body.form import Form

# We do none of these, and the reply says so.
_WITHOUT_EFFECT = """
    custom_intent custom_intent_mode custom_topic custom_topic_mode detect_entities dictation
    intents measurements profanity_filter search sentiment summarize topics
"""
# These are about Deepgram's own models and service.
_POINTLESS = ("mip_opt_out", "no_delay", "version")
_ENCODINGS = {"linear16": "s16le", "linear32": "f32le", "mulaw": "mulaw", "alaw": "alaw"}
_CONTAINED = ("flac", "ogg-opus", "opus", "amr-nb", "amr-wb", "speex")
_CONTAINER_STARTS = (b"RIFF", b"OggS", b"fLaC", b"ID3", b"\x1aE\xdf\xa3")
_BOOST = re.compile(r":(-?)[\d.]+$")


@dataclass(frozen=True, kw_only=True)
class DeepgramFields(Declared):
    punctuate: bool = declare(False, "Keep capitals and punctuation.")
    smart_format: bool = declare(False, "The same as punctuate, numerals and paragraphs.")
    numerals: bool = declare(False, "Write numbers as digits, even with filler_words.")
    filler_words: bool = declare(False, "Keep fillers, and write numbers as they are spoken.")
    diarize: bool = declare(False, "Give each word its speaker.")
    diarize_model: str = declare("", "The same as diarize.")
    multichannel: bool = declare(False, "Transcribe each channel on its own.")
    keyterm: tuple[str, ...] = declare((), "A name or term to favour.")
    keywords: tuple[str, ...] = declare((), "The same, as word:boost. The boost is not used.")
    replace: tuple[str, ...] = declare((), "A pair of heard:written.")
    language_hint: tuple[str, ...] = declare((), "Detect only among these languages.")
    detect_language: tuple[str, ...] = declare((), "true, or a language to choose from.")
    paragraphs: bool = declare(False, "Also give paragraphs and their sentences.")
    utterances: bool = declare(False, "Also give the runs of words between pauses.")
    utt_split: float = declare(0.8, "Seconds of pause that end an utterance.", low=0)
    tag: tuple[str, ...] = declare((), "A label that the reply repeats.")
    extra: tuple[str, ...] = declare((), "A pair of key:value that the reply repeats.")


def refuse_redaction(form: Form) -> None:
    if _is_on(form, "redact"):
        raise OptionError(
            "redact is refused: this server cannot find and hide private details, "
            "so the transcript would hold them",
            "redact",
        )


def translate(form: Form) -> tuple[Shape, dict[str, Any]]:
    """The reply's shape, and the implied options. The form is left with Earful's own fields."""
    refuse_redaction(form)
    fields = form.over(DeepgramFields())
    form.warnings += [f"{n} has no effect" for n in _WITHOUT_EFFECT.split() if _is_on(form, n)]
    language = form.text("language")
    for name in ("keywords", "detect_language", "diarize", "redact", *_POINTLESS):
        form.values.pop(name, None)
    implied = _wording(fields, form) | _encoding(form)
    choices = [each for each in fields.detect_language if each.lower() not in SWITCH_WORDS]
    detects = bool(choices) or any(SWITCH_WORDS[each.lower()] for each in fields.detect_language)
    if detects or language == "multi" or (fields.language_hint and not language):
        implied |= {"language": None, "languages": choices or fields.language_hint}
    if language == "multi":
        implied["multilingual"] = True
    diarize = fields.diarize or bool(fields.diarize_model)
    if diarize:
        implied["speakers"] = "auto"
    has_paragraphs = fields.paragraphs or fields.smart_format
    shape = Shape(
        fields.punctuate or has_paragraphs, diarize, fields.multichannel, detects,
        language == "multi", has_paragraphs, fields.utt_split if fields.utterances else None,
        fields.tag, fields.extra,
    )  # fmt: skip
    return shape, implied


def _is_on(form: Form, name: str) -> bool:
    form.accept(name)
    values = (value.strip().lower() for value in form.values.get(name, ()))
    return any(value and SWITCH_WORDS.get(value, True) for value in values)


def _wording(fields: DeepgramFields, form: Form) -> dict[str, Any]:
    implied: dict[str, Any] = {}
    terms = list(fields.keyterm)
    for keyword in fields.keywords:
        if (boost := _BOOST.search(keyword)) and boost[1]:
            form.warnings.append("a keyword with a negative boost has no effect")
        else:
            terms.append(_BOOST.sub("", keyword))
    pairs = [pair.partition(":") for pair in fields.replace]
    if not all(written.strip() for *_, written in pairs):  # which would have hidden a word
        raise OptionError(
            "replace takes pairs such as heard:written, and deletes nothing", "replace"
        )
    if terms:
        implied["keywords"] = terms
    if pairs:
        implied["replacements"] = [f"{heard}= {written}" for heard, _, written in pairs]
    if fields.numerals or fields.smart_format:
        implied["verbatim"] = False
        form.warnings += ["filler_words has no effect beside digits"] * fields.filler_words
    elif fields.filler_words:
        implied["verbatim"] = True
    form.warnings = list(dict.fromkeys(form.warnings))
    return implied


def _encoding(form: Form) -> dict[str, Any]:
    """Audio in a container says by itself what it is, whatever `encoding` comes with it."""
    name = (form.text("encoding") or "").lower()
    form.values.pop("encoding", None)
    if form.file and form.file.seek(0) == 0 and form.file.read(4).startswith(_CONTAINER_STARTS):
        return {}
    if name and name not in (known := (*_ENCODINGS, *_CONTAINED)):
        raise OptionError(f"encoding must be one of {', '.join(known)}", "encoding")
    return {"encoding": _ENCODINGS[name]} if name in _ENCODINGS else {}
