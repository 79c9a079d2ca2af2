"""Sums and means over square windows."""

import numpy as np

from inpaintkit.ops.box_filter import sum_windows
from inpaintkit.ops.resample import downsample_2x


def test_sum_windows_matches_hand_calculation():
    array = np.arange(9, dtype=np.float32).reshape(3, 3)
    assert sum_windows(array, 2).tolist() == [[8, 12], [20, 24]]


def test_downsample_2x_odd_shape_averages_partial_blocks():
    array = np.arange(9, dtype=np.float32).reshape(3, 3)
    assert downsample_2x(array).tolist() == [[2, 3.5], [6.5, 8]]
