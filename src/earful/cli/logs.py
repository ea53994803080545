"""Log lines on standard error, as text or JSON. Whatever a client sent stays on its one line."""

import json
import logging
import re
import threading
from datetime import UTC, datetime

from earful.request.settings import LogSettings

log = logging.getLogger(__name__)

_BARE_VALUE = re.compile(r"[\w./-]+", re.ASCII)
_REPEATS_SHOWN = 20
_REPEAT_PERIOD_S = 10.0
_REFUSALS = (401, 403, 404, 408, 413, 429, 503)  # which cost a client next to nothing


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


class _RepeatLimit(logging.Filter):
    """Shows only the first repeats of a line in each period, and then says how many there were."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._seen: dict[str, tuple[int, int, str]] = {}  # count, level and description

    def filter(self, record: logging.LogRecord) -> bool:
        status = getattr(record, "fields", {}).get("status")
        if status in _REFUSALS:
            kind = description = f"request with status {status}"
        elif record.exc_info:  # such lines differ in a request's id
            kind = f"{record.pathname} {record.lineno} {record.exc_info[0]}"
            description = record.getMessage()
        elif record.levelno >= logging.WARNING:
            kind = description = record.getMessage()
        else:
            return True
        with self._lock:
            if not self._seen:
                timer = threading.Timer(_REPEAT_PERIOD_S, self._end_period)
                timer.daemon = True
                try:
                    timer.start()
                except RuntimeError:  # no thread is to be had, and logging must never raise
                    return True
            count = self._seen[kind][0] + 1 if kind in self._seen else 1
            self._seen[kind] = count, record.levelno, description
        return count <= _REPEATS_SHOWN

    def _end_period(self) -> None:
        with self._lock:
            seen, self._seen = self._seen, {}
        for count, level, description in seen.values():
            if count > _REPEATS_SHOWN:
                fields = {"count": count - _REPEATS_SHOWN, "like": description}
                log.log(level, "repeated lines were left out", extra={"fields": fields})


def configure_logs(settings: LogSettings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format == "json"))
    handler.addFilter(_RepeatLimit())
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("earful").setLevel(settings.log_level.upper())
    # python_multipart logs each malformed upload as an error; our own line has the cause.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
