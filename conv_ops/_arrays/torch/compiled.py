"""The way in under `torch.compile`. Dynamo imports this as it traces, since it is slow to load."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch

from .kind import TORCH_KIND


def call_in_graph(
    method: str, function: Callable[..., Any], arrays: Any, options: Any, out: Any, backend: Any
) -> Any:
    """Put one node in Dynamo's graph. AOTAutograd then plans it, with symbolic sizes."""
    names = (method, function.__module__, function.__name__)
    results = conv_ops_call(*names, arrays, options, out, backend)
    return results if out is None else out


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def conv_ops_call(method: str, module: str, name: str, *arguments: Any) -> Any:
    """Call a method of the kind with a function given by name, since a graph cannot hold one."""
    # Any mode sends the call through the operators. The shortcut would miss a graph's dual level.
    with torch.overrides.BaseTorchFunctionMode():
        return getattr(TORCH_KIND, method)(getattr(import_module(module), name), *arguments)
