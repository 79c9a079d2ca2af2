"""Compare a fill with the truth."""

import numpy as np

from helpers.sample_images import HOLE, create_hole_mask


def compute_masked_rmse(filled, truth, hole):
    """Return the root mean square error in `hole`."""
    return np.sqrt(np.mean(np.square(filled[hole].astype(float) - truth[hole])))


def compute_error_fraction(filled, truth, hole):
    """Return the fraction of `hole` where 8-bit colors differ by more than a tenth of the range."""
    return float((np.abs(filled.astype(int) - truth).max(axis=-1) > 25)[hole].mean())


def find_changed_pixels(first, second):
    """Return the H×W mask of the pixels that differ in any channel."""
    return np.atleast_3d(first != second).any(axis=2)


def assert_repaired(result, truth):
    """Assert that `result` equals `truth` outside `HOLE`, and is near it inside."""
    assert (result.shape, result.dtype) == (truth.shape, truth.dtype)
    np.testing.assert_array_equal(result[~create_hole_mask()], truth[~create_hole_mask()])
    assert np.abs(result[HOLE] / truth[HOLE] - 1).mean() < 0.2
