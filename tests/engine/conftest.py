import functools

import pytest

from earful.engines.whisper.engine import WhisperEngine
from earful.engines.whisper.onnx.runtime import OnnxWeights
from earful.engines.whisper.torch.weights import TorchWeights
from earful.models.store.locate import locate
from earful.models.whisper.from_hugging_face import read_whisper_folder
from earful.settings import EngineSettings

RUNTIMES = {"onnx": OnnxWeights, "torch": functools.partial(TorchWeights, devices=[])}


class Rig:
    """An engine, stepped by hand."""

    def __init__(self, runtime_name, model, precision="float32", fold=True):
        self.checkpoint = read_whisper_folder(locate(str(model)))
        weights = RUNTIMES[runtime_name](
            self.checkpoint, EngineSettings(precision=precision, threads=1)
        )
        self.runtime = weights.new_runtime(0)
        self.encoding_steps = {"onnx": 10, "torch": 2}[runtime_name]  # of tiny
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
