"""Every supplier of the operations, for comparison with numpy."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

from earful.kernels.native.build import zig_cc
from earful.kernels.native.library import Team, built_library
from earful.kernels.native.operations import NativeOperations
from earful.kernels.native.paths import runnable_paths
from earful.kernels.native.program import Program
from earful.kernels.reference import NumpyOperations
from earful.kernels.torch.operations import TorchOperations
from tests import programs
from tests.kernels.outside import OutsideLibrary, OutsideProgram, compile_runner

EMULATED = [
    f"{path}-emulated"
    for path in ("amx", "avx512", "avx512bw", "avxvnni", "i8mm", "neon")
    if path not in runnable_paths()
]
BUILDS = [*runnable_paths(), *EMULATED, "sanitized"]
SANITIZERS = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")

# An outside build starts a process for each example.
few_examples = settings(max_examples=15, suppress_health_check=list(HealthCheck))


def in_process(path, helpers=1, callers=1):
    library = built_library(path)
    return NativeOperations(Program(library, Team(library, helpers, callers)))


def needs_folder(folder):
    return folder if Path(folder).is_dir() else programs.skip_except_in_ci(f"{folder} is missing")


def outside(build, file):
    if "avx2" not in runnable_paths():
        pytest.skip("these builds are set up for machines with AVX2")
    path = build.removesuffix("-emulated")
    if path in ("neon", "i8mm"):
        runner = compile_runner(file, zig_cc(path, "aarch64-linux-gnu.2.17"), path, "-s")
        return [
            programs.needs_program("qemu-aarch64"),
            "-L",
            needs_folder("/usr/aarch64-linux-gnu"),
            runner,
        ]
    if build.endswith("-emulated"):
        needs_folder("/usr/include/simde")
        flags = ["-DEMULATED", "-DUNROLLED=", "-O1", "-mavx2", "-mfma", "-Wno-psabi"]
        return [compile_runner(file, [programs.needs_program("gcc")], path, *flags)]
    flags = [*SANITIZERS, "-DUNROLLED=", "-O1", "-mavx2", "-mfma"]
    return [compile_runner(file, [programs.needs_program("gcc")], "avx2", *flags)]


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    made = {}

    def operations_of(build):
        if build in runnable_paths():
            return in_process(build)
        if build not in made:
            made[build] = OutsideLibrary(*outside(build, tmp_path_factory.mktemp(build) / "runner"))
        return NativeOperations(OutsideProgram(made[build], team=None))

    return operations_of


@pytest.fixture(scope="module", params=BUILDS)
def native(request, builds):
    """The C kernels: each path that this CPU runs, the others emulated, and one with sanitizers."""
    return builds(request.param)


@pytest.fixture(scope="module", params=[*BUILDS, "torch"])
def supplier(request, builds):
    if request.param == "torch":
        return TorchOperations(torch.device("cpu"), torch.float32)
    return builds(request.param)


def assert_like_numpy(operations, compute, seed, int8_error=1e-4):
    """`compute` takes operations and a source of noise, and gives tensors.

    Errors are relative to the size of each whole row, since that is what 8 bits can promise.
    """

    def results(own):
        random = np.random.default_rng(seed)
        return own.fetch(compute(own, lambda *shape: random.standard_normal(shape, np.float32)))

    tolerance = int8_error if isinstance(operations, NativeOperations) else 1e-4
    for found, expected in zip(results(operations), results(NumpyOperations()), strict=True):
        assert found.shape == expected.shape
        errors, sizes = (np.sqrt(np.square(x).mean(axis=1)) for x in (found - expected, expected))
        assert (errors <= tolerance * np.maximum(sizes, 1)).all()
