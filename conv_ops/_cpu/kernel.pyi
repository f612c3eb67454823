from .._addressed import AddressedKernel
from .._request import Request

DRIVERS: dict[str, int]

class CompiledKernel(AddressedKernel):
    def __init__(self, request: Request) -> None: ...
