"""JAX arrays and tracers."""

from .kind import JAX_KIND

__all__ = ["JAX_KIND"]
