"""Choose the row kernels for this processor's instruction set."""

import os
from importlib import import_module

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #define HAS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))
    #define HAS_AVX512 (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))
    #else
    #define HAS_AVX2 0
    #define HAS_AVX512 0
    #endif
    """
    const bint HAS_AVX2, HAS_AVX512

NAMES = ("baseline", "avx2", "avx512")

cdef const RowKernels* kernels
cdef str active_name


cdef const RowKernels* row_kernels() noexcept nogil:
    return kernels


def supported():
    """Return the instruction sets that this processor runs, slowest first."""
    return NAMES[:1 + HAS_AVX2 + (HAS_AVX2 and HAS_AVX512)]


def active():
    """Return the instruction set in use."""
    return active_name


def select(ceiling):
    """Use the best instruction set up to `ceiling`. No kernel may be running."""
    global kernels, active_name
    if ceiling.lower() not in NAMES:
        raise ValueError(f"CONV_OPS_ISA={ceiling!r} is unknown; set it to one of {NAMES}")
    active_name = NAMES[min(NAMES.index(ceiling.lower()), len(supported()) - 1)]
    kernels = <const RowKernels*><size_t>import_module(f"conv_ops._cpu.rows.{active_name}").address


select(os.environ.get("CONV_OPS_ISA") or "avx512")
