"""Which requests get a place: the limits on uploads, on their disk, and on the queue."""

import time

from earful.errors import QueueFullError, TooLargeError
from earful.request.settings import MIB, ServerSettings
from earful.server.http.exchange import Exchange

_SPOOL_IN_LARGEST_UPLOADS = 8
_QUICK_UPLOAD_S = 1.0


class Admission:
    """A request uploads, then waits in the queue, and then runs."""

    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._max_spool_bytes = settings.max_spool or _SPOOL_IN_LARGEST_UPLOADS * (
            settings.max_upload + MIB  # for the other fields
        )
        self.exchanges: set[Exchange] = set()

    @property
    def uploading(self) -> list[Exchange]:
        return [each for each in self.exchanges if each.is_uploading]

    @property
    def waiting(self) -> list[Exchange]:
        return [each for each in self.exchanges if not (each.is_uploading or each.has_started)]

    @property
    def running(self) -> list[Exchange]:
        return [each for each in self.exchanges if each.has_started]

    def admit(self, exchange: Exchange) -> None:
        self._check_queue(exchange)
        limit = self._settings.max_uploads
        if len(_of_same_client(exchange, self.uploading)) >= limit:
            raise QueueFullError(f"this client has {limit} uploads under way (--max-uploads)")
        self.exchanges.add(exchange)
        exchange.cleanup.callback(self.exchanges.remove, exchange)

    def enqueue(self, exchange: Exchange) -> None:
        """Called when the body has been read.

        Requests that come in a burst all find room in the queue while they upload, so a quick
        upload is checked again. A slow one keeps its place, since sending it again costs much.
        """
        if time.monotonic() - exchange.arrived_at_s < _QUICK_UPLOAD_S:
            self._check_queue(exchange)
        exchange.is_uploading = False

    def check_disk(self, exchange: Exchange) -> None:
        """A stated length counts against its own client at once, so the refusal comes early.

        It counts against the others only as it arrives, so that a lie takes nothing from them.
        """
        limit, share = self._max_spool_bytes, self._max_spool_bytes // 2
        if _claimed_bytes(exchange) > share:
            raise TooLargeError(f"the upload is larger than {share} bytes (half of --max-spool)")
        if sum(map(_claimed_bytes, _of_same_client(exchange, list(self.exchanges)))) > share:
            raise QueueFullError(
                f"this client's uploads would take more than {share} bytes (half of --max-spool)"
            )
        others_bytes = sum(each.received_bytes for each in self.exchanges if each is not exchange)
        if others_bytes + _claimed_bytes(exchange) > limit:
            raise QueueFullError(f"uploads would take more than {limit} bytes (--max-spool)")

    def _check_queue(self, exchange: Exchange) -> None:
        """A full queue still takes a client that has little or nothing in it."""
        waiting, limit = self.waiting, self._settings.max_queue
        has_little = len(_of_same_client(exchange, waiting)) <= limit // 32
        if len(waiting) >= (2 * limit if has_little else limit):
            raise QueueFullError(f"{len(waiting)} requests are already waiting (--max-queue)")


def _of_same_client(exchange: Exchange, among: list[Exchange]) -> list[Exchange]:
    return [each for each in among if each.account.client == exchange.account.client]


def _claimed_bytes(exchange: Exchange) -> int:
    return max(exchange.stated_bytes, exchange.received_bytes)
