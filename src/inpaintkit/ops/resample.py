"""Resampling by a factor of 2."""

import numpy as np

from inpaintkit.ops.box_filter import apply_box_filter


def downsample_2x(planes: np.ndarray) -> np.ndarray:
    """Return the means of 2×2 blocks over the last two axes of `planes`. An odd last row or column is repeated."""
    row_sums = planes[..., ::2, :] * np.float32(2)
    row_sums[..., : planes.shape[-2] // 2, :] = planes[..., :-1:2, :] + planes[..., 1::2, :]
    blocks = row_sums[..., ::2] * np.float32(2)
    blocks[..., : planes.shape[-1] // 2] = row_sums[..., :-1:2] + row_sums[..., 1::2]
    blocks *= 0.25
    return blocks


def upsample_2x(planes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Enlarge C×H×W `planes` by 2 with linear interpolation, and crop them to the height and width in `shape`."""
    enlarged = np.stack([apply_box_filter(plane.repeat(2, axis=0).repeat(2, axis=1), 3) for plane in planes])
    return enlarged[:, : shape[0], : shape[1]]


def downsample_weighted(
    planes: np.ndarray, weights: np.ndarray, min_weight: float = 1e-6
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted means of 2×2 blocks of C×H×W `planes`, and the block means of the H×W `weights`.

    The divisor of a mean is at least `min_weight`.
    """
    coarse_weights = downsample_2x(weights.astype(np.float32, copy=False))
    coarse_planes = np.stack([downsample_2x(plane * weights) for plane in planes])  # A plane at a time saves memory.
    coarse_planes /= np.maximum(coarse_weights, min_weight)
    return coarse_planes, coarse_weights
