"""What runs in each Ray Serve replica: a local pool, with its own continuous batch."""

import asyncio
import os

from earful.engines.base import Capabilities
from earful.engines.families import load_model
from earful.errors import EarfulError, EngineError
from earful.host.nvidia import hide_the_same_gpus_from_vulkan
from earful.pools.base import Account
from earful.pools.local import LocalPool
from earful.request.settings import EngineSettings
from earful.window import Window, WindowResult


class Replica:
    def __init__(self, model: str, settings: EngineSettings) -> None:
        hide_the_same_gpus_from_vulkan(os.environ)
        self._pool = LocalPool(load_model(model, settings))

    async def describe(self) -> tuple[Capabilities, str]:
        return self._pool.capabilities, self._pool.description

    async def recognise(
        self, window: Window, client: str
    ) -> tuple[WindowResult | EarfulError, float]:
        """The outcome and its compute time. If this raises, another replica may try the window."""
        account = Account(client)
        try:
            return await asyncio.wrap_future(self._pool.submit(window, account)), account.compute_s
        except EngineError as error:
            if self._pool.failure:
                raise
            return error, account.compute_s

    def check_health(self) -> None:
        """Ray replaces a replica when this raises."""
        if self._pool.failure:
            raise EngineError(self._pool.failure)
