"""Turns what a user calls a model into its pools."""

import contextlib
from collections.abc import Callable

from earful.audio.vad import open_vad_model
from earful.engines.families import find_model, load_model
from earful.errors import ModelError, quoted
from earful.models.store.locate import AUTO_DETECTOR, blaming_model, is_auto
from earful.pools.base import Pool
from earful.pools.lineup import Lineup
from earful.pools.local import LocalPool
from earful.pools.on_demand import OnDemandPool
from earful.pools.residency import Residency, Resident
from earful.pools.worker import StepObserver
from earful.request.settings import ClusterSettings, EngineSettings
from earful.speakers.folder import check_voices
from earful.speakers.loading import open_voice_models
from earful.text.identifying import identifier
from earful.text.lexicon import frequencies


def open_model(
    model: str,
    settings: EngineSettings,
    observe_step: StepObserver = lambda size: None,
    cluster: ClusterSettings | None = None,
    resident: Resident | None = None,
) -> Lineup:
    open_vad_model(settings.vad_model)  # a bad one should stop the start, not each request
    if settings.speaker_model or settings.voices:
        voice_models = open_voice_models(settings.speaker_model, may_download=True)
        if settings.voices:
            check_voices(settings.voices, voice_models)
    resident = resident or Resident(Residency())

    def open_part(source: str, on_demand: bool = False) -> OnDemandPool:
        pool = resident.open(source, _loader(source, settings, observe_step, cluster), on_demand)
        if pool.capabilities.language_from_text:
            # Or the first request would hold up the event loop while they load.
            identifier()
            frequencies("en")
        return pool

    if not is_auto(model):
        return Lineup(open_part(model))
    whisper = open_part(settings.auto_fallback, on_demand=True)
    can = whisper.capabilities
    if not (can.language_hint and can.detects_language and len(can.languages) > 1):
        named = quoted(settings.auto_fallback, 200)
        raise ModelError(f"--auto-fallback must be a multilingual Whisper, not {named}", "model")
    with contextlib.ExitStack() as on_failure:
        detector = on_failure.enter_context(contextlib.closing(open_part(AUTO_DETECTOR)))
        parakeet = on_failure.enter_context(contextlib.closing(open_part(settings.auto_parakeet)))
        if not parakeet.capabilities.language_from_text:
            named = quoted(settings.auto_parakeet, 200)
            raise ModelError(f"--auto-parakeet must be a Parakeet TDT folder, not {named}", "model")
        on_failure.pop_all()
    return Lineup(parakeet, whisper, detector)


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
