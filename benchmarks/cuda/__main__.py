"""The command line."""

import argparse
import re
import sys
from importlib import import_module

import torch

import conv_ops as co

from . import __doc__ as description
from . import cudnn, problems, report
from .measure import Device, measure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cuda", description=description)
    parser.add_argument("--only", default="", metavar="PATTERN", help="run the cases that match")
    parser.add_argument("--seed", type=int, default=0, help="draw other fresh shapes")
    parser.add_argument("--sweep", type=int, metavar="N", help="time N random calls beside a copy")
    options = parser.parse_args()
    seed, count = options.seed, options.sweep
    tasks = problems.drawn(count, seed) if count else problems.standard(seed)
    if not (chosen := [task for task in tasks if re.search(options.only, task.label)]):
        parser.error(f"--only {options.only!r} matches no case")
    reasons = {record.name: record.reason for record in co.backends()}
    if reason := reasons.get("cuda", "the cuda plugin is not installed"):
        sys.exit(f"Cannot run: {reason}")
    if not torch.cuda.is_available():
        sys.exit("Cannot run: this build of torch has no GPU")
    try:
        with_cudnn = bool(cudnn.library())
    except RuntimeError as error:
        with_cudnn = False
        print(f"cuDNN is left out: {error}")
    cupy, rows = import_module("cupy"), []
    device = Device(cupy, "cuda", cupy.from_dlpack, torch.from_dlpack)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, CuPy {cupy.__version__}\n")
    print(report.HEADER)
    for task in chosen:
        rows.append(measure(task, device, with_peers=not count, with_cudnn=with_cudnn))
        print(report.table_line(rows[-1]), flush=True)
        cupy.get_default_memory_pool().free_all_blocks()
        torch.cuda.empty_cache()
    print(f"\n{report.summary(rows)}")


if __name__ == "__main__":
    main()
