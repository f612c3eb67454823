"""Cases for the plans' rarer paths, which random cases seldom reach."""

import math
import random
from itertools import permutations

from conv_ops.testing import Case, Indices, Sample

LAST = {"channels_last": True}
LAYOUTS = ["".join(order) for order in permutations("ncko")]
PAD_MODES = ("edge", "reflect", "symmetric", "wrap")


def with_gradient(x, kernel, **geometry):
    forward = Case("max_pool", x, kernel, return_indices=True, **geometry)
    shape = forward.run("reference")[1].shape
    size = x.shape[1:-1] if geometry.get("channels_last") else x.shape[2:]
    grad = Sample(shape, x.dtype)
    return [forward, Case("max_pool_backward", grad, Indices(forward), size, kernel, **geometry)]


def _teams():
    long = (1, 2, 150_001)
    yield from with_gradient(Sample(long, "float32", "ties"), long[2:])
    yield from with_gradient(Sample((1, 50, 50, 64), "float16", "nan"), (50, 50), **LAST)
    yield Case("adaptive_avg_pool", Sample((1, 1, 512, 512), "float32", "positive"), (1, 1))
    yield Case("adaptive_avg_pool", Sample((1, 2, 401, 403), "float32"), (2, 1))
    yield Case("adaptive_avg_pool", Sample((3, 40, 7, 7), "bfloat16"), (1, 1))
    yield Case("adaptive_avg_pool_backward", Sample((3, 5, 1, 1), "float32"), (7, 7))
    yield Case("avg_pool", Sample(long, "int64", "huge"), long[2:], dtype="int64")
    yield Case("avg_pool", Sample(long, "float32", "nan"), long[2:], nan_policy="omit")
    yield Case("lp_pool", Sample(long, "float64", "huge"), long[2:], p=3)
    yield Case("lp_pool", Sample((2, 8), "float64", [1e-300]), (4,), p=0.001)
    yield Case("min_pool", Sample((2, 3, 40, 64), "uint8", "huge"), (20, 64))


def _tiles():
    x = Sample((2, 3, 16, 32), "float32", "special")
    yield from with_gradient(x, (3, 3), stride=2, padding=1)
    yield from with_gradient(Sample((1, 9, 9, 16), "bfloat16", "ties"), (3, 3), stride=1, **LAST)
    yield Case("max_pool", x, (5, 5), stride=1, padding=2, nan_policy="omit")
    yield Case("avg_pool", x, (5, 5), stride=1, padding=2, nan_policy="omit", divisor="padded")
    yield Case("avg_pool", Sample((1, 1, 9, 13), "uint8"), (3, 3), stride=1, dtype="uint8")
    yield Case("im2col", Sample((1, 3, 32, 128), "float16", "bits"), (16, 16), stride=16)
    yield Case("lp_pool_backward", Sample((2, 3, 8, 16), "float32"), x, (2, 2), p=math.inf)
    forward = Case("max_pool", x, (3, 3), stride=1, padding=1, return_indices=True)
    yield Case("max_unpool", Sample(x.shape, "float32"), Indices(forward), (16, 32))


def _ranks():
    for name in ("median_pool", "mode_pool"):
        yield Case(name, Sample((1, 2, 12, 12), "float32", "ties"), (7, 7), stride=1, padding=3)
        yield Case(name, Sample((1, 2, 20, 20), "int64", "huge"), (9, 10), stride=3, padding=2)
    yield Case("median_pool", Sample((2, 300), "float16", "nan"), (90,), nan_policy="omit")


def _vast_padding():
    for mode in ("constant", *PAD_MODES):
        geometry = {"stride": 2**40 - 1, "padding": 2**40, "pad_mode": mode}
        yield Case("im2col", Sample((2, 5), "float32"), (2,), **geometry)
        yield Case("col2im", Sample((2, 2, 3), "float32"), (5,), **geometry)
    yield from with_gradient(Sample((1, 2, 5), "float32"), (2**40,), padding=2**39 - 1, stride=1)
    yield Case("max_pool", Sample((2, 0), "float32"), (2,), padding=1)


