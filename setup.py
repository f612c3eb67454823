"""Builds the Cython extensions, the row kernels once for each instruction set."""

import os
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

CPU = Path("conv_ops/_cpu")
# No contraction into fused multiply-adds, so that every code path rounds alike.
FLAGS = [
    "-std=c++17",
    "-g0",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
]
FLAGS += ["-fwrapv", "-fvisibility=hidden", "-Wno-psabi", "-Wno-array-bounds"]
# Generic tuning spills addresses to vector registers, where they queue behind the arithmetic.
AVX2 = ["-mtune=znver3", "-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2"]
INSTRUCTION_SETS = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64"):
    AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
    # That tuning would otherwise copy a vector in halves.
    AVX512 += ["-mprefer-vector-width=512"]
    INSTRUCTION_SETS |= {"avx2": AVX2, "avx512": AVX512}
CHECKED = os.environ.get("CONV_OPS_BUILD_CHECKED") == "1"
# Cython checks no pointer or C array, so the compiler does.
SANITIZERS = ["-fsanitize=address,undefined"] * CHECKED
# Checks as calls, not inline, compile several times faster.
CHECKS = ["-O1", "-g1", "--param=asan-instrumentation-with-call-threshold=0"]
# Integer lanes are meant to wrap, but a driver's offsets never are.
DRIVER_FLAGS = ["-fno-wrapv" if CHECKED else "-O2"]


def extension(source, flags=DRIVER_FLAGS):
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        language="c++",
        include_dirs=[str(CPU), "conv_ops/include", numpy.get_include()],
        depends=["setup.py", *map(str, CPU.parent.rglob("*.h"))],
        define_macros=[("NPY_TARGET_VERSION", "NPY_1_25_API_VERSION")],
        extra_compile_args=[*FLAGS, *flags, *SANITIZERS, *CHECKS * CHECKED],
        extra_link_args=[*SANITIZERS],
    )


def row_kernels(name, flags):
    always_inline = "-DCYTHON_INLINE=inline __attribute__((always_inline))"
    if CHECKED:
        # Specialised copies, each with its own checks, would take many minutes to compile.
        return extension(CPU / "rows" / f"{name}.pyx", ["-fno-inline", *flags])
    # The loops are vectorised by hand; the compiler's own copies would only add build time.
    tuning = ["-O2", "-fpeel-loops", "-fno-tree-vectorize", always_inline]
    # Past 100 loops in a function, GCC stops allocating registers loop by loop.
    tuning += ["--param=ira-max-loops-num=9999", "-Wno-unused-command-line-argument"]
    return extension(CPU / "rows" / f"{name}.pyx", [*tuning, *flags])


class BuildExtensions(build_ext):
    def finalize_options(self):
        if self.editable_mode:
            # Share the wheel's folder, so that neither build repeats the other's work.
            self.build_lib = f"build/lib.{sysconfig.get_platform()}-{sys.implementation.cache_tag}"
        super().finalize_options()
        self.parallel = self.parallel or min(os.cpu_count() or 1, 8)

    def build_extensions(self):
        (threads,) = (one for one in self.extensions if one.name.endswith(".parallel"))
        if self.has_openmp():
            threads.extra_compile_args.append("-fopenmp")
            threads.extra_link_args.append("-fopenmp")
        else:
            self.warn("this compiler has no OpenMP, so conv_ops will run on one thread")
        super().build_extensions()

    def has_openmp(self):
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.cpp")
            probe.write_text("#include <omp.h>\nint probe() { return omp_get_max_threads(); }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_shared_object(
                    objects, "probe.so", folder, extra_postargs=["-fopenmp"], target_lang="c++"
                )
            except (CompileError, LinkError):
                return False
        return True


extensions = [row_kernels(name, flags) for name, flags in INSTRUCTION_SETS.items()]
extensions += [
    extension(source)
    for source in sorted(CPU.parent.rglob("*.pyx"))
    if source.parent.name != "rows"
]
directives = {
    "language_level": 3,
    "cdivision": True,
    "cpow": True,
    "boundscheck": CHECKED,
    "wraparound": False,
    "freethreading_compatible": True,
}
setup(
    ext_modules=cythonize(extensions, build_dir="build", compiler_directives=directives),
    cmdclass={"build_ext": BuildExtensions},
)
