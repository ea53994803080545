"""One turn of speech: decodes its windows, first while they grow and then for good."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from earful.errors import EarfulError
from earful.live.agreement import Agreement
from earful.live.events import Failed, Final
from earful.live.lead_in import LeadIn, own_part
from earful.pipeline.assembly import Assembly
from earful.pipeline.settling import Settled, settle
from earful.pipeline.windowing import Piece
from earful.pools.base import Account
from earful.pools.lineup import Lineup
from earful.recognition.ladder import recognise, takes_lead_in
from earful.recognition.recognised import Recognised
from earful.recognition.tracker import LanguageTracker, is_convincing
from earful.text.words import spaced
from earful.transcript import text_of
from earful.window import Priority, Window

# Lends the model for one decode. A session that held it would keep a swapped-out model in memory
# for hours.
Lease = Callable[[], AbstractContextManager[Lineup]]


@dataclass(frozen=True)
class Shared:
    """What the turns of a session have in common."""

    lease: Lease
    account: Account
    tracker: LanguageTracker
    lead_in: LeadIn = field(default_factory=LeadIn)


class Turn:
    def __init__(self, number: int, start_s: float, request: Settled, shared: Shared) -> None:
        self.number = number
        self.start_s = self.end_s = start_s
        self.has_speech = False
        self.is_cleared = False
        self._request, self._shared = request, shared
        self._guessed_language: str | None = None
        self._begun: Assembly | None = None
        self._agreement = Agreement()
        self._has_words = False
        self._error: EarfulError | None = None

    @property
    def _assembly(self) -> Assembly:
        """Made on first use, since the turn before needs the tracker until its own end."""
        if self._begun is None:
            self._shared.tracker.begin_turn(self._request.options)
            self._begun = Assembly(self._request, tracker=self._shared.tracker)
        return self._begun

    async def guess(self, window: Window) -> str:
        """New stable words of the open window."""
        with contextlib.suppress(EarfulError), self._model() as lineup:  # the final will report it
            if lineup.capabilities.live_words:
                prefix = self._agreement.prefix
                window = replace(self._informed(window), prefix=prefix, priority=Priority.PARTIAL)
                heard = await recognise(lineup, window, self._shared.account)
                if window.language or prefix or is_convincing(window, heard):
                    self._guessed_language = heard.language
                    text = spaced(text_of(self._assembly.writer.written(heard.segments)))
                    return self._joinable(self._agreement.take_partial(text))
        return ""

    async def settle(self, piece: Piece) -> str:
        """The words of a finished window that were not yet given."""
        try:
            with self._model() as lineup:
                heard = await self._recognise(self._informed(piece.window), lineup)
        except EarfulError as error:
            self._error = error.with_traceback(None)
            self._agreement = Agreement()
            return ""
        text = text_of(self._assembly.add(piece, heard))
        return self._joinable(self._agreement.take_final(text, piece.continues))

    def outcome(self) -> Final | Failed:
        if self._error:
            return Failed(self.number, self._error)
        return Final(self.number, self._assembly.transcript(self.end_s - self.start_s))

    @contextlib.contextmanager
    def _model(self) -> Iterator[Lineup]:
        with self._shared.lease() as lineup:
            if lineup.capabilities != self._request.can:  # /load has swapped the model
                self._request = settle(self._request.wanted, lineup.capabilities)
            yield lineup

    async def _recognise(self, window: Window, lineup: Lineup) -> Recognised:
        heard, lead_in, account = None, self._shared.lead_in, self._shared.account
        placed = replace(window, language=window.language or self._guessed_language)
        if takes_lead_in(lineup, placed.language) and (joined := lead_in.joined_to(placed)):
            both = await recognise(lineup, replace(joined, may_change_language=False), account)
            heard = own_part(both, joined.prefix, window)
        heard = heard or await recognise(lineup, window, account)
        lead_in.remember(window, heard)
        return heard

    def _informed(self, window: Window) -> Window:
        window = self._assembly.informed(self._shared.lead_in.padded(window))
        return replace(window, options=self._request.options)

    def _joinable(self, text: str) -> str:
        text = text if self._has_words else text.lstrip()
        self._has_words |= bool(text)
        return text
