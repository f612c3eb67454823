"""The plugin as an installed package: what it imports, and machines that cannot run it."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import conv_ops as co
import conv_ops_webgpu


def run(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", f"import sys, numpy as np, conv_ops as co\n{code}"],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_is_listed_as_available():
    (info,) = [info for info in co.backends() if info.name == "webgpu"]
    assert (info.device, info.available, info.reason) == ("webgpu", True, None)


def test_the_adapter_is_described():
    adapter = conv_ops_webgpu.adapter()
    assert (adapter.kind == "software") == adapter.name.startswith("llvmpipe")
    (backend,) = conv_ops_webgpu.conv_ops_backends()
    assert backend.describe() == f"{adapter.name}, {adapter.kind}, {adapter.api}"


def test_it_imports_only_public_names():
    imported = set()
    for path in Path(conv_ops_webgpu.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and not node.level:
                imported |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
    from_core = {name for name in imported if name.split(".")[0] == "conv_ops"}
    assert from_core and from_core <= {f"conv_ops.{name}" for name in co.__all__}


def test_host_calls_do_not_import_wgpu():
    code = """
co.max_pool(np.ones((4, 4), "f"), 2), co.max_pool(range(4), 2)
print("conv_ops_webgpu" in sys.modules, "wgpu" in sys.modules)
"""
    assert run(code) == "True False\n"


def test_with_no_adapter_it_says_why(tmp_path):
    code = """
(info,) = [info for info in co.backends() if info.name == "webgpu"]
print(info.available, info.reason)
print(co.max_pool([1, 2], 2))
try:
    co.max_pool(np.ones(2, "f"), 2, backend="webgpu")
except co.BackendError as error:
    print(error)
"""
    no_driver = {"VK_ICD_FILENAMES": str(tmp_path / "none.json"), "WGPU_BACKEND_TYPE": "Vulkan"}
    listing, host_result, error = run(code, **no_driver).splitlines()
    assert listing.startswith("False no WebGPU adapter was found; install")
    assert host_result == "[2]"
    assert "is unavailable: no WebGPU adapter" in error


def test_a_forked_child_is_told_rather_than_left_hanging():
    code = """
import os
x = np.ones(2, "f")
co.max_pool(x, 2, backend="webgpu")
if not os.fork():
    try:
        co.max_pool(x, 2, backend="webgpu")
    except co.BackendError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert "'spawn'" in run(code)
