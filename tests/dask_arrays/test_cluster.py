"""The pyramid example, and its cluster of worker processes on loopback."""

import runpy
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client

import conv_ops as co

EXAMPLE = Path(__file__).parents[2] / "examples" / "zarr_pyramid.py"


def test_a_small_run_of_the_example(tmp_path):
    command = [sys.executable, EXAMPLE, "--side=512", "--chunk=128", f"--folder={tmp_path}"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("a worker") == 4
    assert run.stdout.endswith("The pyramids are equal.\n")
    assert not any(tmp_path.iterdir())


def test_halos_and_shuffles_between_processes_on_loopback():
    def calls(x):
        values, indices = co.max_pool(x, 3, stride=2, padding=1, return_indices=True)
        cols = co.im2col(x, 3, padding=2, pad_mode="wrap")
        return (
            co.max_unpool(values, indices, x.shape),
            co.col2im(cols, x.shape, padding=2, pad_mode="wrap"),
            co.adaptive_avg_pool(x, (7, 5)),
        )

    x = np.ma.masked_equal(np.random.default_rng(0).integers(9, size=(40, 50)), 0)
    with runpy.run_path(str(EXAMPLE))["cluster"]("1GiB") as cluster, Client(cluster) as client:
        assert set(client.run(co.get_num_threads).values()) == {1}
        found = dask.compute(*calls(da.from_array(x, 17, asarray=False)))
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        assert {one.laddr.ip for p in processes for one in p.net_connections()} == {"127.0.0.1"}
    for ours, expected in zip(found, calls(x), strict=True):
        assert ours.tolist() == expected.tolist()
