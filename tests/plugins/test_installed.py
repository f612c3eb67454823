"""Discovery from really installed wheels."""

from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "conv_ops_slices"

HOST_CALLS = """
class Other:
    def __array__(self, dtype=None, copy=None):
        return np.arange(4.0)

for x in (np.arange(4.0), range(4), Other()):
    assert co.max_pool(x, 2).tolist() == [1, 3]
"""

CUDA_ARRAY = """
class OnGpu:
    def __dlpack_device__(self):
        return 2, 0

try:
    co.max_pool(OnGpu(), 2)
except co.BackendError as error:
    print(error)
"""

REASON = "print(*[(b.available, b.reason) for b in co.backends() if b.name == 'cuda'])"


def test_plugins_are_found_through_their_entry_points(environment):
    output = environment.run("print(co.__file__, *(b.name for b in co.backends()))").split()
    assert Path(output[0]).is_relative_to(environment.folder)
    assert output[1:] == ["cuda", "cpu", "slices", "reference"]


def test_each_wheel_holds_its_own_files(environment, core_wheel):
    (wheel,) = environment.wheels.glob("conv_ops_cuda-*.whl")
    source = ROOT / "conv_ops_cuda" / "src"
    wanted = [*source.rglob("*.py"), *source.rglob("*.cu"), *source.rglob("*.cuh")]
    with ZipFile(wheel) as plugin, ZipFile(core_wheel) as core:
        assert {path.relative_to(source).as_posix() for path in wanted} <= set(plugin.namelist())
        assert not [name for name in core.namelist() if name.startswith("conv_ops_")]


def test_with_no_cupy_the_reason_says_what_to_install(environment):
    output = environment.run(HOST_CALLS + REASON)
    assert output.startswith("(False, ") and "No module named 'cupy'" in output
    assert "extra cuda13" in output


def test_with_cupy_but_no_gpu_the_reason_is_cudas(environment, cupy_folder):
    output = environment.run(REASON, cupy_folder)
    assert output.startswith("(False, ") and "no usable NVIDIA driver and GPU (cudaError" in output


def test_host_calls_import_neither_cupy_nor_the_plans(environment, cupy_folder):
    report = "print(*sorted(m for m in sys.modules if 'cupy' in m or 'cuda' in m))"
    loaded = environment.run(HOST_CALLS + report, cupy_folder).split()
    assert loaded == ["conv_ops_cuda", "conv_ops_cuda.backend", "conv_ops_cuda.memory"]


def test_a_cuda_array_with_no_usable_plugin_is_told_what_to_install(environment):
    output = environment.run(CUDA_ARRAY)
    assert "CuPy cannot be imported" in output and 'pip install "./conv_ops_cuda[cuda13]"' in output


def test_naming_the_backend_raises_with_the_reason(environment):
    code = """
try:
    co.max_pool(np.ones(4), 2, backend="cuda")
except co.BackendError as error:
    print(error)
"""
    assert "backend='cuda' is unavailable: CuPy cannot be imported" in environment.run(code)


def test_a_broken_cupy_costs_host_users_nothing(environment, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('libcudart.so.13 is missing')")
    assert "libcudart.so.13 is missing" in environment.run(HOST_CALLS + REASON, tmp_path)


def test_the_example_passes_the_conformance_suite(environment):
    code = """
from conv_ops.testing import check_backend
print(*check_backend("slices", functions=["max_pool", "min_pool"], count=300))
"""
    passed, declined = map(int, environment.run(code).split())
    assert passed > 50 and declined > 50


def test_the_suite_catches_a_fault_planted_in_the_example(environment):
    code = """
from conv_ops.testing import check_backend
import conv_ops_slices
conv_ops_slices.np = type(np)("numpy")
vars(conv_ops_slices.np).update(vars(np), maximum=np.fmax)
try:
    check_backend("slices", functions=["max_pool"])
except AssertionError as error:
    print(error)
"""
    assert "nan" in environment.run(code)


def test_the_manual_shows_the_example_as_it_is():
    page = (ROOT / "docs" / "plugins.md").read_text()
    for path in (EXAMPLE / "pyproject.toml", EXAMPLE / "src" / "conv_ops_slices.py"):
        assert path.read_text() in page
