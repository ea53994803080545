"""One turn of speech: decodes its windows, first while they grow and then for good."""

import asyncio
import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

from earful.engines import judgements
from earful.errors import EarfulError
from earful.live.agreement import Agreement
from earful.live.events import Failed, Final
from earful.live.lead_in import LeadIn, own_part
from earful.pipeline.assembly import Assembly, is_convincing
from earful.pipeline.recognition import recognise
from earful.pipeline.settling import Settled, settle
from earful.pipeline.spelling import in_script
from earful.pipeline.windowing import Piece
from earful.pools.base import Account, Pool
from earful.text.words import spaced
from earful.transcript import text_of
from earful.window import Priority, Window, WindowResult

# Lends a pool for one decode. A session that held its pool would keep a swapped-out model in
# memory for hours.
Lease = Callable[[], AbstractContextManager[Pool]]


class Turn:
    def __init__(
        self,
        number: int,
        start_s: float,
        request: Settled,
        lease: Lease,
        account: Account,
        lead_in: LeadIn,
    ) -> None:
        self.number = number
        self.start_s = self.end_s = start_s
        self.earlier_language: str | None = None  # of the turns before
        self.has_speech = False
        self.is_cleared = False
        self._request = request
        self._lease = lease
        self._account = account
        self._lead_in = lead_in
        self._guessed_language: str | None = None
        self._assembly = Assembly(request)
        self._agreement = Agreement()
        self._has_words = False
        self._error: EarfulError | None = None

    @property
    def language(self) -> str | None:
        return self._assembly.fixed_language

    async def guess(self, window: Window) -> str:
        """New stable words of the open window."""
        with contextlib.suppress(EarfulError), self._lease() as pool:  # the final will report it
            if pool.capabilities.live_words:
                prefix, quick = self._agreement.prefix, self._request.for_guess
                window = self._informed(window, pool)
                window = replace(window, options=quick, prefix=prefix, priority=Priority.PARTIAL)
                result = await asyncio.wrap_future(pool.submit(window, self._account))
                if window.language or prefix or is_convincing(window, result):
                    self._guessed_language = result.language
                    text = in_script(spaced(text_of(result.segments)), result.language, quick)
                    return self._joinable(self._agreement.take_partial(text))
        return ""

    async def settle(self, piece: Piece) -> str:
        """The words of a finished window that were not yet given."""
        try:
            with self._lease() as pool:
                result = await self._recognise(self._informed(piece.window, pool), pool)
        except EarfulError as error:
            self._error = error.with_traceback(None)
            self._agreement = Agreement()
            return ""
        text = text_of(self._assembly.add(piece, result))
        return self._joinable(self._agreement.take_final(text, piece.continues))

    def outcome(self) -> Final | Failed:
        if self._error:
            return Failed(self.number, self._error)
        return Final(self.number, self._assembly.transcript(self.end_s - self.start_s))

    async def _recognise(self, window: Window, pool: Pool) -> WindowResult:
        result = None
        placed = replace(window, language=window.language or self._guessed_language)
        # A model that takes no text before the audio would only be slowed by the lead-in.
        gains_context = pool.capabilities.live_words and pool.capabilities.prompt
        if gains_context and (joined := self._lead_in.joined_to(placed)):
            both = await asyncio.wrap_future(pool.submit(joined, self._account))
            result = own_part(both, joined.prefix, window)
        result = result or await recognise(pool, window, self._account)
        self._lead_in.remember(window, result)
        return result

    def _informed(self, window: Window, pool: Pool) -> Window:
        """Each turn's language is detected anew, unless the turn is too short for that."""
        is_short = judgements.is_too_short_to_detect(window.speech_s())
        likely_language = self.earlier_language if is_short else None
        window = self._assembly.informed(self._lead_in.padded(window), likely_language)
        # /load may have swapped the model since the session's options were settled.
        can = pool.capabilities
        language = window.language if window.language in can.languages else None
        return replace(window, options=settle(self._request.wanted, can).options, language=language)

    def _joinable(self, text: str) -> str:
        text = text if self._has_words else text.lstrip()
        self._has_words |= bool(text)
        return text
