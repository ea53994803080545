"""Chooses among the devices that transcribe-cpp can use."""

from earful.errors import ModelError
from earful.host.transcribe_cpp import library
from earful.request.settings import EngineSettings

_TO_INSTALL = {
    "cuda": "build transcribe-cpp-native from source with CUDA, or use --gpu vulkan",
    "vulkan": "install a Vulkan driver (on Debian, mesa-vulkan-drivers or the GPU maker's)",
    "metal": "Metal needs a Mac with Apple silicon",
}


def choose_devices(settings: EngineSettings) -> list[library.BackendDevice]:
    """The GPUs to run on. An empty list means the CPU."""
    gpus = [device for device in library.backends() if device.device_type in ("gpu", "igpu")]
    gpus.sort(key=lambda device: (device.device_type != "gpu", device.kind == "vulkan"))
    if settings.gpu == "auto":
        best = [(device.kind, device.device_type) for device in gpus[:1]]
        if settings.device is None:
            return [device for device in gpus if (device.kind, device.device_type) in best]
        found = [device for device in library.backends() if best and device.kind == best[0][0]]
    else:
        found = [device for device in library.backends() if device.kind == settings.gpu]
    if not found and settings.gpu in _TO_INSTALL:
        raise ModelError(f"--gpu {settings.gpu} found no device: {_TO_INSTALL[settings.gpu]}")
    return settings.chosen_among(found)
