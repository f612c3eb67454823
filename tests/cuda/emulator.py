"""Compile the plugin's kernels with g++, and run them on host memory."""

import ctypes
import re
import subprocess
from pathlib import Path

from conv_ops_cuda.compiler import KERNELS

SHIM = Path(__file__).parent / "shim"
# A GPU faults on a misaligned access, and its compiler assumes that signed numbers never overflow.
SANITIZERS = (
    "-fsanitize=address,alignment,signed-integer-overflow,shift-exponent,integer-divide-by-zero",
    "-fno-sanitize-recover=all",
)
_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-pipe", "-w", "-fno-exceptions")
_LARGEST_GRID = (2**31 - 1, 65_535)
_BATCH = 100


class Emulator:
    """The kernels compiled so far, in `folder`."""

    def __init__(self, folder, flags=()):
        self.folder, self.flags = Path(folder), flags
        self.kernels = {}
        #: If set, only this many blocks at each end of a grid run.
        self.outer_blocks = None
        self._threads = self._library("threads", SHIM / "threads.cpp", "-O1")

    def compile(self, sources):
        """Compile programs ahead of use, which is quicker than one at a time."""
        sources = [source for source in dict.fromkeys(sources) if source not in self.kernels]
        for start in range(0, len(sources), _BATCH):
            batch, name = sources[start : start + _BATCH], f"kernels{len(self.kernels)}"
            path = self.folder / f"{name}.cpp"
            path.write_text("".join(map(_wrapped, range(len(batch)), batch)))
            includes = (
                f"-I{SHIM}",
                f"-I{KERNELS}",
                "-include",
                "cuda.h",
                "-include",
                "numbers.cuh",
            )
            library = self._library(name, path, *includes, *self.flags, self._threads._name)
            for number, source in enumerate(batch):
                sizes = getattr(library, f"sizes{number}")
                sizes.restype = ctypes.POINTER(ctypes.c_int)
                self.kernels[source] = getattr(library, f"thread{number}"), sizes()

    def launch(self, source, grid, threads, parameters):
        """Run a kernel, given the bytes of each parameter."""
        self.compile([source])
        body, sizes = self.kernels[source]
        assert sizes[: len(parameters) + 1] == [*map(len, parameters), 0]
        assert all(0 < size <= most for size, most in zip(grid, _LARGEST_GRID, strict=True))
        buffers = [ctypes.create_string_buffer(data, len(data) + 16) for data in parameters]
        addresses = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
        cooperates = re.search(r"\bTEAM = (?!1;)", source) is not None
        (blocks, rows), outer = grid, self.outer_blocks
        spans = (
            [(0, outer), (blocks - outer, blocks)] if outer and blocks > outer else [(0, blocks)]
        )
        for first, stop in spans:
            self._threads.run_blocks(body, addresses, first, stop, rows, threads, cooperates)

    def _library(self, name, source, *flags):
        path = self.folder / f"{name}.so"
        done = subprocess.run(["g++", *_FLAGS, source, *flags, "-o", path], capture_output=True)
        assert done.returncode == 0, done.stderr.decode()[:5000]
        return ctypes.CDLL(str(path))


def kernel_name(source):
    """Return the name of a program's kernel."""
    return re.search(r"<(\w+)\.cu>", source)[1]


def _wrapped(number, source):
    """Keep a program's names to itself, and export a way to call it."""
    name, space = kernel_name(source), f"program{number}"
    macros = re.findall(r"#define (\w+)", source)
    return f"""
        #undef KERNEL
        #define KERNEL void
        namespace {{ namespace {space} {{
        {source.removeprefix("#include <numbers.cuh>")}
        }} }}
        {"".join(f"#undef {macro}{chr(10)}" for macro in macros)}
        extern "C" void thread{number}(void** values) {{ call_kernel({space}::{name}, values); }}
        extern "C" const int* sizes{number}() {{ return parameter_sizes({space}::{name}); }}
    """