def _depthwise():
    for dtype, last in (("float32", False), ("float16", True)):
        x = Sample((2, 12, 12, 8) if last else (2, 8, 12, 12), dtype)
        weight, bias = Sample((3, 3, 1, 8) if last else (8, 1, 3, 3), dtype), Sample((8,), dtype)
        options = {"groups": 8, "padding": 1, "channels_last": last}
        yield Case("conv", x, weight, bias, **options)
        yield Case("conv", x, weight, stride=2, pad_mode="reflect", **options)
        yield Case("conv_transpose", x, weight, bias, stride=2, **options)


def rare_cases():
    return [*_teams(), *_tiles(), *_ranks(), *_vast_padding(), *_depthwise()]


def tile_cases(seed, count):
    """Planes large enough for deep tiles, with sizes that they seldom divide."""
    pick = random.Random(seed).choice
    for _ in range(count):
        rank, last = pick((1, 2, 2, 2, 3)), pick((False, True))
        size = tuple(pick((7, 8) if rank == 3 else (9, 12, 14, 16, 21)) for _ in range(rank))
        batch, channels = pick((1, 2, 4)), pick((1, 3, 4, 6, 8))
        kernel = tuple(pick((2, 3) if rank == 3 else (1, 2, 3, 3, 5)) for _ in size)
        geometry = {
            "stride": tuple(pick((1, 1, 2, 3)) for _ in size),
            "dilation": pick((1, 1, 1, 2)),
            "padding": tuple(pick((0, taps // 2, taps // 2)) for taps in kernel),
            "channels_last": last,
        }
        shape = (batch, *size, channels) if last else (batch, channels, *size)
        x = Sample(shape, pick(("float32", "float16", "float64")), pick(("ties", "plain")))
        pooled = Sample(Case("max_pool", x, kernel, **geometry).run("reference").shape, x.dtype)
        columns = {"layout": pick(("ncko", "nokc", "nock", "ckno")), **geometry}
        forward = Case("im2col", x, kernel, **columns)
        fold = Case("col2im", Sample(forward.run("reference").shape, x.dtype), size, **columns)
        counts = tuple(pick((1, 2, 5, 11, 30)) for _ in size)
        adapted = Case("adaptive_max_pool", x, counts, return_indices=True, channels_last=last)
        shares = Sample((batch, *counts, channels) if last else (batch, channels, *counts), x.dtype)
        weight = Sample((*kernel, 1, channels) if last else (channels, 1, *kernel), x.dtype)
        yield from pick(
            (
                [forward, fold],
                with_gradient(x, kernel, **geometry),
                [
                    adapted,
                    Case("adaptive_avg_pool_backward", shares, size, channels_last=last),
                    *(
                        Case(name, shares, Indices(adapted), size, channels_last=last)
                        for name in ("adaptive_max_pool_backward", "max_unpool")
                    ),
                ],
                [Case(name, x, kernel, **geometry) for name in ("min_pool", "avg_pool", "lp_pool")],
                [
                    Case("avg_pool_backward", pooled, size, kernel, **geometry),
                    Case("lp_pool_backward", pooled, x, kernel, **geometry),
                ],
                [
                    Case("conv", x, weight, groups=channels, **geometry),
                    Case("conv_transpose", pooled, weight, groups=channels, **geometry),
                ],
            )
        )


def layout_cases():
    for layout in LAYOUTS:
        for last in (False, True):
            x = Sample((2, 6, 8, 8) if last else (2, 8, 6, 8), "float32")
            options = {"layout": layout, "padding": 1, "channels_last": last}
            forward = Case("im2col", x, (3, 3), **options)
            yield forward
            yield Case(
                "col2im", Sample(forward.run("reference").shape, "float32"), (6, 8), **options
            )
