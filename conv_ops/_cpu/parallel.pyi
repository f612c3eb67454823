from collections.abc import Callable
from typing import SupportsIndex

def on_one_thread(kernel: Callable[..., object], *arrays: object) -> None: ...
def set_num_threads(n: SupportsIndex) -> None:
    """Use up to `n` threads per call. Results are the same, bit for bit, at any count."""

def get_num_threads() -> int:
    """Return how many threads a large call from this thread may use."""

def threading_note() -> str: ...
