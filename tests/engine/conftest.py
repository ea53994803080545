import functools

import pytest

from earful.engines.families import read_model
from earful.engines.whisper.engine import WhisperEngine
from earful.engines.whisper.loading import load_whisper
from earful.models.store.locate import locate
from earful.request.settings import EngineSettings

# On the CPU, the precision chooses between our kernels and numpy.
RUNTIMES = {"cpu": "auto", "torch": "torch"}


class Rig:
    """An engine, stepped by hand."""

    def __init__(self, runtime_name, model, precision="float32", fold=True, **settings):
        path = locate(str(model))
        self.checkpoint = read_model(path)
        settings = {"engine": RUNTIMES[runtime_name], "gpu": "none", "threads": 1} | settings
        model = load_whisper(path, self.checkpoint, EngineSettings(precision=precision, **settings))
        self.runtime = model.new_runtime(0)
        self.encoding_steps = {"cpu": 10, "torch": 2}[runtime_name]  # of tiny
        self.engine = WhisperEngine(self.checkpoint, self.runtime, fold)

    def run(self, *windows):
        for key, window in enumerate(windows):
            self.engine.admit(key, window)
        return self.finish(range(len(windows)))

    def finish(self, keys):
        outcomes = {}
        while waiting := [key for key in keys if key not in outcomes]:
            outcomes |= self.engine.step(waiting)
        return [outcomes[key] for key in keys]


def token_ids(result):
    return [token.id for segment in result.segments for token in segment.tokens]


def text_of(result):
    return "".join(segment.text for segment in result.segments)


@pytest.fixture(scope="package", params=RUNTIMES)
def make_rig(request):
    return functools.cache(functools.partial(Rig, request.param))
