"""The transcript as Python's users get it, with methods that write and read it."""

from collections.abc import Mapping
from typing import Any, Literal, Self, TypedDict, Unpack, overload

from earful import transcript
from earful.formats import dicts
from earful.formats.openai import Reply, options_as_it_is
from earful.formats.saved import from_any_json
from earful.request.options import Options
from earful.transcript import Format, TextFormat


class Layout(TypedDict, total=False):
    max_line_length: int
    max_line_count: int
    title: str
    date: str


class Transcript(transcript.Transcript):
    @classmethod
    def of(cls, plain: transcript.Transcript) -> Self:
        return cls(**vars(plain))

    @overload
    def render(self, format: TextFormat, **layout: Unpack[Layout]) -> str: ...

    @overload
    def render(self, format: Literal["docx"], **layout: Unpack[Layout]) -> bytes: ...

    def render(
        self,
        format: Format,
        *,
        max_line_length: int = 42,
        max_line_count: int = 2,
        title: str = "",
        date: str = "",
    ) -> str | bytes:
        """The content of a file in this format. Subtitles are best with word_timestamps=True."""
        layout = Options(
            max_line_length=max_line_length, max_line_count=max_line_count, title=title, date=date
        )
        reply = Reply(format)
        options = options_as_it_is(self, reply, layout)
        return reply.file(self, options) if format == "docx" else reply.render(self, options)

    def to_dict(self) -> dict[str, Any]:
        """Everything in the transcript, as data that JSON can hold."""
        return dicts.to_dict(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`. It also reads every JSON format that Earful writes.

        A segment whose text was edited loses its words, unless they were edited to match.
        """
        return cls.of(from_any_json(data))
