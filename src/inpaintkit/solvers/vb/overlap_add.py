"""Weighted overlap-add of the predictions of windows, and the window settings, which both bases use."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from inpaintkit.matching.block_matching import PaddedFlatIndex
from inpaintkit.ops.box_filter import create_gaussian_window
from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import LANE_COUNT, load_lanes, round_up_to_lanes, store_lanes
from inpaintkit.solvers.vb.variational_regression import Prior

TAPER_RELATIVE_SIGMA = 0.2  # In window sizes. A window's prediction has the most weight near its center.


class WindowSettings(NamedTuple):
    """The settings of the regressions for one region."""

    window_size: int  # In pixels.
    prior: Prior
    quality: str
    jobs: int
    needs_variance: bool
    report_progress: Callable[[float], None]  # Takes the fraction of the work done since the previous call.


class WindowPredictions(NamedTuple):
    """The predictions of B windows."""

    window_indices: np.ndarray  # B: the flat indices of the top-left corners.
    weights: np.ndarray  # B.
    planes: np.ndarray  # B×planes×rows×padded columns: the channels, and optionally the first channel's variance.

    def with_variance(self, variance: np.ndarray) -> "WindowPredictions":
        """Return these predictions with the B×size×size `variance` as an additional plane."""
        planes = np.pad(self.planes, [(0, 0), (0, 1), (0, 0), (0, 0)])
        planes[:, -1, : variance.shape[1], : variance.shape[2]] = variance
        return self._replace(planes=planes)


class OverlapAccumulator:
    """Accumulates the weighted mean of overlapping windows, each with a Gaussian taper, in a flat image."""

    def __init__(self, flat_index: PaddedFlatIndex, plane_count: int, window_size: int) -> None:
        self._width = flat_index.width
        self._sums = np.zeros((plane_count + 1, flat_index.size), np.float32)  # The last plane sums the weights.
        taper = create_gaussian_window(window_size, TAPER_RELATIVE_SIGMA)
        self._taper = np.pad(taper, [(0, 0), (0, round_up_to_lanes(window_size) - window_size)])

    def clear_pixels(self, pixel_indices: np.ndarray) -> None:
        """Reset the sums at `pixel_indices` only. With sparse damage, resetting all pixels would dominate the time."""
        self._sums[:, pixel_indices] = 0

    def add_predictions(self, predictions: WindowPredictions) -> None:
        """Add the tapered and weighted windows of `predictions` to the sums."""
        _accumulate_windows(self._sums, self._width, self._taper, *predictions)

    def get_means(self, pixel_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the planes×N means at N `pixel_indices`, and whether any window covers each of those pixels."""
        sums = self._sums.take(pixel_indices, axis=1)
        is_covered = sums[-1] > 0
        return sums[:-1] / np.where(is_covered, sums[-1], 1), is_covered


@kernel
def _accumulate_windows(
    sums: np.ndarray, width: int, taper: np.ndarray, window_indices: np.ndarray, weights: np.ndarray, planes: np.ndarray
) -> None:
    """Add `planes[b]`, weighted by `weights[b] * taper`, to the flat `sums`, and that weight to their last plane."""
    plane_count = len(sums) - 1
    for b in range(len(window_indices)):
        for y in range(len(taper)):
            for x in range(0, taper.shape[1], LANE_COUNT):
                index = window_indices[b] + y * width + x
                weight = load_lanes(taper, (y, x)) * weights[b]
                for c in range(plane_count):
                    total = load_lanes(sums, (c, index)) + weight * load_lanes(planes, (b, c, y, x))
                    store_lanes(sums, (c, index), total)
                store_lanes(sums, (plane_count, index), load_lanes(sums, (plane_count, index)) + weight)
