"""One model's Ray Serve application. Placement, routing, restarts and scaling are Ray's."""

import contextlib
import functools
import logging
import os
import re
import secrets
from dataclasses import replace
from types import ModuleType

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ["RAY_DISABLE_FAILURE_SIGNAL_HANDLER"] = "1"  # Ray's handler aborts on SIGTERM

import ray
from ray import cloudpickle, serve

from earful.errors import ModelError, quoted
from earful.host.files import cleaning_up
from earful.host.threads import in_background
from earful.pools.ray.replica import Replica
from earful.request.settings import ClusterSettings, EngineSettings
from earful.window import Priority

_OWN_ERROR = re.compile(r"ModelError: (cannot use model [^\n]*)")
_rays_unregister = cloudpickle.unregister_pickle_by_value


def _unregister_if_registered(module: ModuleType) -> None:
    """Whenever Serve makes a settings object, it adds one of its modules to a global set and then
    removes it. If two threads do so at once, the second removal would fail, and with it a load.
    """
    with contextlib.suppress(ValueError, KeyError):
        _rays_unregister(module)  # type: ignore[no-untyped-call]


cloudpickle.unregister_pickle_by_value = _unregister_if_registered


@functools.cache
def _connect(address: str) -> None:
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        serve.start(proxy_location="Disabled")  # Earful serves HTTP itself
    except (ConnectionError, ValueError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"cannot reach Ray at {quoted(address)}: {cause}") from None
    logging.getLogger("ray.serve").setLevel(logging.ERROR)


class Deployment:
    def __init__(self, model: str, engine: EngineSettings, cluster: ClusterSettings) -> None:
        _connect(str(cluster.ray))
        # The autoscaler sees a backlog only if replicas get more windows than their target.
        self.windows_a_replica = cluster.ray_batch + cluster.ray_batch // 4 + 1
        self._name = f"earful-{secrets.token_hex(4)}"
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(self._delete)
        self._cleanup.enter_context(cleaning_up(self._delete))
        deployment = serve.deployment(
            name="replica",
            ray_actor_options={"num_cpus": cluster.ray_cpus, "num_gpus": cluster.ray_gpus},
            # Room for every priority, so that none waits behind another in Ray's own queue.
            max_ongoing_requests=len(Priority) * self.windows_a_replica,
            autoscaling_config={
                "min_replicas": cluster.ray_min_replicas,
                "max_replicas": max(cluster.ray_min_replicas, cluster.ray_max_replicas),
                "target_ongoing_requests": cluster.ray_batch,
                "upscale_delay_s": cluster.ray_upscale_delay,
                "look_back_period_s": 15,
            },
            health_check_period_s=2,  # our /health goes by what Ray knows of the replicas
            max_constructor_retry_count=2,
            logging_config={"enable_access_log": False},
        )(Replica)
        gpu = engine.gpu if cluster.ray_gpus else "none"
        own = replace(engine, threads=engine.threads or cluster.ray_cpus, gpu=gpu)
        run = functools.partial(
            serve.run, deployment.bind(model, own), name=self._name, route_prefix=None
        )
        try:
            self.handle = in_background(run, "deploy").result(cluster.ray_start_timeout)
        except Exception as error:
            with self._cleanup:
                application = serve.status().applications.get(self._name)
                reports = application.deployments.values() if application else ()
                raise _explained(error, "".join(r.message for r in reports), model) from None

    def count_replicas(self) -> int:
        application = serve.status().applications.get(self._name)
        if application is None:
            raise LookupError("its Ray Serve application was deleted")
        states = (
            pair for d in application.deployments.values() for pair in d.replica_states.items()
        )
        return sum(count for state, count in states if state == "RUNNING")

    def close(self) -> None:
        self._cleanup.close()

    def _delete(self) -> None:
        """Replicas outlive this process unless deleted. The wait is short: Ray may be gone."""
        with contextlib.suppress(Exception):
            in_background(lambda: serve.delete(self._name), "delete").result(5)


def _explained(error: Exception, report: str, model: str) -> ModelError:
    if own := _OWN_ERROR.search(report):
        return ModelError(own[1], "model")
    cause = (
        "none was ready in time (--ray-start-timeout); has the cluster room for them?"
        if isinstance(error, TimeoutError)
        else (report or str(error)).strip().rpartition("\n")[2]
    )
    return ModelError(f"cannot start replicas of {quoted(model, 200)}: {cause}", "model")
