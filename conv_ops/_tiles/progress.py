"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.1
_WIDTH = 24


@contextmanager
def progress_bar(total: int, wanted: bool | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the tiles done. None wants a bar for long runs in a terminal."""
    stream, began, drawn = sys.stderr, monotonic(), False
    shown = stream is not None and (stream.isatty() if wanted is None else wanted)
    due = 0.0 if wanted else _QUIET_SECONDS

    def report(done: int) -> None:
        nonlocal due, drawn
        elapsed = monotonic() - began
        if shown and (elapsed >= due or (drawn and done == total)):
            due, drawn = elapsed + _REDRAW_SECONDS, True
            bar = "#" * (_WIDTH * done // total)
            left = timedelta(seconds=round(elapsed * (total - done) / done))
            line = f"{100 * done // total:3}% |{bar:{_WIDTH}}| {done}/{total} tiles, {left} left"
            print(f"\rmap_tiles {line} ", end="", file=stream, flush=True)

    try:
        yield report
    finally:
        if drawn:
            print(file=stream)
