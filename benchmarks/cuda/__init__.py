"""The CUDA plugin beside torch's CUDA kernels, cuDNN and a device-to-device copy.

Run `python -m benchmarks.cuda` on an idle GPU. Every time is of whole public calls, allocation and
Python included, queued one after another.
"""
