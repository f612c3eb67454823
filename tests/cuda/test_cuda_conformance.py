"""The shipped kernels, plans and launch code against the reference backend."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from conv_ops_cuda.compiler import KERNELS
from conv_ops_cuda.plans import geometry, ranks

from conv_ops import testing

from . import stand_in
from .emulator import kernel_name
from .paths import layout_cases, rare_cases, tile_cases


def check_all(cases):
    cases = list(cases)
    stand_in.compile_ahead(cases)
    for case in cases:
        testing.check_case(case, "cuda")


def test_conformance_suite(cp):
    count = 500 if cp is stand_in.cupy else 50
    stand_in.compile_ahead([*testing.known_cases(), *testing.cases(0, count)])
    assert testing.check_backend("cuda", seed=0, count=count).declined == 0


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(10, 30))
def test_random_cases(gpu, seed):
    """Most cases compile a kernel, so these are in parts that can run side by side."""
    check_all(testing.cases(seed, 100))


@pytest.mark.parametrize("seed", [1, 2])
def test_with_64_bit_indices(cp, monkeypatch, seed):
    monkeypatch.setattr(geometry, "_LARGEST_INT32_EXTENT", 0)
    check_all(testing.cases(seed, 75))


@pytest.mark.parametrize("part", range(2))
def test_rare_paths(cp, part):
    check_all(rare_cases()[part::2])


@pytest.mark.parametrize("seed", range(4))
def test_tiles(cp, seed):
    check_all(tile_cases(seed, 12))


@pytest.mark.gpu
@pytest.mark.parametrize("part", range(8))
def test_with_exact_allocations(gpu, part):
    """For compute-sanitizer, which cannot see an overrun within CuPy's pool."""
    with gpu.cuda.using_allocator(lambda size: gpu.cuda.MemoryPointer(gpu.cuda.Memory(size), 0)):
        check_all([*rare_cases(), *tile_cases(4, 20), *testing.cases(4, 60)][part::8])


def test_every_layout(cp):
    check_all(layout_cases())


def test_ranks_in_several_chunks(cp, monkeypatch):
    monkeypatch.setattr(ranks, "_CHUNK_VALUES", 1000)
    check_all(case for case in rare_cases() if case.function in ("median_pool", "mode_pool"))


def test_rare_paths_reach_every_kernel_and_stage():
    sources = stand_in.programs_of(rare_cases())
    assert set(map(kernel_name, sources)) == {path.stem for path in KERNELS.glob("*.cu")}
    for setting in ("(SPLIT)", "INTERLEAVED = 1", "DEPTH = 4", "SPREAD = 1", "Total = Wide"):
        assert any(setting in source for source in sources), setting


def run_under_sanitizers(test):
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    settings = {
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    target = f"{Path(__file__).with_name('sanitized.py')}::{test}"
    command = [sys.executable, "-P", "-m", "pytest", "-sq", "-p", "no:cacheprovider", target]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)


def test_under_sanitizers():
    done = run_under_sanitizers("test_cases")
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


@pytest.mark.parametrize(
    ("fault", "report"), [("overrun", "heap-buffer-overflow"), ("misalignment", "misaligned")]
)
def test_the_sanitizers_catch_a_planted_fault(fault, report):
    done = run_under_sanitizers(f"test_planted_{fault}")
    assert done.returncode != 0 and report in done.stderr
