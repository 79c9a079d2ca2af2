"""Sliding-window reductions. They use only numpy, because importing scipy.ndimage takes longer than a small fill."""

import numpy as np


def reduce_runs(operation: np.ufunc, array: np.ndarray, size: int) -> np.ndarray:
    """Reduce each run of `size` elements along the first axis, in about log2(`size`) passes.

    Element `i` of the result is the reduction of `array[i : i + size]`.
    """
    runs = array
    run_length = 1
    for bit in bin(size)[3:]:  # The bits after the leading 1.
        runs = operation(runs[:-run_length], runs[run_length:])
        run_length *= 2
        if bit == "1":
            runs = operation(runs[:-1], array[run_length:])
            run_length += 1
    return runs


def reduce_windows(operation: np.ufunc, array: np.ndarray, size: int) -> np.ndarray:
    """Reduce each `size`×`size` window that fits in a 2-D `array`. The result is indexed by top-left corner."""
    return reduce_runs(operation, reduce_runs(operation, array, size).T, size).T


def sum_windows(array: np.ndarray, size: int) -> np.ndarray:
    """Sum each `size`×`size` window that fits in a 2-D `array`, indexed by top-left corner. Bools are counted."""
    return reduce_windows(np.add, array.astype(np.uint16) if array.dtype == bool else array, size)


def apply_box_filter(array: np.ndarray, size: int) -> np.ndarray:
    """Return the mean of the window of odd `size` around each pixel of a 2-D `array`, mirrored at its border."""
    return sum_windows(np.pad(array, size // 2, "symmetric"), size) * np.float32(1 / size**2)


def create_gaussian_window(size: int, relative_sigma: float) -> np.ndarray:
    """Return a `size`×`size` float32 Gaussian with mean 1 and standard deviation `relative_sigma * size`."""
    profile = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / (relative_sigma * size)) ** 2)
    profile /= profile.mean()
    return np.outer(profile, profile).astype(np.float32)
