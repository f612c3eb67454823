"""Times conv_ops beside its peers and the memory floor. Run `python -m benchmarks --help`."""
