"""Memory and processor time: what is refused, what stays flat, and what Ctrl-C stops.

Time is the process's own, which other load on the machine does not change.
"""

import pytest

pytestmark = pytest.mark.resources

SMALL = "np.ones((1, 1, 9, 9), 'f4')"
ONE = "np.ones((1, 1, 1, 1), 'f4')"
INDEX = "np.zeros((1, 1, 1, 1), int)"
OVERSIZED = [
    "co.im2col(np.ones((1, 1, 2000, 2000), 'f4'), N // 2000 % 500 + 31, padding='same')",
    f"co.im2col({SMALL}, 3, padding=N)",
    f"co.im2col({SMALL}, N, padding=N, pad_mode='reflect')",
    f"co.col2im({SMALL}[..., :1, :1], (N, N), stride=N)",
    f"co.max_pool({SMALL}, 3, padding=N, return_indices=True)",
    f"co.avg_pool({SMALL}.astype('u1'), 3, padding=N, divisor=2, dtype='uint8')",
    f"co.sum_pool({SMALL} * 1j, 3, padding=N)",
    f"co.lp_pool({SMALL}, 3, padding=N)",
    f"co.median_pool({SMALL}, 3, padding=N, pad_mode='edge')",
    f"co.mode_pool({SMALL}, N, stride=1, padding=N - 1)",
    f"co.min_pool(np.ma.masked_equal({SMALL}, 1), 3, padding=N)",
    f"co.adaptive_avg_pool({SMALL}, N)",
    f"co.adaptive_max_pool_backward({ONE}, {INDEX}, (N, N))",
    f"co.avg_pool_backward({ONE}, (N, N), N)",
    f"co.max_pool_backward({ONE}, {INDEX}, (N, N), N)",
    f"co.max_unpool({ONE}, {INDEX}, (N, N))",
    f"co.conv({SMALL}, np.ones((2, 1, 3, 3), 'f4'), padding=N)",
    f"co.conv_transpose({SMALL}, {ONE}, stride=N // 16)",
]


def refuses(calls, capped):
    import re
    import resource
    import time

    import numpy as np

    import conv_ops as co

    co.max_pool(np.ones((999, 999)), 2)
    if capped:
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 2**28,) * 2)
    faults = []
    for call in calls[not capped :]:
        for n in (2**16, 2**31, 2**59) if capped else (2**22,):
            start = time.process_time()
            try:
                outcome = eval(call, {"co": co, "np": np, "N": n}).shape
            except Exception as error:
                outcome = repr(error)
            clear = re.match(r"MemoryError.* [\d,]+ bytes.*iter_im2col", str(outcome))
            if not clear or time.process_time() - start > 1:
                faults.append((call, n, outcome, time.process_time() - start))
    assert not faults, "\n".join(map(str, faults))


@pytest.mark.parametrize("capped", [True, False])
def test_oversized_results_are_refused_at_once(isolated, capped):
    isolated(refuses, OVERSIZED, capped)


def runs_out_of_scratch():
    import resource

    import numpy as np

    import conv_ops as co

    x = np.random.default_rng(0).random(2**23)
    co.median_pool(x[: 2**20], 3)
    size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + 2**23, resource.RLIM_INFINITY))
    try:
        co.median_pool(x, x.size)
    except MemoryError as error:
        print(error)
    resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
    assert co.median_pool(x, x.size) == np.median(x)


def test_failed_scratch_is_a_memory_error_and_the_next_call_works(isolated):
    assert "could not allocate its working memory" in isolated(runs_out_of_scratch)


