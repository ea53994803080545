"""A model's weights on the GPUs, and how many rows each worker gets there."""

import gc
import logging

import torch

from earful.host.resources import usable_cores
from earful.kernels.opening import Maker, Source, T
from earful.kernels.torch.devices import free_bytes
from earful.kernels.torch.operations import TorchOperations
from earful.request.settings import EngineSettings

log = logging.getLogger(__name__)

_MAX_ROWS = {"cuda": 128, "mps": 32, "cpu": 16}
# The rest is for activations, and for a second model during a swap.
_CACHE_SHARE_OF_FREE_MEMORY = 0.4


class TorchBackend:
    """With no devices it runs on the CPU, which is how it is tested."""

    def __init__(
        self, source: Source, settings: EngineSettings, devices: list[torch.device]
    ) -> None:
        devices = devices or [torch.device("cpu")]
        dtype = torch.float32 if settings.precision == "float32" else torch.float16
        if devices[0].type == "cpu":
            torch.set_num_threads(settings.threads or usable_cores())
            dtype = torch.float32
        # cuDNN builds a plan for each new shape of attention, which can take 0.4 s. Even bucketed,
        # ours have thousands of shapes. PyTorch's other fused kernel needs no plan.
        torch.backends.cuda.enable_cudnn_sdp(False)
        if len(devices) > 1:
            log.info("these GPUs share one Python process; with --ray each gets its own")
        self.workers = max(settings.workers or 1, len(devices))
        self.workers_share_cores = False
        self._operations = [TorchOperations(device, dtype) for device in devices]
        self._weights: list[dict[str, object]] = [{} for _ in devices]
        for name, parameter in source.parameters():
            for operations, weights in zip(self._operations, self._weights, strict=True):
                weights[name] = operations.prepare(parameter)
        self.measured = source.measure(self._operations[0], self._weights[0])
        names = (torch.cuda.get_device_name(d) if d.type == "cuda" else str(d) for d in devices)
        precision = str(dtype).removeprefix("torch.")
        self.description = f"{', '.join(names)} through PyTorch, {precision}"

    def new_worker(
        self, worker_index: int, cached_values: int, make: Maker[T], max_rows: int | None = None
    ) -> T:
        device_index = worker_index % len(self._operations)
        operations, weights = self._operations[device_index], self._weights[device_index]
        sharers = -(-self.workers // len(self._operations))
        budget_bytes = free_bytes(operations.device) * _CACHE_SHARE_OF_FREE_MEMORY / sharers
        row_bytes = cached_values * operations.dtype.itemsize
        rows = min(_MAX_ROWS[operations.device.type], int(budget_bytes / row_bytes))
        rows = max(1, min(rows, max_rows or rows))
        while True:
            try:
                made = make(operations, weights, rows)
            except RuntimeError as error:
                if rows == 1 or not operations.is_out_of_memory(error):
                    raise
                rows //= 2
            else:
                log.info("worker %d batches up to %d windows", worker_index, rows)
                return made

    def close(self) -> None:
        self._weights = []
        gc.collect()
        self._operations[0].rest()
