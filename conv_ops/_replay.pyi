from collections.abc import Callable, Sequence
from typing import Any

from ._request import Request

def fingerprint(value: object) -> bytes | None: ...
def record(
    planner: object,
    arrays: tuple[Any, ...],
    options: tuple[Any, ...],
    backend: str | None,
    kernel: Callable[..., object],
    request: Request,
    shapes: Sequence[tuple[int, ...]],
) -> None: ...
def replay(
    planner: object, arrays: tuple[Any, ...], options: tuple[Any, ...], backend: str | None
) -> Any: ...
