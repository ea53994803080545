"""Compiles the kernels for macOS and Windows, with warnings as errors.

It does not link them, because zig would first spend minutes on each system's C library.
`kernels/native/build.py --target TARGET FOLDER` does link them.
"""

import subprocess
import tempfile

from earful.kernels.native.build import SOURCES, WARNINGS, path_flags, zig_cc

for target, path in (("aarch64-macos.11.0", "neon"), ("x86_64-windows-gnu", "amx")):
    with tempfile.TemporaryDirectory() as folder:
        for source in SOURCES.glob("*.c"):
            flags = [*WARNINGS, *path_flags(path), "-pthread", "-c", source]
            subprocess.run([*zig_cc(path, target), *flags], cwd=folder, check=True)
    print(f"the {path} kernels compile for {target}")
