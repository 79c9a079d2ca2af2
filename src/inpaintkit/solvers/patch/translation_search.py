"""Kernels for the exhaustive search of the translations under which a window of sample points matches an image."""

import numpy as np

from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import LANE_COUNT, broadcast_scalar, load_lanes, load_scalar, store_lanes

BRIGHTNESS_DISCOUNT_FRACTION = 0.7  # Of the squared mean gray difference, which is subtracted from the error.
MIN_TRANSLATION_ERROR = 1e-5  # Errors below this count as equally good.
NO_MINIMUM_COST = 1e9


@kernel
def compute_translation_costs(
    planes: np.ndarray,
    boundary_offsets: np.ndarray,
    boundary_features: np.ndarray,
    hole_offsets: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Write the cost of translating a window by (y, x) to `costs[y, x]`, whose width is a multiple of `LANE_COUNT`.

    `planes` is 4×H×W: gray, chroma, texture and the known mask. `boundary_offsets` and `hole_offsets` are the window's
    sample points, as flat indices into a plane at translation (0, 0). The cost is the mean squared difference from the
    N×3 `boundary_features`, with a penalty for the points of either kind that fall on unknown pixels.
    """
    values = planes.ravel()
    plane_size = planes.shape[1] * planes.shape[2]
    for y in range(costs.shape[0]):
        for x in range(0, costs.shape[1], LANE_COUNT):
            translation = y * planes.shape[2] + x
            squared_sum = broadcast_scalar(0)
            gray_sum = broadcast_scalar(0)
            boundary_count = broadcast_scalar(1e-3)
            hole_count = broadcast_scalar(1e-3)
            for i in range(len(boundary_offsets)):
                index = translation + load_scalar(boundary_offsets, i)
                gray_error = load_lanes(values, index) - load_scalar(boundary_features, (i, 0))
                known = load_lanes(values, index + 3 * plane_size)
                chroma_error = load_lanes(values, index + plane_size) - load_scalar(boundary_features, (i, 1))
                texture_error = load_lanes(values, index + 2 * plane_size) - load_scalar(boundary_features, (i, 2))
                squared_error = gray_error * gray_error + chroma_error * chroma_error + texture_error * texture_error
                squared_sum += known * squared_error
                gray_sum += known * gray_error
                boundary_count += known
            for i in range(len(hole_offsets)):
                hole_count += load_lanes(values, translation + load_scalar(hole_offsets, i) + 3 * plane_size)
            error = (squared_sum - BRIGHTNESS_DISCOUNT_FRACTION * gray_sum * gray_sum / boundary_count) / boundary_count
            penalty = len(boundary_offsets) * len(hole_offsets) / (boundary_count * hole_count)
            store_lanes(costs, (y, x), (error + MIN_TRANSLATION_ERROR * penalty * penalty * penalty) * penalty)


@kernel
def find_local_minima(costs: np.ndarray, count: int) -> np.ndarray:
    """Return the lowest local minima of 2-D `costs` as `count`×3 sorted rows of cost, y and x.

    If there are fewer than `count`, the remaining rows hold `NO_MINIMUM_COST`.
    """
    minima = np.full((count, 3), NO_MINIMUM_COST)
    max_cost = NO_MINIMUM_COST
    for y in range(1, costs.shape[0] - 1):
        for x in range(1, costs.shape[1] - 1):
            cost = load_scalar(costs, (y, x))
            if cost < max_cost and _is_local_minimum(costs, y, x):
                rank = count - 1
                while rank and minima[rank - 1, 0] > cost:  # Insertion sort.
                    for k in range(3):
                        minima[rank, k] = minima[rank - 1, k]
                    rank -= 1
                minima[rank, 0] = cost
                minima[rank, 1], minima[rank, 2] = y, x
                max_cost = minima[-1, 0]
    return minima


@kernel
def _is_local_minimum(costs: np.ndarray, y: int, x: int) -> bool:
    """Return whether `costs[y, x]` is the minimum of its 3×3 neighborhood."""
    min_cost = costs[y, x]
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            min_cost = min(min_cost, load_scalar(costs, (row, column)))
    return min_cost == costs[y, x]
