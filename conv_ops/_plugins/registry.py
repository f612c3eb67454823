"""The installed backends, and which of them runs a request."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

from .._request import Request
from .backend import Backend, BackendError, UnsupportedError
from .memory import Memory

#: The backend that `use_backend` or `CONV_OPS_BACKEND` names, if any.
preferred: ContextVar[str | None] = ContextVar(
    "conv_ops_backend", default=os.environ.get("CONV_OPS_BACKEND") or None
)

_installed: dict[str, Backend] = {}
_discovery = threading.RLock()
# A child forked during another thread's discovery would wait for ever on half-imported modules.
os.register_at_fork(
    before=_discovery.acquire, after_in_parent=_discovery.release, after_in_child=_discovery.release
)


class BackendInfo(NamedTuple):
    """One installed backend. `reason` says why it is not `available`."""

    name: str
    device: str
    priority: int
    available: bool
    reason: str | None


def installed() -> dict[str, Backend]:
    """Return every backend by name, highest priority first."""
    global _installed
    if _installed:
        return _installed
    with _discovery:
        if not _installed:
            # pluggy and the entry-point scan would triple the time that the import takes.
            from .hooks import discover

            found, complaints = discover()
            _installed = dict(sorted(found.items(), key=lambda item: -item[1].priority))
            for complaint in complaints:
                warnings.warn(complaint, RuntimeWarning, stacklevel=2)
    return _installed


@cache
def why_unavailable(backend: Backend) -> str | None:
    """Ask a backend, once, whether it can run here."""
    try:
        return backend.unavailable()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def backends() -> list[BackendInfo]:
    """Return a record for each installed backend, highest priority first."""
    reasons = {backend: why_unavailable(backend) for backend in installed().values()}
    return [
        BackendInfo(backend.name, backend.memory.device, backend.priority, reason is None, reason)
        for backend, reason in reasons.items()
    ]


def named(name: object) -> Backend:
    """Return the backend called `name`, or raise with the reason that it cannot run."""
    if not isinstance(name, str):
        raise TypeError(f"backend={name!r} is not a name; pass one of {list(installed())}")
    if name not in installed():
        raise BackendError(
            f"backend={name!r} is not installed; pass one of {list(installed())}, "
            "or install the plugin that provides it"
        )
    if reason := why_unavailable(installed()[name]):
        raise BackendError(f"backend={name!r} is unavailable: {reason}")
    return installed()[name]


@contextmanager
def use_backend(name: str | None) -> Iterator[None]:
    """Send calls in this thread or task to the backend `name`; None restores automatic choice."""
    if name is not None:
        named(name)
    token = preferred.set(name)
    try:
        yield
    finally:
        preferred.reset(token)


def resolve(backend: str | None) -> str | None:
    """Return the backend that a call names, by its own argument or by its context."""
    return preferred.get() if backend is None else named(backend).name


def choose(request: Request, memory: Memory, name: str | None) -> Backend:
    """Return the backend `name`, or else the best one for `memory`, if it supports `request`."""
    if name is None:
        candidates = [one for one in installed().values() if one.memory.device == memory.device]
    else:
        candidates = [named(name)]
    reasons = []
    for backend in candidates:
        reason = _why_declined(backend, request)
        if reason is None:
            return backend
        reasons.append(f"backend {backend.name!r}: {reason}")
    raise UnsupportedError(
        f"cannot run {request.operation} on {request.dtype} data on device {memory.device!r} "
        f"({'; '.join(reasons)}); name another backend, or move the data to the host"
    )


def _why_declined(backend: Backend, request: Request) -> str | None:
    if request.operation not in backend.operations:
        return f"it does not implement {request.operation}"
    if unknown := request.features.difference(backend.operations[request.operation]):
        return f"it does not support {', '.join(sorted(unknown))}"
    return why_unavailable(backend) or backend.declines(request)
