"""Runs programs in runner.c, for the builds that Python cannot load here."""

import re
import struct
import subprocess

import numpy as np

from earful.kernels.native.build import SOURCES, WARNINGS, source_arguments
from earful.kernels.native.library import Layout
from earful.kernels.native.program import Buffer, Program

OPERATIONS = [
    name
    for source in sorted(SOURCES.glob("*.c"))
    for name in re.findall(r"EXPORT bool (\w+)\(Team", source.read_text())
]


def compile_runner(file, compiler, path, *flags):
    runner = [__file__.replace("outside.py", "runner.c"), f"-DOPERATIONS={','.join(OPERATIONS)}"]
    command = [*compiler, *WARNINGS, *source_arguments(path), *runner, f"-I{SOURCES}", *flags]
    subprocess.run([*command, "-pthread", "-lm", "-o", file], check=True)
    return str(file)


class OutsideLibrary:
    def __init__(self, *command):
        self.command = command
        self.layout = Layout(*np.frombuffer(self.run("layout", len(Layout._fields)), int).tolist())

    def head_of(self, operation):
        return struct.pack("q", OPERATIONS.index(operation))

    def run(self, *arguments, fed=b""):
        done = subprocess.run([*self.command, *map(str, arguments)], input=fed, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout


class OutsideProgram(Program):
    """Sends every array that the instructions point into, and takes their new contents back."""

    def new(self, *shape):
        """Exactly as large as it must be, so that a sanitizer sees any step past its end."""
        return Buffer(np.full(shape, np.nan, np.float32))

    def scratch(self, size_bytes):
        return Buffer(np.full(size_bytes, 0xAB, np.uint8))

    def execute(self, code, kept):
        arrays = _outermost(own for each in kept for own in getattr(each, "buffers", [each]))
        fed = [struct.pack("q", len(arrays))]
        fed += [struct.pack("q", own.array.nbytes) + own.array.tobytes() for own in arrays]
        words = np.frombuffer(code, int).reshape(-1, 1 + self.library.layout.max_arguments)
        starts = np.array([own.address for own in arrays])
        index = np.searchsorted(starts, words, side="right") - 1
        offsets = words - np.where(index < 0, 0, starts[index])  # plain numbers are below them all
        fed += [struct.pack("2q", *words.shape), np.stack([index, offsets], axis=2).tobytes()]
        reply, at = self.library.run(fed=b"".join(fed)), 8
        for own in arrays:
            if own.array.flags.writeable:
                own.array.flat = np.frombuffer(reply, own.array.dtype, own.array.size, at)
            at += own.array.nbytes
        return struct.unpack_from("q", reply)[0]


def _outermost(buffers):
    """By address, without the buffers that are parts of others."""
    found, end = [], 0
    for own in sorted(buffers, key=lambda own: (own.address, -own.array.nbytes)):
        if own.address >= end:
            found.append(own)
            end = own.address + own.array.nbytes
    return found
