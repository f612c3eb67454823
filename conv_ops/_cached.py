"""`functools.cached_property`, without the lock that Python 3.11 gives it.

A child that is forked while another thread holds that lock would wait on it for ever.
"""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:
    import functools
    from contextlib import nullcontext

    def cached_property(function):
        descriptor = functools.cached_property(function)
        descriptor.lock = nullcontext()
        return descriptor


__all__ = ["cached_property"]
