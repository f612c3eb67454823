"""The thread count that every library shares, and a description of the machine."""

import os
import platform
from importlib.metadata import version
from pathlib import Path

import cv2
import threadpoolctl
import torch

import conv_ops as co
from conv_ops._cpu import isa

_PEERS = "numpy torch onnxruntime opencv-python-headless scipy scikit-image jax dask".split()


def threads() -> int:
    """The threads that each contender may use."""
    return co.get_num_threads()


def cores() -> int:
    """The logical cores that this process may run on."""
    return len(os.sched_getaffinity(0))


def use_threads(count: int) -> None:
    """Hold every library to `count` threads. JAX reads its setting once, on first use."""
    os.environ["PJRT_NPROC"] = str(count)
    threadpoolctl.threadpool_limits(count)
    co.set_num_threads(count)
    torch.set_num_threads(count)
    cv2.setNumThreads(count)


def describe() -> dict[str, str]:
    """What a reader needs to repeat a run."""
    return {
        "Processor": f"{_processor()}, {cores()} logical cores",
        "Threads": str(threads()),
        "Instruction set": isa.active(),
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "conv_ops": f"{co.__version__}, backend {os.environ.get('CONV_OPS_BACKEND') or 'default'}",
        "Peers": ", ".join(f"{name} {version(name)}" for name in _PEERS),
    }


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
