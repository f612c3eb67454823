"""Other libraries' function names and argument orders, on conv_ops's kernels."""
