"""The plugin's own compile path, which needs NVRTC but no GPU."""

import re

import pytest

from conv_ops import testing
from conv_ops.testing import Case, Sample
from conv_ops_cuda import compiler

from . import stand_in
from .paths import rare_cases, with_gradient

ARCHITECTURES = (80, 90)


def common_cases(dtype, last):
    def image(channels, side):
        return Sample((1, side, side, channels) if last else (1, channels, side, side), dtype)

    place = {"channels_last": last}
    for kernel, stride, padding in ((2, 2, 0), (3, 2, 1), (3, 1, 1)):
        geometry = {"stride": stride, "padding": padding, **place}
        yield Case("max_pool", image(8, 16), kernel, **geometry)
        yield Case("avg_pool", image(8, 16), kernel, **geometry)
    geometry = {"stride": 2, "padding": 1, **place}
    yield from with_gradient(image(8, 16), (3, 3), **geometry)
    yield Case("avg_pool_backward", image(8, 8), (16, 16), 3, **geometry)
    yield Case("adaptive_avg_pool", image(64, 7), 1, **place)
    for kernel, stride in ((3, 1), (7, 2)):
        geometry = {"stride": stride, "padding": kernel // 2, **place}
        forward = Case("im2col", image(8, 16), kernel, **geometry)
        yield forward
        yield Case("col2im", Sample(forward.run("reference").shape, dtype), (16, 16), **geometry)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_common_shapes_stay_in_registers(dtype, last, architecture):
    for source in stand_in.programs_of(common_cases(dtype, last)):
        log = compiler.build(source, architecture, "--ptxas-options=-v").log
        assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", log)) == {"0"}, source + log


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_kernel_compiles(architecture):
    for source in stand_in.programs_of([*rare_cases(), *testing.cases(architecture, 40)]):
        assert compiler.build(source, architecture).code.startswith(b"\x7fELF")


def ptx_of(case, architecture=10_000):
    (source,) = stand_in.programs_of([case])
    return compiler.build(source, architecture).code.decode()


def test_a_gpu_newer_than_nvrtc_gets_ptx_that_keeps_subnormals():
    ptx = ptx_of(Case("avg_pool", Sample((8, 16), "float32"), (2, 2)))
    assert ".entry pool" in ptx and ptx.endswith("\0")
    # The one reciprocal is of a divisor, which is a whole number.
    assert "add.f32" in ptx and set(re.findall(r"\S*ftz\S*", ptx)) == {"rcp.approx.ftz.f32"}


def test_aligned_rows_move_sixteen_bytes_at_a_time():
    ptx = ptx_of(Case("im2col", Sample((8, 16), "float32"), (3, 3), padding=1))
    stores = re.findall(r"st\.global\.(\S+)", ptx)
    assert len(stores) == 9 and all(re.fullmatch(r"v4\..32|v2\..64", store) for store in stores)


def test_the_oldest_supported_gpu():
    (source,) = stand_in.programs_of([Case("max_pool", Sample((8, 16), "float16"), (2, 2))])
    assert compiler.build(source, 75).code.startswith(b"\x7fELF")


def test_a_compile_error_shows_the_log():
    with pytest.raises(RuntimeError, match="nonsense"):
        compiler.build("nonsense;", 90)


@pytest.mark.parametrize("stride", [1, 2])
def test_wide_dilation_gets_a_tile_of_one_position(stride):
    """A tile of several would try every row or window in the span."""
    x, geometry = Sample((1, 1, 8, 8), "float32"), {"padding": 3000, "dilation": 3000}
    cases = with_gradient(x, (3, 3), stride=stride, **geometry)
    for source in stand_in.programs_of(cases):
        assert "RUN = 1;" in source and ("DEPTH = 1;" in source or "<check_indices" in source)


def test_a_new_size_reuses_the_program():
    shapes = [(1, 3, 16, 32), (5, 64, 56, 56), (2, 7, 30, 224)]
    cases = [Case("max_pool", Sample(shape, "float32"), 3, stride=2, padding=1) for shape in shapes]
    assert len(stand_in.programs_of(cases)) == 1