def pools_with_a_vast_window():
    import time

    import numpy as np

    import conv_ops as co

    x = np.random.default_rng(0).permutation(40 * 50).reshape(1, 1, 40, 50).astype(np.float64)
    answers = {
        co.max_pool: x.max(),
        co.min_pool: 0,
        co.sum_pool: x.sum(),
        co.avg_pool: x.mean(),
        co.lp_pool: np.linalg.norm(x),
        co.median_pool: np.median(x),
        co.mode_pool: 0,
    }
    start = time.process_time()
    for kernel in (10**6 + 1, 2**31 + 1, 2**60 - 1):
        for stride in (7, kernel):
            window = {"kernel": kernel, "stride": stride, "padding": "same"}
            for pool, answer in answers.items():
                np.testing.assert_allclose(pool(x, **window), answer)
            y, indices = co.max_pool(x, **window, return_indices=True)
            grad, size = np.ones_like(y), x.shape[2:]
            assert co.max_pool_backward(grad, indices, size, **window).flat[x.argmax()] == y.size
            np.testing.assert_allclose(co.avg_pool_backward(grad, size, **window), y.size / x.size)
            slopes = co.lp_pool_backward(grad, x, **window)
            np.testing.assert_allclose(slopes, y.size * x / np.linalg.norm(x))
    assert time.process_time() - start < 2


def test_a_window_far_larger_than_the_data_costs_no_more_than_the_data(isolated):
    isolated(pools_with_a_vast_window)


def peak_growth():
    from pathlib import Path

    import numpy as np

    import conv_ops as co

    def kibibytes(field):
        return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0])

    co.set_num_threads(2)
    faults = []
    for shape, last in (((1, 1, 2048, 2048), False), ((2, 256, 256, 32), True)):
        x = np.random.default_rng(0).random(shape, np.float32)
        size = shape[1:3] if last else shape[2:]
        window = {"stride": 2, "padding": 1, "channels_last": last}
        y, indices = co.max_pool(x, 3, return_indices=True, **window)
        filters = np.ones((3, 3, 1, 32) if last else (1, 1, 3, 3), np.float32)
        pools = (co.max_pool, co.min_pool, co.avg_pool, co.sum_pool, co.lp_pool, co.median_pool)
        for function, arguments, options in [
            *[(pool, (x, k), window) for pool in (*pools, co.mode_pool) for k in (3, 9)],
            (co.max_pool, (x, 3), window | {"return_indices": True}),
            (co.im2col, (x, 3), window | {"pad_mode": "reflect"}),
            (co.col2im, (co.im2col(x, 3, **window), size), window | {"reduce": "mean"}),
            (co.max_pool_backward, (y, indices, size, 3), window),
            (co.avg_pool_backward, (y, size, 3), window),
            (co.lp_pool_backward, (y, x, 3), window),
            (co.max_unpool, (y, indices, size), {"channels_last": last}),
            (co.adaptive_avg_pool, (x, 100), {"channels_last": last}),
            (co.conv, (x, filters), window | {"groups": filters.shape[-1] if last else 1}),
        ]:
            Path("/proc/self/clear_refs").write_text("5")
            before = kibibytes("VmRSS:")
            result = function(*arguments, **options)
            results = result if isinstance(result, tuple) else [result]
            extra = (kibibytes("VmHWM:") - before) * 1024 - sum(one.nbytes for one in results)
            if extra > x.nbytes / 4:
                faults.append((function.__name__, arguments[-1], shape, extra))
            del result, results
    assert not faults, faults


def test_extra_memory_is_a_small_part_of_one_image(isolated):
    # Freed memory goes straight back to the system, so that reuse cannot hide a large buffer.
    isolated(peak_growth, MALLOC_MMAP_THRESHOLD_="65536")


def growth_over_changing_shapes(calls):
    import random
    import resource

    import numpy as np

    import conv_ops as co

    rng, data = random.Random(0), np.ones(2**17, np.float32)
    functions = (co.im2col, co.max_pool, co.avg_pool, co.median_pool, co.lp_pool, co.mode_pool)
    functions += (co.adaptive_max_pool, lambda x, k: co.col2im(co.im2col(x, k), x.shape[1:]))

    def peak_after(count):
        for _ in range(count):
            shape = (rng.randint(1, 9), rng.randint(5, 24), rng.randint(5, 24))
            kernel = (rng.randint(1, 5), rng.randint(0, 5))
            try:
                rng.choice(functions)(np.ndarray(shape, np.float32, data), kernel)
            except ValueError:
                assert 0 in kernel
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    warm = peak_after(10_000)
    print(peak_after(calls) - warm)


