"""Log lines on standard error, as text or JSON. Whatever a client sent stays on its one line."""

import json
import logging
import re
from datetime import UTC, datetime

from earful.settings import LogSettings

_BARE_VALUE = re.compile(r"[\w./-]+", re.ASCII)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        fields = getattr(record, "fields", {})
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            line = {"time": time, "level": level, "message": message} | fields
            return json.dumps(line | ({"traceback": trace} if trace else {}))
        pairs = (
            f"{name}={value if _BARE_VALUE.fullmatch(str(value)) else json.dumps(value)}"
            for name, value in fields.items()
        )
        return " ".join([time, level, message, *pairs]) + (f"\n{trace}" if trace else "")


def configure_logs(settings: LogSettings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format == "json"))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("earful").setLevel(settings.log_level.upper())
    # It logs each malformed upload as an error; the request's own line has the cause.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
