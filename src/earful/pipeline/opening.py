"""Opens a model, with the smaller ones that the pipeline needs beside it."""

from earful.audio.vad import open_vad_model
from earful.pools.base import Pool
from earful.pools.opening import open_model
from earful.pools.residency import Residency, Resident
from earful.pools.worker import StepObserver
from earful.request.settings import ClusterSettings, EngineSettings
from earful.speakers.loading import open_voice_models


def open_pool(
    model: str,
    settings: EngineSettings,
    observe_step: StepObserver = lambda size: None,
    cluster: ClusterSettings | None = None,
    resident: Resident | None = None,
) -> Pool:
    open_vad_model(settings.vad_model)  # a bad one should stop the start, not each request
    if settings.speaker_model:
        open_voice_models(settings.speaker_model, may_download=True)
    return open_model(model, settings, observe_step, cluster, resident or Resident(Residency()))
