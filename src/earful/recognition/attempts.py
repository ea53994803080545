"""Asks the pools about one window and its parts, within one budget for all retries."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from earful.pools.base import Account, Pool
from earful.recognition import accounting, language
from earful.window import Window, WindowResult

# Ordinary speech takes one or two. Whisper's own retries of one span take up to nine.
_DECODES_A_WINDOW = 48


class Attempts:
    def __init__(self, account: Account) -> None:
        self.account = account
        self._decodes_left = _DECODES_A_WINDOW

    @property
    def is_spent(self) -> bool:
        return self._decodes_left <= 0

    async def decode(self, pool: Pool, window: Window) -> WindowResult:
        """The pool's evidence, without invented text and with each sentence's language."""
        result, can = await self._submit(pool, window, self.account), pool.capabilities
        if not result.is_reviewed:
            result = accounting.reviewed(window, result, can.logprobs)
            if ending := accounting.doubtful_ending(window, result):
                again = await self._submit(pool, ending, self.account)
                result = accounting.without_guessed_word(result, again)
        return (
            language.read_from_text(window, result, can.languages)
            if can.language_from_text
            else result
        )

    async def listen(self, pool: Pool, window: Window) -> Mapping[str, float]:
        """The probability of each language."""
        # On an account of its own: a request counts against --max-queue until it has started, and
        # a quick detector would start them all.
        listening = Account(self.account.client)
        result = await self._submit(pool, replace(window, language_only=True), listening)
        self.account.compute_s += listening.compute_s
        return result.language_probabilities

    async def _submit(self, pool: Pool, window: Window, account: Account) -> WindowResult:
        window = replace(window, max_decodes=min(window.max_decodes, self._decodes_left))
        result = await asyncio.wrap_future(pool.submit(window, account))
        self._decodes_left -= result.decodes
        return result
