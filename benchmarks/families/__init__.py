"""One module per topic, found by being here.

A module lists its `Family` objects in `FAMILIES`. It may also map names to `draw(rng, cells)`
functions in `SWEEP`, each returning a random `Case` of about that many cells, to join the sweep.
"""

import pkgutil
from importlib import import_module
from types import ModuleType

from ..case import Family


def topics() -> list[ModuleType]:
    """Every topic's module, the headline first."""
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    names.sort(key=lambda name: name != "headline")
    return [import_module(f"{__name__}.{name}") for name in names]


def every_family() -> list[Family]:
    return [family for topic in topics() for family in topic.FAMILIES]