@pytest.mark.parametrize("calls", [40_000, pytest.param(1_000_000, marks=pytest.mark.large)])
def test_memory_stays_flat(isolated, calls):
    assert int(isolated(growth_over_changing_shapes, calls, timeout=900)) < 1500  # KiB


def interrupts(calls):
    import mmap
    import signal
    import time

    import numpy as np

    import conv_ops as co

    def zeros(*shape, dtype="f4"):
        """An array that takes no memory until it is written."""
        size, no_reserve = int(np.prod(shape)) * np.dtype(dtype).itemsize, 0x4000
        return np.ndarray(shape, dtype, mmap.mmap(-1, size, mmap.MAP_PRIVATE | no_reserve))

    def give_up(*_):
        raise KeyboardInterrupt

    signal.signal(signal.SIGPROF, give_up)
    co.set_num_threads(2)
    faults, names = [], {"co": co, "np": np, "zeros": zeros, "N": 2**16}
    names["noise"] = np.random.default_rng(0).random((2000, 2000))
    for call in calls:
        start = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, 0.1)
        try:
            eval(compile(call, "call", "eval"), names)
            faults.append((call, "ended too soon"))
        except KeyboardInterrupt:
            if time.process_time() - start > 2:
                faults.append((call, time.process_time() - start))
        signal.setitimer(signal.ITIMER_PROF, 0)
    assert not faults, "\n".join(map(str, faults))
    assert (co.sum_pool(np.ones((2000, 2000)), 2) == 4).all()


LONG_CALLS = [
    "co.im2col(zeros(N, N), 2, stride=64, dilation=32, padding=32)",
    "co.im2col(zeros(N // 4, N // 4), 3, padding=1, out=zeros(3, 3, N // 4, N // 4))",
    "co.col2im(zeros(9, 9, N // 8, N // 8), (N // 8, N // 8), padding=4)",
    "co.col2im(zeros(256, 256, 256, 256), (511, 511), reduce='mean')",
    *(f"co.{name}_pool(zeros(N, N), 64)" for name in ("max", "avg", "lp", "median", "mode")),
    *(f"co.{name}_pool(zeros(N, N), N)" for name in ("min", "sum", "lp")),
    "co.max_pool(zeros(N, N), 64, return_indices=True)",
    "co.max_pool(zeros(N, N), N, return_indices=True)",
    "co.avg_pool(zeros(N, N), (N, N - 1), nan_policy='omit')",
    "co.max_pool(zeros(N * N), N * N, return_indices=True)",
    "co.adaptive_avg_pool(zeros(N, N), 7)",
    "co.adaptive_max_pool(zeros(N, N), 2)",
    "co.median_pool(noise, 501, stride=1)",
    "co.mode_pool(noise, 501, stride=1)",
    "co.median_pool(np.broadcast_to(noise, (16, 2000, 2000)), (16, 2000, 2000))",
    "co.mode_pool(np.multiply.outer([1, 3, 5, 7, 11, 13], noise), (6, 2000, 2000))",
    "co.max_pool(noise, 901, stride=1, return_indices=True)",
    "co.lp_pool_backward(noise[:1100, :1100], noise, 901, stride=1, p=3)",
    "co.lp_pool_backward(noise[:1100, :1100], noise, 901, stride=1, p=np.inf)",
    "co.avg_pool_backward(zeros(4096, 4096), (4096, 4096), 4999, stride=1, padding='same')",
    "co.max_pool_backward(zeros(N // 2, N // 2), zeros(N // 2, N // 2, dtype='i8'),"
    " (1, 1), N // 2, stride=1, padding=N // 2 - 1)",
    "co.max_unpool(zeros(N // 2, N), zeros(N // 2, N, dtype='i8'), (9, 9))",
    "co.conv(noise[None, None], noise[None, None, :501, :501])",
    "co.conv(zeros(1, 64, 2000, 2000), np.ones((64, 64, 9, 9), 'f4'))",
    "co.conv_transpose(noise[None, None], noise[None, None, :501, :501])",
    "co.conv_backward(noise[None, None, :1500, :1500], noise[None, None],"
    " noise[None, None, :501, :501])",
]


def test_ctrl_c_stops_every_long_call(isolated):
    isolated(interrupts, LONG_CALLS)
