"""A summary of the installation, for people and bug reports."""

import platform

import numpy as np

from ._cpu import parallel
from ._plugins import registry
from ._version import __version__


def show_config() -> None:
    """Print the version, the backends, the instruction set and the thread count."""
    print(f"conv_ops {__version__}, NumPy {np.__version__}, Python {platform.python_version()}")
    note = parallel.threading_note()
    print(f"threads: {parallel.get_num_threads()}" + f" ({note})" * bool(note))
    print(f"backend choice: {registry.preferred.get() or 'automatic'}")
    for info in registry.backends():
        about = registry.installed()[info.name].describe() if info.available else ""
        state = "available" if info.available else f"unavailable: {info.reason}"
        print(
            f"  {info.name} (device {info.device}, priority {info.priority}): {state}"
            + f"; {about}" * bool(about)
        )
