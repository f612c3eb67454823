"""A request as operator arguments: its sizes, which may be symbolic, and a string for the rest."""

import json
from collections.abc import Sequence
from dataclasses import fields
from functools import lru_cache
from typing import Any

import torch

from ..._request import Request
from ..._transforms.memo import per_request
from ..._window import Axis, Window, adaptive_window
from .views import numpy_dtype

_COUNTS = ("batch", "channels", "filters", "groups")
_PER_AXIS = Axis._fields.index("adaptive")
_DTYPES = ("dtype", "result_dtype")


@per_request
def encode(request: Request) -> tuple[list[int], str]:
    """Return the operator's `sizes` and `options`."""
    sizes = [getattr(request, name) for name in _COUNTS]
    sizes += [size for axis in request.window.axes for size in axis[:_PER_AXIS]]
    options: dict[str, Any] = {
        field.name: value
        for field in fields(request)
        if field.name not in (*_COUNTS, *_DTYPES, "window")
        and (value := getattr(request, field.name)) != field.default
    }
    options |= {name: getattr(request, name).name for name in _DTYPES}
    if request.window.adaptive:
        options["adaptive"] = True
    return sizes, json.dumps(options, default=_plain)


def decode(sizes: Sequence[int], options: str) -> Request:
    """Return the request that `encode` was given."""
    is_concrete = all(type(size) is int for size in sizes)
    return (_remembered if is_concrete else _decode)(tuple(sizes), options)


def _plain(value: Any) -> Any:
    return value.hex() if isinstance(value, bytes) else int(value)


def _decode(sizes: tuple[int, ...], text: str) -> Request:
    options = json.loads(text)
    starts = range(len(_COUNTS), len(sizes), _PER_AXIS)
    window = Window(tuple(Axis._make((*sizes[i : i + _PER_AXIS], False)) for i in starts))
    if options.pop("adaptive", False):
        # Only now may the sizes be known to divide.
        window = adaptive_window(window.size, window.windows)
    options |= zip(_COUNTS, sizes, strict=False)
    options |= {name: numpy_dtype(getattr(torch, options[name])) for name in _DTYPES}
    options["pad_value"] = bytes.fromhex(options.get("pad_value", ""))
    return Request(window=window, **options)


_remembered = lru_cache(maxsize=1024)(_decode)
