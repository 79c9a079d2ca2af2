"""Pixel samples of bounded size, so that the analysis of a mask is cheap at any image size."""

import numpy as np

SAMPLE_PIXEL_COUNT = 1 << 14
INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2


def sample_pixels(array: np.ndarray) -> np.ndarray:
    """Return the N×C values of up to `SAMPLE_PIXEL_COUNT` pixels, evenly distributed over an H×W or H×W×C `array`."""
    height, width = array.shape[:2]
    pixel_count = height * width
    is_small = pixel_count <= SAMPLE_PIXEL_COUNT
    flat_indices = np.arange(pixel_count) if is_small else _generate_low_discrepancy_indices(pixel_count)
    return np.atleast_3d(array)[np.divmod(flat_indices, width)]


def _generate_low_discrepancy_indices(pixel_count: int) -> np.ndarray:
    """Return sorted indices below `pixel_count` from the golden ratio sequence.

    A constant stride could alias with a regular grid of holes.
    """
    fractions = np.arange(SAMPLE_PIXEL_COUNT) * INVERSE_GOLDEN_RATIO % 1
    return np.sort((fractions * pixel_count).astype(np.intp))


def sample_true_coordinates(mask: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the rows and columns of about `SAMPLE_PIXEL_COUNT` true pixels of an H×W `mask`, or of all if fewer."""
    row_stride = np.count_nonzero(mask) // SAMPLE_PIXEL_COUNT + 1
    sampled_rows = np.flatnonzero(mask.any(axis=1))[::row_stride]
    row_indices, columns = np.divmod(np.flatnonzero(mask[sampled_rows]), mask.shape[1])
    return sampled_rows[row_indices], columns


def resample_systematic(weights: np.ndarray, count: int, offset: float = 0.5) -> np.ndarray:
    """Return `count` sorted indices into 1-D `weights`, in proportion to them, by systematic resampling.

    `offset`, from 0 to 1, is the position of each draw in its stratum. A random one makes the sample unbiased.
    """
    cumulative_weights = np.cumsum(weights)
    positions = (np.arange(count) + offset) * (cumulative_weights[-1] / count)
    return np.searchsorted(cumulative_weights, positions).clip(max=len(weights) - 1)
