"""Turns what a user calls a model into a pool."""

from collections.abc import Callable

from earful.engines.families import find_model, load_model
from earful.models.store.locate import blaming_model
from earful.pools.base import Pool
from earful.pools.local import LocalPool
from earful.pools.residency import Resident
from earful.pools.worker import StepObserver
from earful.settings import ClusterSettings, EngineSettings


def open_model(
    model: str,
    settings: EngineSettings,
    observe_step: StepObserver,
    cluster: ClusterSettings | None,
    resident: Resident,
) -> Pool:
    return resident.open(model, _loader(model, settings, observe_step, cluster))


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
