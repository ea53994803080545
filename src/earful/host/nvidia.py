"""What NVIDIA's cards and drivers need of the libraries that use them."""

import subprocess
from collections.abc import MutableMapping

# PyTorch 2.11 to 2.14 is built for CUDA 13.0 and 12.6. Cards are known by their compute capability.
_MAXWELL, _TURING, _BLACKWELL = 5.0, 7.5, 10.0
_DRIVER_FOR_CUDA_13, _DRIVER_FOR_CUDA_12 = 580, 525
_QUERY = ("nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader")


def torch_advice() -> str:
    """What would let PyTorch use this machine's first card."""
    try:
        listed = subprocess.run(_QUERY, capture_output=True, text=True, timeout=10).stdout
        capability, driver = listed.splitlines()[0].split(",")
        return _advice_for(float(capability), int(driver.partition(".")[0]))
    except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):
        return "install NVIDIA's driver and a CUDA build of PyTorch"


def _advice_for(capability: float, driver: int) -> str:
    if capability < _MAXWELL:
        return "no build of PyTorch supports a card this old, so try --gpu vulkan"
    is_new = capability >= _BLACKWELL or (capability >= _TURING and driver >= _DRIVER_FOR_CUDA_13)
    build, least = ("cu130", _DRIVER_FOR_CUDA_13) if is_new else ("cu126", _DRIVER_FOR_CUDA_12)
    update = f"update NVIDIA's driver from {driver} to {least} or later, and " * (driver < least)
    return f"{update}install the {build} wheel of PyTorch 2.13"


def hide_the_same_gpus_from_vulkan(environment: MutableMapping[str, str]) -> None:
    """Ray gives a process its GPUs through CUDA's variable, which ggml's Vulkan code ignores."""
    given = environment.get("CUDA_VISIBLE_DEVICES", "")
    if all(number.strip().isdigit() for number in given.split(",")):
        environment["GGML_VK_VISIBLE_DEVICES"] = given
