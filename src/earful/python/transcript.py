"""The transcript as Python's users get it, with methods that write and read it."""

from collections.abc import Mapping
from typing import Any, Self

from earful import transcript
from earful.formats import dicts
from earful.formats.openai import render_as_it_is
from earful.transcript import Format


class Transcript(transcript.Transcript):
    @classmethod
    def of(cls, plain: transcript.Transcript) -> Self:
        return cls(**vars(plain))

    def render(self, format: Format, *, max_line_length: int = 42, max_line_count: int = 2) -> str:
        """The content of a file in this format. Subtitles are best with word_timestamps=True."""
        return render_as_it_is(self, format, max_line_length, max_line_count)

    def to_dict(self) -> dict[str, Any]:
        """Everything in the transcript, as data that JSON can hold."""
        return dicts.to_dict(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`. Only `segments` is needed, each with text, start and end.

        A segment whose text was edited loses its words, unless they were edited to match.
        """
        return cls.of(dicts.from_dict(data))
