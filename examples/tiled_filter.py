"""Trace the blood vessels of a retina tile by tile, from one Zarr array on disk to another.

    python examples/tiled_filter.py [PICTURE]

Prints the peak memory at 1x and 10x the area, and draws the result in output/tiled_filter.jpg.
The photograph is scikit-image's, by Mikael Häggström (CC0).
"""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import skimage
import zarr
from PIL import Image

import conv_ops as co

BLUR = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256
SMOOTH_GREEN = (BLUR[:, :, None, None] * [[0], [1], [0]]).astype(np.float32)
SAME_SIZE = {"padding": "same", "pad_mode": "edge", "channels_last": True}


def vessels(images):
    """Return how much darker each pixel is than its surroundings: (B, H, W, 3) to (B, H, W)."""
    green = co.conv(images, SMOOTH_GREEN, **SAME_SIZE)
    brightest = co.max_pool(green, 21, stride=1, **SAME_SIZE)
    background = co.min_pool(brightest, 21, stride=1, **SAME_SIZE)
    return np.clip(10 * (background - green)[..., 0], 0, 255).astype(np.uint8)


def filter_on_disk(source, target):
    """Filter one Zarr array into another, and return this process's peak memory in bytes."""
    x = zarr.open_array(source, mode="r")
    out = zarr.create_array(target, shape=x.shape[:2], chunks=(464, 464), dtype=np.uint8)
    # The filter reaches 22 pixels, so cropping 24 from each side of a tile leaves no seam.
    co.map_tiles(vessels, x, (512, 512), overlap=48, batch_size=2, channels_last=True, out=out)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def main(picture="output/tiled_filter.jpg"):
    photograph, peaks = skimage.data.retina(), []
    with tempfile.TemporaryDirectory() as folder:
        for rows, columns in ((1, 1), (2, 5)):
            source, target = (Path(folder, f"{name}{columns}") for name in ("x", "out"))
            large = np.tile(photograph, (rows, columns, 1))
            zarr.create_array(source, data=large, chunks=(464, 464, 3))
            # A fresh process, so that its peak is the filter's alone.
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
                peaks.append(pool.submit(filter_on_disk, source, target).result())
            print(f"{rows * columns:2}x, {large.shape}: peak memory {peaks[-1] / 1e6:.0f} MB")
        result = zarr.open_array(Path(folder, "out1"))[...]
    assert np.abs(result.astype(int) - vessels(photograph[None])[0]).max() <= 1

    both = np.hstack([photograph, np.dstack([result] * 3)])
    Path(picture).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(co.avg_pool(both, (3, 3), channels_last=True, dtype="uint8")).save(picture)
    return peaks


if __name__ == "__main__":
    main(*sys.argv[1:])
