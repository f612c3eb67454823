"""What a backend provides."""

from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

from .._request import Request
from .memory import HOST, Memory

#: Called with the request's inputs and then its outputs, and fills every output cell.
Kernel: TypeAlias = Callable[..., object]


class BackendError(RuntimeError):
    """A backend is unknown, or cannot run on this machine."""


class UnsupportedError(BackendError, NotImplementedError):
    """No eligible backend supports the request."""


class Backend:
    """Fills outputs that the core has validated and allocated.

    A kernel's arrays are C-contiguous, aligned, in native byte order, and shaped as
    `request.inputs` and `request.outputs` say. The outputs overlap nothing, and are empty only
    where there are still indices to check.
    """

    #: What `backend=` and `use_backend` call it.
    name: str
    #: Of the backends that can run a call, the highest wins. `cpu` has 10 and `reference` 0.
    priority: int = 0
    #: Where its arrays live.
    memory: Memory = HOST
    #: Each operation that it implements, with the `Request.features` that it understands.
    operations: Mapping[str, Collection[str]] = {}

    def unavailable(self) -> str | None:
        """Return why the backend cannot run on this machine, or None. Asked once, when needed."""
        return None

    def declines(self, request: Request) -> str | None:
        """Return why it cannot run a request that `operations` allows, such as a dtype, or None."""
        return None

    def prepare(self, request: Request) -> Kernel:
        """Return the kernel for `request`. It is cached, and may run on several threads at once."""
        raise NotImplementedError(f"backend {self.name!r} does not define prepare()")

    def describe(self) -> str:
        """Return a few words for `show_config`, such as the instruction set or the adapter."""
        return ""
