"""One new environment, with the core, the CUDA plugin and the example installed from wheels."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distribution, packages_distributions
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]
PLUGINS = (ROOT / "conv_ops_cuda", ROOT / "examples" / "conv_ops_slices")


class Environment(NamedTuple):
    folder: Path
    wheels: Path

    def run(self, code, *path):
        """Return the output of `code`, run with warnings as errors and only `path` added."""
        settings = {name: value for name, value in os.environ.items() if "CONV_OPS" not in name}
        settings["PYTHONPATH"] = os.pathsep.join(map(str, path))
        settings["CUDA_VISIBLE_DEVICES"] = ""
        program = f"import sys, numpy as np, conv_ops as co\n{code}"
        done = subprocess.run(
            [self.folder / "bin" / "python", "-W", "error", "-P", "-c", program],
            env=settings,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout


def pip(*arguments):
    done = subprocess.run([sys.executable, "-m", "pip", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def link_installed(name, site):
    """Lend a dependency to the new environment, so that it needs no network."""
    package = distribution(name)
    for entry in {file.parts[0] for file in package.files} - {".."}:
        (site / entry).symlink_to(package.locate_file(entry))


@pytest.fixture(scope="session")
def cupy_folder(tmp_path_factory):
    """A folder that puts CuPy within the new environment's reach."""
    folder = tmp_path_factory.mktemp("cupy")
    for name in (*packages_distributions()["cupy"], "cuda-pathfinder"):
        link_installed(name, folder)
    return folder


@pytest.fixture(scope="session")
def core_wheel():
    wheels = sorted((ROOT / "dist").glob("conv_ops-*.whl"), key=os.path.getmtime)
    assert wheels, "build the core's wheel first: python -m build --wheel --no-isolation"
    return wheels[-1]


@pytest.fixture(scope="session")
def environment(core_wheel, tmp_path_factory):
    folder, sources, wheels = map(tmp_path_factory.mktemp, ("environment", "sources", "wheels"))
    leftovers = shutil.ignore_patterns("build", "*.egg-info", "__pycache__")
    copies = [shutil.copytree(path, sources / path.name, ignore=leftovers) for path in PLUGINS]
    pip("wheel", "--no-index", "--no-deps", "--no-build-isolation", "-w", wheels, *copies)
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for name in ("numpy", "pluggy"):
        link_installed(name, site)
    python = folder / "bin" / "python"
    pip("--python", python, "install", "--no-index", core_wheel, *wheels.glob("*.whl"))
    return Environment(folder, wheels)
