"""Forks, threads, other libraries and the limits that a process is given."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import conv_ops as co
from conv_ops import _limits


def children_compute(method, parent_uses):
    import multiprocessing

    import numpy as np

    x = np.arange(2.0**20).reshape(1024, 1024)
    if parent_uses == "torch":
        import torch

        torch.set_num_threads(2)
        torch.nn.functional.max_pool2d(torch.ones(8, 8, 128, 128), 2)
    else:
        import conv_ops as co

        co.max_pool(x, 2)
    # By name, so that after torch the child is the first to import conv_ops.
    job = "(co := __import__('conv_ops')).max_pool(x, 2), co.get_num_threads()"
    with multiprocessing.get_context(method).Pool(1) as pool:
        pooled, threads = pool.apply(eval, (job, {"x": x}))
    assert np.array_equal(pooled, x[1::2, 1::2])
    print(threads)


@pytest.mark.parametrize(
    ("method", "parent_uses", "threads"),
    [
        ("fork", "conv_ops", "1"),
        ("fork", "torch", "1"),
        ("forkserver", "conv_ops", "1"),
        ("spawn", "conv_ops", "2"),
    ],
)
def test_children(isolated, method, parent_uses, threads):
    assert isolated(children_compute, method, parent_uses, CONV_OPS_NUM_THREADS="2") == threads


def forks_beside_busy_threads():
    import os
    import threading

    import numpy as np

    import conv_ops as co

    x, done = np.ones((600, 600)), threading.Event()

    def work():
        while not done.is_set():
            co.sum_pool(x, 3)

    # The first fork comes while the threads are still looking for plugins.
    for _ in range(2):
        threading.Thread(target=work).start()
    try:
        for _ in range(20):
            if not (child := os.fork()):
                os._exit(int(co.sum_pool(x, 2).min()))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4
    finally:
        done.set()


def test_fork_while_other_threads_are_in_a_call(isolated):
    isolated(forks_beside_busy_threads, timeout=40)


def loads_data(first):
    __import__(first)
    from functools import partial

    import torch

    import conv_ops as co

    images = torch.rand(4, 3, 512, 512)
    expected = torch.nn.functional.max_pool2d(images, 2)
    assert torch.equal(co.max_pool(images, 2), expected)
    pool = partial(co.max_pool, kernel=(2, 2))
    loader = torch.utils.data.DataLoader(images, None, num_workers=2, collate_fn=pool)
    assert torch.equal(torch.stack(list(loader)), expected)


@pytest.mark.parametrize("first", ["torch", "conv_ops"])
def test_data_loader_workers_in_either_import_order(isolated, first):
    isolated(loads_data, first)


def test_many_python_threads():
    x = np.random.default_rng(0).normal(size=(2, 3, 200, 200)).astype(np.float32)
    functions = (co.max_pool, co.avg_pool, co.median_pool, co.im2col, co.lp_pool)

    def call(number):
        # Enough shapes that the caches fill and empty while other threads read them.
        part = x if number % 50 < 5 else x[..., : 3 + number % 47, : 3 + number % 43].copy()
        return hash(functions[number % 5](part, 3, stride=2).tobytes())

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(16) as executor:
            together = list(executor.map(call, range(3000)))
    finally:
        sys.setswitchinterval(interval)
    assert together == list(map(call, range(3000)))


def threads_used(setting):
    import os

    import numpy as np

    if setting == "affinity before":
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    import conv_ops as co

    if setting == "affinity after":
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    if setting.startswith("set"):
        co.set_num_threads(3)
    if setting.endswith("threadpoolctl"):
        import threadpoolctl

        threadpoolctl.threadpool_limits(1, "openmp")
    before = len(os.listdir("/proc/self/task"))
    co.max_pool(np.ones((2000, 2000)), 3)
    print(co.get_num_threads(), 1 + len(os.listdir("/proc/self/task")) - before)


@pytest.mark.parametrize(
    ("setting", "variables", "threads"),
    [
        ("set", {}, 3),
        ("", {"CONV_OPS_NUM_THREADS": "5"}, 5),
        ("", {"OMP_NUM_THREADS": "1"}, 1),
        ("affinity before", {}, 1),
        ("affinity after", {}, 1),
        ("threadpoolctl", {}, 1),
        ("set, then threadpoolctl", {"OMP_NUM_THREADS": "2"}, 1),
    ],
)
def test_thread_limits_hold_for_the_threads_really_started(isolated, setting, variables, threads):
    assert isolated(threads_used, setting, **variables) == f"{threads} {threads}"


def threads_under_a_quota(limits_file, root):
    import importlib.util
    import sys

    spec = importlib.util.spec_from_file_location("conv_ops._limits", limits_file)
    limits = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(limits)
    limits._CGROUP_ROOT, limits._OWN_CGROUPS = root, f"{root}/own"
    import conv_ops as co

    print(co.get_num_threads(), limits.cpu_quota(), limits.memory_limit())


VERSION_1 = {
    "own": "4:memory:/a/b\n2:cpu,cpuacct:/a/b\n0::/",
    "cpu/a/cpu.cfs_quota_us": "50000",
    "cpu/a/cpu.cfs_period_us": "100000",
    "cpu/a/b/cpu.cfs_quota_us": "-1",
    "cpu/a/b/cpu.cfs_period_us": "100000",
    "memory/a/b/memory.limit_in_bytes": "1000000",
}
VERSION_2 = {
    "own": "0::/a/b",
    "a/cpu.max": "max 100000",
    "a/b/cpu.max": "100000 100000",
    "a/memory.max": "1000000",
    "a/b/memory.max": "max",
}
IN_A_CONTAINER = {"own": "0::/outside", "cpu.max": "20000 100000", "memory.max": "1000000"}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2, IN_A_CONTAINER])
def test_control_groups(isolated, tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert isolated(threads_under_a_quota, _limits.__file__, os.fspath(tmp_path)) == "1 1 1000000"


def leaves_settings_alone():
    import ctypes
    import os
    import signal
    import sys
    import warnings

    import numpy as np

    openmp, tiny = ctypes.CDLL("libgomp.so.1"), np.float32(1e-40)

    def settings():
        return (
            *(dict(os.environ), os.sched_getaffinity(0), os.getpriority(os.PRIO_PROCESS, 0)),
            *(openmp.omp_get_max_threads(), openmp.omp_get_dynamic()),
            *(sys.getswitchinterval(), sys.getdlopenflags(), sys.getrecursionlimit()),
            *(np.geterr(), np.random.get_state()[1].tobytes(), list(warnings.filters)),
            getattr(sys, "_is_gil_enabled", bool)(),
            [signal.getsignal(number) for number in signal.valid_signals()],
            # The rounding mode, and whether subnormal numbers are flushed to zero.
            *(ctypes.CDLL("libm.so.6").fegetround(), (tiny * np.float32(1)).tobytes()),
            np._core.multiarray.get_handler_name(np.empty(10**6)),
        )

    before = settings()
    import conv_ops as co

    co.set_num_threads(3)
    for function in (co.im2col, co.max_pool, co.avg_pool, co.lp_pool, co.median_pool):
        function(np.ones((900, 900), np.float32), 3)
    assert settings() == before


def test_no_process_wide_setting_changes(isolated):
    isolated(leaves_settings_alone)
