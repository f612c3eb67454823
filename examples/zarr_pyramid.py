"""Build an image pyramid (mean) and a label pyramid (mode) from Zarr arrays that outsize memory.

    python examples/zarr_pyramid.py [--side 32768] [--memory 300MiB] [--folder /somewhere/roomy]

Runs on a local Dask cluster that listens on loopback only. Prints the time and the workers' peak
memory for conv_ops and for dask.array.coarsen, and checks that their pyramids are equal. The
default run needs 8 GiB of temporary disk space.
"""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np
import zarr
from dask.utils import format_bytes, parse_bytes
from distributed import Client, LocalCluster

import conv_ops as co

WORKERS, LEVELS = 2, 5


def mode_of_four(blocks, axis=None):
    """The most frequent of each 2 x 2 block, or the smallest of a tie, in plain NumPy."""
    if axis is None:  # coarsen asks for the dtype this way
        return blocks
    a, b, c, d = (blocks[:, row, :, column] for row, column in np.ndindex(2, 2))
    a, b, c, d = np.minimum(a, b), np.maximum(a, b), np.minimum(c, d), np.maximum(c, d)
    a, c, b, d = np.minimum(a, c), np.maximum(a, c), np.minimum(b, d), np.maximum(b, d)
    b, c = np.minimum(b, c), np.maximum(b, c)  # now sorted
    return np.where((a == b) | (b == c), b, np.where(c == d, c, a))


HALVINGS = {
    ("image", "conv_ops"): lambda x: co.avg_pool(x, 2, dtype=x.dtype),
    ("image", "coarsen"): lambda x: (
        da.coarsen(np.mean, x, {0: 2, 1: 2}, dtype="f4").round().astype(x.dtype)
    ),
    ("labels", "conv_ops"): lambda x: co.mode_pool(x, 2),
    ("labels", "coarsen"): lambda x: da.coarsen(mode_of_four, x, {0: 2, 1: 2}),
}


def save(levels, folder):
    """Write arrays to Zarr in one pass. No compression, so that the pooling is what is timed."""
    targets = [
        zarr.create_array(
            folder / name, shape=x.shape, chunks=x.chunksize, dtype=x.dtype, compressors=None
        )
        for name, x in levels.items()
    ]
    da.store(list(levels.values()), targets, lock=False)


def cluster(memory):
    """Start worker processes that can be reached from this machine alone."""
    return LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=memory,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health page, not a dashboard
    )


def peak_memory():
    """Return the most bytes that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def pyramid(base, halve):
    """Return each level by name, still lazy."""
    levels = {}
    for number in range(1, LEVELS + 1):
        base = levels[str(number)] = halve(base)
    return levels


def main(folder, side, chunk, memory):
    random = da.random.default_rng(0)
    noise = random.integers(0, 2**16, (side, side), np.uint16, chunks=chunk)
    # Not in this process, since on Linux each worker would inherit its peak.
    with cluster(memory) as workers, Client(workers):
        save({"image": noise, "labels": noise % 5}, folder)
    print(
        f"Each input is {format_bytes(noise.nbytes)}: {noise.nbytes / (WORKERS * memory):.1f} "
        f"times the limit of {WORKERS} workers with {format_bytes(memory)} each."
    )
    for (name, library), halve in HALVINGS.items():
        # Fresh workers each time, so that each has a peak of its own.
        with cluster(memory) as workers, Client(workers) as client:
            base = da.from_zarr(folder / name)
            client.run(halve(base[:2, :2]).compute, scheduler="sync")  # imports are not timed
            start = time.perf_counter()
            save(pyramid(base, halve), folder / f"{name}-{library}")
            seconds, peak = time.perf_counter() - start, max(client.run(peak_memory).values())
        print(f"{name:7}{library:9}{seconds:6.2f} s, peak {format_bytes(peak)} a worker")
    for name in ("image", "labels"):
        for level in map(str, range(1, LEVELS + 1)):
            ours, theirs = (folder / f"{name}-{one}" / level for one in ("conv_ops", "coarsen"))
            assert (da.from_zarr(ours) == da.from_zarr(theirs)).all().compute(), (name, level)
    print("The pyramids are equal.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=32768, help="a multiple of the chunk")
    parser.add_argument("--chunk", type=int, default=2048, help=f"a multiple of {2**LEVELS}")
    parser.add_argument("--memory", type=parse_bytes, default="300MiB", help="of each worker")
    parser.add_argument("--folder", help="where to make the temporary arrays")
    options = parser.parse_args()
    if (
        options.chunk <= 0
        or options.side <= 0
        or options.chunk % 2**LEVELS
        or options.side % options.chunk
    ):
        parser.error(f"--side must be a multiple of --chunk, and that of {2**LEVELS}, for coarsen")
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        main(Path(scratch), options.side, options.chunk, options.memory)
