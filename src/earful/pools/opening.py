"""Turns what a user calls a model into a pool."""

import contextlib
from collections.abc import Callable

from earful.engines.families import find_model, load_model
from earful.errors import ModelError, quoted
from earful.models.store.locate import AUTO_DETECTOR, AUTO_MAIN, blaming_model, is_auto
from earful.pools.auto.pool import AutoPool
from earful.pools.auto.route import Parts
from earful.pools.base import Pool
from earful.pools.local import LocalPool
from earful.pools.on_demand import OnDemandPool
from earful.pools.residency import Resident
from earful.pools.worker import StepObserver
from earful.request.settings import ClusterSettings, EngineSettings


def open_model(
    model: str,
    settings: EngineSettings,
    observe_step: StepObserver,
    cluster: ClusterSettings | None,
    resident: Resident,
) -> Pool:
    def open_part(source: str, on_demand: bool = False) -> OnDemandPool:
        return resident.open(source, _loader(source, settings, observe_step, cluster), on_demand)

    if not is_auto(model):
        return open_part(model)
    whisper = open_part(settings.auto_fallback, on_demand=True)
    can = whisper.capabilities
    if not (can.language_hint and can.detects_language and len(can.languages) > 1):
        named = quoted(settings.auto_fallback, 200)
        raise ModelError(f"--auto-fallback must be a multilingual Whisper, not {named}", "model")
    with contextlib.ExitStack() as on_failure:
        detector = on_failure.enter_context(contextlib.closing(open_part(AUTO_DETECTOR)))
        parakeet = open_part(AUTO_MAIN)
        on_failure.pop_all()
    return AutoPool(Parts(detector, parakeet, whisper))


def _loader(
    model: str,
    settings: EngineSettings,
    observe_step: StepObserver,
    cluster: ClusterSettings | None,
) -> Callable[[], Pool]:
    """Downloads the model now, so that no later load has to. Ray's replicas fetch their own."""
    if cluster and cluster.ray:
        from earful.pools.ray.deployment import Deployment
        from earful.pools.ray.pool import RayPool

        return lambda: RayPool(Deployment(model, settings, cluster))
    with blaming_model(model):
        path = find_model(model).absolute()
    return lambda: LocalPool(load_model(model, settings, path), observe_step)
