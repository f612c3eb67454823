"""Vectorised row kernels: one source, compiled into one module per instruction set."""
