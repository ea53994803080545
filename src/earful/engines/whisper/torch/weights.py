"""Whisper's weights on the GPUs, and how many rows each worker gets there."""

import gc
import logging

import torch

from earful.engines.whisper.torch.network import Network, row_bytes
from earful.engines.whisper.torch.runtime import TorchRuntime, is_out_of_memory
from earful.errors import ModelError
from earful.host.resources import usable_cores, usable_memory_bytes
from earful.models.whisper.checkpoint import Checkpoint
from earful.settings import EngineSettings

log = logging.getLogger(__name__)

_MAX_ROWS = {"cuda": 128, "mps": 32, "cpu": 16}
# The rest is for activations, and for a second model during a swap.
_CACHE_SHARE_OF_FREE_MEMORY = 0.4
_TO_INSTALL = {
    "cuda": "install NVIDIA's driver and a CUDA build of PyTorch",
    "metal": "Metal needs a Mac with Apple silicon",
}


def choose_devices(settings: EngineSettings) -> list[torch.device]:
    found = []
    if settings.gpu in ("auto", "cuda"):
        found = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    if settings.gpu in ("auto", "metal") and not found and torch.backends.mps.is_available():
        found = [torch.device("mps")]
    if not found and settings.gpu in _TO_INSTALL:
        raise ModelError(f"--gpu {settings.gpu} found no device: {_TO_INSTALL[settings.gpu]}")
    return settings.chosen_among(found)


class TorchWeights:
    """With no devices it runs on the CPU, which is how it is tested."""

    def __init__(
        self, checkpoint: Checkpoint, settings: EngineSettings, devices: list[torch.device]
    ) -> None:
        devices = devices or [torch.device("cpu")]
        self._kind = devices[0].type
        dtype = torch.float32 if settings.precision == "float32" else torch.float16
        if self._kind == "cpu":
            torch.set_num_threads(settings.threads or usable_cores())
            dtype = torch.float32
        self.workers = max(settings.workers, len(devices))
        self._networks = [Network(checkpoint, device, dtype) for device in devices]
        self._row_bytes = row_bytes(checkpoint.dimensions, dtype)
        self._given_rows: dict[int, int] = {}
        names = (torch.cuda.get_device_name(d) if d.type == "cuda" else str(d) for d in devices)
        precision = str(dtype).removeprefix("torch.")
        self.description = f"Whisper on {', '.join(names)} through PyTorch, {precision}"

    def new_runtime(self, worker_index: int) -> TorchRuntime:
        """A worker that needs a second runtime ran out of memory, and gets half its rows."""
        network = self._networks[worker_index % len(self._networks)]
        sharers = -(-self.workers // len(self._networks))
        budget_bytes = _free_bytes(network.device) * _CACHE_SHARE_OF_FREE_MEMORY / sharers
        rows = min(_MAX_ROWS[self._kind], int(budget_bytes / self._row_bytes))
        rows = max(1, min(rows, self._given_rows.get(worker_index, 2 * rows) // 2))
        while True:
            try:
                runtime = TorchRuntime(network, rows)
            except RuntimeError as error:
                if rows == 1 or not is_out_of_memory(error):
                    raise
                rows //= 2
            else:
                log.info("worker %d batches up to %d windows", worker_index, rows)
                self._given_rows[worker_index] = rows
                return runtime

    def close(self) -> None:
        self._networks = []
        gc.collect()
        if self._kind != "cpu":
            getattr(torch, self._kind).empty_cache()


def _free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
    return usable_memory_bytes() // 2
