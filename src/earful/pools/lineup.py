"""The pools behind one served model: a single one, or the three of `auto`."""

from dataclasses import replace

from earful.pools.on_demand import OnDemandPool


class Lineup:
    """It takes no windows itself: `recognition` chooses among its pools."""

    def __init__(
        self,
        main: OnDemandPool,
        fallback: OnDemandPool | None = None,
        detector: OnDemandPool | None = None,
    ) -> None:
        self.main, self.fallback, self.detector = main, fallback, detector
        self.pools = [pool for pool in (main, fallback, detector) if pool]
        self.capabilities, self.description = main.capabilities, main.description
        if fallback:
            self.capabilities = replace(fallback.capabilities, keyword_boosting=True, verbatim=True)
            self.description += f", with {fallback.name} on demand"

    @property
    def read_ahead(self) -> int:
        return max(pool.read_ahead for pool in (self.main, self.fallback) if pool)

    @property
    def waiting(self) -> int:
        return sum(pool.waiting for pool in self.pools)

    @property
    def failure(self) -> str | None:
        return next(filter(None, (pool.failure for pool in self.pools)), None)

    def close(self) -> None:
        for pool in self.pools:
            pool.close()
