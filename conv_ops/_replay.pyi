from collections.abc import Callable, Sequence
from typing import Any

from ._request import Operand

def fingerprint(value: object) -> bytes | None: ...
def record(
    planner: object,
    arrays: tuple[Any, ...],
    options: tuple[Any, ...],
    backend: str | None,
    kernel: Callable[..., object],
    inputs: tuple[Operand, ...],
    outputs: tuple[Operand, ...],
    shapes: Sequence[tuple[int, ...]],
) -> None: ...
def replay(
    planner: object, arrays: tuple[Any, ...], options: tuple[Any, ...], backend: str | None
) -> Any: ...
