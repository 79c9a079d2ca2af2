"""Binary morphology and connected components."""

import math
from typing import Literal

import numpy as np

from inpaintkit.ops.box_filter import reduce_windows


def dilate_square(mask: np.ndarray, size: int) -> np.ndarray:
    """Dilate an H×W bool `mask` by a `size`×`size` square, like `scipy.ndimage.maximum_filter`."""
    return reduce_windows(np.logical_or, np.pad(mask, (size // 2, (size - 1) // 2)), size)


def erode_square(mask: np.ndarray, size: int) -> np.ndarray:
    """Erode an H×W bool `mask` by a square of odd `size`. The image border does not erode it."""
    return reduce_windows(np.logical_and, np.pad(mask, size // 2, "symmetric"), size)


def get_boundary(mask: np.ndarray, width: int = 1) -> np.ndarray:
    """Return the pixels outside an H×W bool `mask` whose chessboard distance from it is at most `width`."""
    return dilate_square(mask, 2 * width + 1) & ~mask


def dilate_disk(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilate an H×W or H×W×C bool or uint8 `mask` by a disk, or erode it if `radius` is negative.

    The image border does not erode it.
    """
    if radius == 0:
        return mask
    if radius < 0:
        return ~dilate_disk(~mask, -radius)
    height, width = mask.shape[:2]
    result = mask.copy()
    # Each row of the disk is a horizontal run, and the runs get wider towards the center.
    dilated_rows = mask.copy()
    half_width = 0
    for row_offset in range(min(radius, height - 1), -1, -1):
        while half_width < min(math.isqrt(radius**2 - row_offset**2), width - 1):
            half_width += 1
            np.maximum(dilated_rows[:, half_width:], mask[:, :-half_width], out=dilated_rows[:, half_width:])
            np.maximum(dilated_rows[:, :-half_width], mask[:, half_width:], out=dilated_rows[:, :-half_width])
        row_count = height - row_offset
        np.maximum(result[row_offset:], dilated_rows[:row_count], out=result[row_offset:])
        np.maximum(result[:row_count], dilated_rows[row_offset:], out=result[:row_count])
    return result


def label_components(mask: np.ndarray, connectivity: Literal[4, 8] = 8) -> tuple[np.ndarray, int]:
    """Return H×W labels, from 1, of the connected components of an H×W `mask`, and the number of components."""
    from scipy import ndimage

    labels, count = ndimage.label(mask, np.ones((3, 3)) if connectivity == 8 else None)
    return labels, count
