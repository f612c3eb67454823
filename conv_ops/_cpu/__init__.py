"""The `cpu` backend: drivers that walk the geometry, over row kernels built per instruction set."""
