"""The choice among GPUs. The list of devices is made up, since the test machine has no GPU."""

from types import SimpleNamespace

import pytest

from earful import ModelError, OptionError
from earful.engines.gguf import devices
from earful.pools.ray import replica
from earful.request.settings import EngineSettings

DEVICES = {
    "cpu": ("cpu", "cpu"),
    "integrated": ("vulkan", "igpu"),
    "vulkan": ("vulkan", "gpu"),
    "cuda0": ("cuda", "gpu"),
    "cuda1": ("cuda", "gpu"),
}


@pytest.fixture
def choose(monkeypatch):
    def among(names, **flags):
        present = [
            SimpleNamespace(name=name, kind=DEVICES[name][0], device_type=DEVICES[name][1])
            for name in names.split()
        ]
        monkeypatch.setattr(devices.library, "backends", lambda: present)
        return " ".join(device.name for device in devices.choose_devices(EngineSettings(**flags)))

    return among


@pytest.mark.parametrize(
    ("present", "flags", "chosen"),
    [
        ("cpu", {}, ""),
        ("cpu integrated", {}, "integrated"),
        ("cpu integrated vulkan", {}, "vulkan"),
        ("cpu integrated vulkan", {"device": 0}, "integrated"),
        ("cpu vulkan cuda0 cuda1", {}, "cuda0 cuda1"),
        ("cpu vulkan cuda0 cuda1", {"device": 1}, "cuda1"),
        ("cpu vulkan cuda0 cuda1", {"gpu": "vulkan"}, "vulkan"),
        ("cpu vulkan cuda0 cuda1", {"gpu": "none"}, ""),
    ],
)
def test_the_best_kind_is_chosen_unless_a_flag_says_otherwise(choose, present, flags, chosen):
    assert choose(present, **flags) == chosen


def test_a_gpu_that_is_not_there_is_explained(choose):
    with pytest.raises(ModelError, match="install a Vulkan driver"):
        choose("cpu cuda0", gpu="vulkan")
    with pytest.raises(OptionError, match="the last GPU is 1"):
        choose("cpu cuda0 cuda1", device=2)


@pytest.mark.parametrize(
    ("given", "seen"), [("1", "1"), ("0,2", "0,2"), ("", None), ("GPU-a", None)]
)
def test_a_ray_replica_shows_vulkan_only_its_own_gpus(monkeypatch, given, seen):
    environment = {"CUDA_VISIBLE_DEVICES": given}
    monkeypatch.setattr(replica, "os", SimpleNamespace(environ=environment))
    monkeypatch.setattr(
        replica, "load_model", lambda *_: environment.get("GGML_VK_VISIBLE_DEVICES")
    )
    monkeypatch.setattr(replica, "LocalPool", lambda at_load: at_load)
    assert replica.Replica("any", EngineSettings())._pool == seen
