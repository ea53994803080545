"""Chooses where a model runs. Each backend's imports wait until it is chosen."""

import importlib.util
import logging

from earful.errors import ModelError
from earful.host.resources import installed_gpu
from earful.kernels.interface import Backend, Source
from earful.settings import EngineSettings

log = logging.getLogger(__name__)

_INSTALL_TORCH = "install PyTorch, as in pip install '.[gpu]'"


def open_backend(family_name: str, source: Source, settings: EngineSettings) -> Backend:
    is_required = settings.gpu in ("cuda", "metal") or settings.engine == "torch"
    # PyTorch takes seconds to import, so it is not asked whether there is a GPU.
    is_wanted = is_required or (settings.gpu == "auto" and installed_gpu())
    if is_wanted and importlib.util.find_spec("torch"):
        from earful.kernels.torch.backend import TorchBackend, choose_devices

        if (devices := choose_devices(settings)) or settings.engine == "torch":
            return TorchBackend(source, settings, devices)
        log.warning("using the CPU: this build of PyTorch cannot use the %s", installed_gpu())
    elif is_required:
        raise ModelError(f"{family_name} on a GPU needs the gpu extra: {_INSTALL_TORCH}")
    elif is_wanted:
        log.warning("using the CPU; to use the %s, %s", installed_gpu(), _INSTALL_TORCH)
    from earful.kernels.cpu import CpuBackend

    return CpuBackend(source, settings)
