"""Cut a photograph into patches, rebuild it, pool it, and time each step beside NumPy.

Needs scikit-image, which ships the photograph (NASA, public domain), and matplotlib.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
from matplotlib.figure import Figure
from skimage import data

import conv_ops as co

PATCH, STEP, POOL = 16, 8, 8
BACKEND = os.environ.get("CONV_OPS_BACKEND") or "cpu"
PICTURE = Path("output/demo.png")


def numpy_patches(photo: np.ndarray) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(photo, (PATCH, PATCH), axis=(0, 1))
    return np.moveaxis(windows[::STEP, ::STEP], 2, -1).copy()


def numpy_rebuild(patches: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Add the patches a STEP-sized square at a time, all patches at once."""
    rows, columns = patches.shape[:2]
    total = np.zeros((shape[0] // STEP, STEP, shape[1] // STEP, STEP, shape[2]), np.float32)
    count = np.zeros((len(total), 1, total.shape[2], 1, 1), np.float32)
    for down, across in np.ndindex(PATCH // STEP, PATCH // STEP):
        square = patches[:, :, down * STEP :, across * STEP :][:, :, :STEP, :STEP]
        cells = np.s_[down : down + rows, :, across : across + columns]
        total[cells] += square.swapaxes(1, 2)
        count[cells] += 1
    return (total / count).reshape(shape)


def numpy_pool(photo: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """Rows, then columns: much quicker than reducing both axes of a block at once."""
    height, width, channels = photo.shape
    rows = combine.reduce(photo.reshape(height // POOL, POOL, width, channels), axis=1)
    return combine.reduce([rows[:, offset::POOL] for offset in range(POOL)])


def milliseconds(run: Callable[[], np.ndarray]) -> float:
    times = []
    for _ in range(21):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * median(times)


def compare(
    name: str, ours: Callable[[], np.ndarray], numpy: Callable[[], np.ndarray]
) -> np.ndarray:
    """Check that both ways agree, print their times, and return the result."""
    result = ours()
    np.testing.assert_allclose(result, numpy(), atol=1e-5)
    fast, slow = milliseconds(ours), milliseconds(numpy)
    print(f"{name:<10}{result.shape!s:<22}{fast:>8.3f} ms{slow:>8.3f} ms{slow / fast:>8.1f}x")
    return result


def mosaic(patches: np.ndarray) -> np.ndarray:
    """A grid of patches as one image, with white lines between them."""
    rows, columns = patches.shape[:2]
    framed = np.pad(patches, [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)], constant_values=1)
    side = PATCH + 2
    return co.col2im(framed, (rows * side, columns * side), stride=side, channels_last=True)


def save(panels: dict[str, np.ndarray]) -> None:
    figure = Figure(figsize=(16, 4), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(image.clip(0, 1))
        axes.set_title(title, fontsize=11)
        axes.set_axis_off()
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=110, bbox_inches="tight")


def main() -> None:
    photo = data.astronaut().astype(np.float32) / 255  # (height, width, colour)
    size = photo.shape[:2]

    co.show_config()
    print(f"\nRunning on the {BACKEND} backend.")
    print(f"\n{'':<10}{'result':<22}{'conv_ops':>11}{'NumPy':>11}{'speedup':>9}")
    patches = compare(
        "im2col",
        lambda: co.im2col(photo, (PATCH, PATCH), stride=STEP, channels_last=True),
        lambda: numpy_patches(photo),
    )
    rebuilt = compare(
        "col2im",
        lambda: co.col2im(patches, size, stride=STEP, reduce="mean", channels_last=True),
        lambda: numpy_rebuild(patches, photo.shape),
    )
    brightest = compare(
        "max_pool",
        lambda: co.max_pool(photo, (POOL, POOL), channels_last=True),
        lambda: numpy_pool(photo, np.maximum),
    )
    average = compare(
        "avg_pool",
        lambda: co.avg_pool(photo, (POOL, POOL), channels_last=True),
        lambda: numpy_pool(photo, np.add) / POOL**2,
    )

    error = np.abs(rebuilt - photo).max()
    badge = patches[42:54, 14:26]
    count = len(patches) * patches.shape[1]
    save(
        {
            f"Photograph\n{size[0]} x {size[1]}": photo,
            f"im2col\n{len(badge) ** 2} of its {count:,} overlapping patches": mosaic(badge),
            f"col2im\nrebuilt from the patches, largest error {error:.1g}": rebuilt,
            f"max_pool\n{POOL} x {POOL} windows": brightest,
            f"avg_pool\n{POOL} x {POOL} windows": average,
        }
    )
    print(f"\nThe rebuilt photograph's largest error is {error:.1g}. Saved {PICTURE}")


if __name__ == "__main__":
    with co.use_backend(BACKEND):  # A named backend runs or raises; it never hands over.
        main()
