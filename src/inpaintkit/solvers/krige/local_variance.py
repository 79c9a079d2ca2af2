"""Scale kriging variances to data whose variance changes within a cell, as in a star field.

A variogram describes the average of a group of cells. Two factors correct its variances: the leave-one-out errors of
one cell's neighbors, and the proportional effect, by which roughness depends on the signal level.
"""

from typing import NamedTuple

import numpy as np

from inpaintkit.solvers.krige.neighborhoods import Cells

MIN_ROUGHNESS_RATIO = 0.5  # A prediction is smoother than the data, so a low level is weak evidence of low variance.
HEAVY_TAIL_EXPONENT = 0.07  # Errors on a peak have heavy tails, so the variance grows slightly faster than roughness.
MIN_BIN_SAMPLE_COUNT = 24  # At both extremes of the level. The bins double in size towards the median.
MIN_SAMPLE_COUNT = 4 * MIN_BIN_SAMPLE_COUNT
ROUGHNESS_FLOOR_FRACTION = 1e-3  # Of the mean roughness. It keeps the ratios finite beside a constant area.


class RoughnessCurve(NamedTuple):
    """The mean squared difference between adjacent pixels, as a function of their mean value."""

    levels: np.ndarray  # Ascending.
    mean_squares: np.ndarray

    @classmethod
    def from_plane(cls, values: np.ndarray, known: np.ndarray) -> "RoughnessCurve":
        """Return the curve of the `known` pixels of H×W `values`. It is constant if those are too few."""
        is_row_pair = known[:, 1:] & known[:, :-1]
        is_column_pair = known[1:] & known[:-1]
        first = np.concatenate([values[:, 1:][is_row_pair], values[1:][is_column_pair]])
        second = np.concatenate([values[:, :-1][is_row_pair], values[:-1][is_column_pair]])
        levels = (first + second) / 2
        squares = np.square(first - second, dtype=float)
        count = len(levels)
        if count < MIN_SAMPLE_COUNT or not squares.any():
            return cls(np.zeros(1), np.ones(1))
        order = np.argsort(levels)
        tail_counts = MIN_BIN_SAMPLE_COUNT << np.arange(int(np.log2(count / MIN_BIN_SAMPLE_COUNT)) - 1)
        bin_starts = np.concatenate([[0], tail_counts, [count // 2], count - tail_counts[::-1], [count]])
        mean_squares = _average_segments(squares[order], bin_starts) + ROUGHNESS_FLOOR_FRACTION * squares.mean()
        return cls(_average_segments(levels[order], bin_starts), mean_squares)

    def interpolate_roughness(self, levels: np.ndarray) -> np.ndarray:
        """Return the positive roughness at `levels`."""
        return np.asarray(np.interp(levels, self.levels, self.mean_squares))


def compute_variance_factors(
    values: np.ndarray, known: np.ndarray, cells: Cells, means: np.ndarray, misfits: np.ndarray
) -> np.ndarray:
    """Return the factor of the kriging variance for each of the N targets of `cells`.

    `values` is H×W, and holds measurements where `known`. `means` and `misfits` are from `solve_kriging_systems`.
    """
    curve = RoughnessCurve.from_plane(values, known)
    neighbor_roughness = curve.interpolate_roughness(values[cells.neighbors.rows, cells.neighbors.columns])
    group_roughness = _average_segments(neighbor_roughness, cells.neighbors.starts[cells.group_starts])
    group_target_counts = np.diff(cells.targets.starts[cells.group_starts])
    target_roughness = curve.interpolate_roughness(means)
    roughness_ratios = np.maximum(
        target_roughness / np.repeat(group_roughness, group_target_counts), MIN_ROUGHNESS_RATIO
    )
    median_roughness = curve.mean_squares[len(curve.mean_squares) // 2]
    tail_factors = np.maximum(target_roughness / median_roughness, 1) ** HEAVY_TAIL_EXPONENT
    return np.asarray(np.maximum(misfits, 1) * roughness_ratios * tail_factors)


def _average_segments(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the mean of `values` from each element of `starts` to the next, exclusive."""
    return np.asarray(np.add.reduceat(values[: starts[-1]], starts[:-1], dtype=float) / np.diff(starts))
