"""Compiles the C library, once for each path. setup.py runs this file, so it imports no Earful."""

import argparse
import hashlib
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).parent.parent / "c"
# For each kind of CPU, its paths from the fastest down, with the instructions that each may use.
PATHS = {
    "x86_64": {
        "amx": "x86_64_v4+avx512vnni+amx_tile+amx_int8",
        "avx512": "x86_64_v4+avx512vnni",
        "avx512bw": "x86_64_v4",
        "avxvnni": "x86_64+avx2+fma+avxvnni",
        "avx2": "x86_64+avx2+fma",
        "portable": "x86_64",
    },
    "aarch64": {
        "i8mm": "baseline+dotprod+i8mm",
        "neon": "baseline+dotprod",
        "portable": "baseline",
    },
}
# Without contraction, the compiler cannot round one copy of a loop differently from another.
FLAGS = ("-std=gnu11", "-O2", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing")
WARNINGS = ("-Wall", "-Wextra", "-Werror")
_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
_SUFFIXES = {"windows": ".dll", "macos": ".dylib", "linux": ".so"}


def own_architecture() -> str:
    machine = platform.machine().lower()
    return _ARCHITECTURES.get(machine, machine)


def own_target() -> str:
    """In zig's spelling. Old system versions keep a wheel usable on other machines."""
    libc = "gnu.2.17" if platform.libc_ver()[0] == "glibc" else "musl"
    systems = {"Windows": "windows-gnu", "Darwin": "macos.11.0", "Linux": f"linux-{libc}"}
    return f"{own_architecture()}-{systems.get(platform.system(), 'native')}"


def library_name(path: str, target: str) -> str:
    """It holds a digest of the sources, so that a library from older ones is never loaded."""
    digest = hashlib.sha256()
    for source in sorted(SOURCES.rglob("*.[ch]")):
        digest.update(source.read_bytes())
    suffix = next((own for system, own in _SUFFIXES.items() if system in target), ".so")
    return f"{path}-{digest.hexdigest()[:12]}{suffix}"


def paths_of(target: str) -> dict[str, str]:
    return PATHS.get(target.partition("-")[0], {"portable": "baseline"})


def zig_cc(path: str, target: str) -> list[str]:
    command = [sys.executable, "-m", "ziglang", "cc", "-target", target]
    # Building the compiler's support library would take most of the time, and Linux needs none.
    support = ["-rtlib=none"] if "linux-gnu" in target else []
    return [*command, f"-mcpu={paths_of(target)[path]}", *support]


def path_flags(path: str) -> list[str]:
    return [*FLAGS, f'-DVECTORS="vectors/{path}.h"']


def source_arguments(path: str) -> list[str]:
    return [*path_flags(path), *map(str, sorted(SOURCES.glob("*.c")))]


def build(folder: Path, target: str) -> None:
    """Leaves in `folder` only the libraries of the present sources. A failed compile raises."""
    paths = paths_of(target)
    files = {path: folder / library_name(path, target) for path in paths}

    def compile_path(path: str) -> None:
        output = ["-shared", "-s", "-fvisibility=hidden", "-pthread", "-o", str(files[path])]
        subprocess.run(
            [*zig_cc(path, target), *WARNINGS, *source_arguments(path), *output], check=True
        )

    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as threads:
        list(threads.map(compile_path, [path for path in paths if not files[path].exists()]))
    for other in set(folder.iterdir()) - set(files.values()):
        if other.suffix in (*_SUFFIXES.values(), ".lib"):
            other.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compiles the kernels.")
    parser.add_argument("--target", default=own_target(), help="in zig's spelling")
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent / "lib")
    arguments = parser.parse_args()
    build(arguments.folder, arguments.target)
