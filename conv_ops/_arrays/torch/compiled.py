"""The way in under `torch.compile`. Dynamo imports this as it traces, since it is slow to load."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import torch

from ..._planning.frame import Planner
from .kind import TORCH_KIND


def call_in_graph(
    planner: Planner, arrays: Sequence[Any], options: tuple[Any, ...], out: Any, backend: str | None
) -> Any:
    """Put one node in Dynamo's graph. AOTAutograd then plans it, with symbolic sizes."""
    results = conv_ops_call(planner.__module__, planner.__name__, arrays, options, out, backend)
    return results if out is None else out


@torch.compiler.allow_in_graph
def conv_ops_call(
    module: str, name: str, arrays: Sequence[Any], options: Any, out: Any, backend: str | None
) -> Any:
    """Do a public call whose planner is given by name, since a graph cannot hold a function."""
    return TORCH_KIND.call(getattr(import_module(module), name), arrays, options, out, backend)
