"""Splits a multipart body as it streams in: the audio to a spool, the rest to fields."""

from typing import BinaryIO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from earful.errors import OptionError
from earful.host.text_files import decoded
from earful.server.body.form import Form, is_reference
from earful.speakers.references import data_url

_AUDIO_FIELDS = ("file", "audio_file")


class MultipartBody:
    def __init__(self, boundary: bytes | None, form: Form, spool: BinaryIO) -> None:
        self._form = form
        self._spool = spool
        self._header = bytearray()
        self._name = ""
        self._has_file_name = False
        self._value = bytearray()
        self._is_complete = False
        if not boundary:
            raise OptionError(
                "the multipart Content-Type has no boundary: let your HTTP library set that header"
            )
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_field": self._on_header_data,
                    "on_header_value": self._on_header_data,
                    "on_header_end": self._on_header_end,
                    "on_part_data": self._on_part_data,
                    "on_part_end": self._on_part_end,
                    "on_end": self._on_end,
                },
            )
        except FormParserError as error:
            raise OptionError(f"the multipart boundary is invalid: {error}") from None

    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError as error:
            raise OptionError(f"the multipart body is malformed: {error}") from None

    def finish(self) -> None:
        if not self._is_complete:
            raise OptionError("the multipart body stops before its closing boundary")

    def _on_header_data(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        header, prefix = bytes(self._header), b"content-disposition"
        self._header.clear()
        if header.lower().startswith(prefix):
            _, parameters = parse_options_header(header[len(prefix) :])
            self._name = parameters.get(b"name", b"").decode(errors="replace")
            self._has_file_name = b"filename" in parameters
            if self._name in _AUDIO_FIELDS:
                if self._form.file:
                    raise OptionError("the request has several files; send one at a time", "file")
                self._form.file_name = parameters.get(b"filename", b"").decode(errors="replace")

    def _on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._name in _AUDIO_FIELDS:
            self._form.settings.check_upload_size(self._spool.tell() + end - start)
            self._spool.write(data[start:end])
        else:
            self._value += data[start:end]
            self._form.check_size(self._name, len(self._value))

    def _on_part_end(self) -> None:
        if self._name in _AUDIO_FIELDS:
            self._form.file = self._spool
        elif self._has_file_name and is_reference(self._name) and self._value[:5] != b"data:":
            self._form.add(self._name, data_url(bytes(self._value)))
        elif self._name == "align":
            self._form.add(self._name, decoded(bytes(self._value), self._name))
        else:
            self._form.add(self._name, self._value.decode("utf-8-sig", errors="replace"))
        self._name = ""
        self._value.clear()

    def _on_end(self) -> None:
        self._is_complete = True
