"""Checks all three families on PyTorch against transformers, and times them, with random weights.

It needs no network and no install: PYTHONPATH=src python -m benchmarks.gpu
"""

import argparse
import gc

import torch

from benchmarks.common.measure import report, run_parts
from benchmarks.gpu import parakeet, voxtral, whisper
from earful.kernels.torch.devices import choose_devices
from earful.request.settings import EngineSettings

device = next(iter(choose_devices(EngineSettings())), torch.device("cpu"))
report("device", torch.cuda.get_device_name(device) if device.type == "cuda" else device)
torch.backends.cudnn.allow_tf32 = False  # float32 must mean it, for the comparison
torch.backends.cuda.enable_cudnn_sdp(False)  # as the server does
torch.set_grad_enabled(False)


def part(family):
    def run(arguments):
        family.run(device, [torch.float32, torch.float16], arguments.small)
        gc.collect()  # the next family needs the memory

    return run


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--small", action="store_true", help="sizes that suit a CPU")
run_parts(parser, {"whisper": part(whisper), "parakeet": part(parakeet), "voxtral": part(voxtral)})
