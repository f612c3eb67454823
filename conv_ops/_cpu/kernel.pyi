from typing import Any

from .._request import Request

DRIVERS: dict[str, int]

class CompiledKernel:
    def __init__(self, request: Request) -> None: ...
    def __call__(self, *arrays: Any) -> None: ...
