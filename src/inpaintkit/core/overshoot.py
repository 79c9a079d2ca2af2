"""How far a fill may leave the range of the known values.

An interpolant overshoots beside a step edge, and diverges far from the data. A hidden summit also rises above the known
values, but there the surface climbs towards the hole from opposite sides. So a value beyond the known range is kept
only as far as the slopes on both sides of it reach.
"""

from collections.abc import Sequence

import numpy as np

from inpaintkit.runtime.jit import kernel

LINE_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
MAX_EXTRAPOLATION_DISTANCE = 16  # In pixels, for a slope that has no known pixel opposite it.
MAX_SLOPE_STRIDE = 4  # A slope is measured over up to this many pixels, so that noise does not hide it.
DISTANCE_PER_SLOPE_STRIDE = 4
MAX_STEP_TAIL_RATIO = 0.5  # A slope that decays faster than this in one stride is the end of a blurred step.
MAX_SLOPE_GROWTH_RATIO = 5  # A slope that grows faster than this in one stride is the start of a step.
MIN_SATURATED_FRACTION = 0.05  # Of the known values.
# A quantized slope also repeats its maximum, but not more often than its next level.
MIN_SATURATED_COUNT_RATIO = 3
MIN_COVARIATE_OVERLAP = 30  # Pixels. The range of fewer says nothing.


def compute_upper_bounds(
    plane: np.ndarray, known: np.ndarray, index: tuple[np.ndarray, ...], known_maximum: float
) -> np.ndarray:
    """Return the highest value that the surroundings support at each of the N pixels in `index`.

    `plane` is H×W float64 and is read only where `known`. No bound is below `known_maximum`. For lower bounds, negate.
    """
    if is_saturated(plane[known], known_maximum):
        return np.full(len(index[0]), known_maximum)
    rows, columns = index
    heights = np.empty((len(LINE_DIRECTIONS), len(index[0])))
    for line_heights, (row_step, column_step) in zip(heights, LINE_DIRECTIONS, strict=True):
        forward = _extrapolate_along(plane, known, rows, columns, row_step, column_step)
        backward = _extrapolate_along(plane, known, rows, columns, -row_step, -column_step)
        line_heights[:] = _combine_opposite_sides(forward, backward)
    # The lower median of the lines that reach data. NaN sorts last.
    line_counts = np.isfinite(heights).sum(axis=0)
    heights.sort(axis=0)
    medians = np.take_along_axis(heights, (np.maximum(line_counts, 1)[None] - 1) // 2, axis=0)[0]
    return np.asarray(np.fmax(medians, known_maximum))


def is_saturated(known_values: np.ndarray, maximum: float) -> bool:
    """Return whether `known_values` are clipped at `maximum`, as at 100% or, negated, at sea level."""
    is_maximum = known_values == maximum
    maximum_count = np.count_nonzero(is_maximum)
    if maximum_count < MIN_SATURATED_FRACTION * known_values.size:
        return False
    lower_values = known_values[~is_maximum]
    if not lower_values.size:
        return True
    return bool(maximum_count >= MIN_SATURATED_COUNT_RATIO * np.count_nonzero(lower_values == lower_values.max()))


def compute_covariate_excess(
    covariates: Sequence[tuple[np.ndarray, np.ndarray]], known: np.ndarray, index: tuple[np.ndarray, ...]
) -> np.ndarray:
    """Return how far any covariate leaves its range at each pixel in `index`, as a multiple of that range.

    Each of `covariates` is an H×W plane of another band or slice, and its known mask. Its range is taken over the
    pixels where the target is `known` too. A feature that only the other bands show supports as much in this one.
    """
    excess = np.zeros(len(index[0]))
    for plane, covariate_known in covariates:
        overlap_values = plane[known & covariate_known]
        if overlap_values.size < MIN_COVARIATE_OVERLAP or not np.ptp(overlap_values):
            continue
        values = plane[index]
        distances = np.maximum(values - overlap_values.max(), overlap_values.min() - values)
        excess = np.maximum(excess, np.where(covariate_known[index], distances, 0) / np.ptp(overlap_values))
    return excess


def _combine_opposite_sides(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the height that two results of `_extrapolate_along` support together, or NaN if neither has data."""
    values, slopes, distances = np.stack([first, second], axis=1)
    both_heights = np.min(values + slopes * distances, axis=0)  # NaN unless both sides have data.
    one_sided_heights = np.fmin.reduce(values + slopes * np.minimum(distances, MAX_EXTRAPOLATION_DISTANCE))
    return np.where(np.isnan(both_heights), one_sided_heights, both_heights)


@kernel
def _extrapolate_along(
    plane: np.ndarray, known: np.ndarray, rows: np.ndarray, columns: np.ndarray, row_step: int, column_step: int
) -> np.ndarray:
    """Return 3×N: the value, the rising slope and the distance of each pixel's nearest known pixel in one direction.

    All three are NaN if the line leaves the image first.
    """
    height, width = known.shape
    distances = np.zeros((height, width), np.int32)  # To a known pixel or beyond the border. 0 if not yet computed.
    result = np.full((3, len(rows)), np.nan)
    for i in range(len(rows)):
        distance = 0
        y = rows[i]
        x = columns[i]
        while 0 <= y < height and 0 <= x < width and not known[y, x] and distances[y, x] == 0:
            distance += 1
            y += row_step
            x += column_step
        new_count = distance
        if 0 <= y < height and 0 <= x < width:
            distance += distances[y, x]
        for step in range(new_count):  # Later lines stop here, so the total time is linear in the hole's area.
            distances[rows[i] + step * row_step, columns[i] + step * column_step] = distance - step

        y = rows[i] + distance * row_step
        x = columns[i] + distance * column_step
        if not (0 <= y < height and 0 <= x < width):
            continue
        result[0, i] = plane[y, x]
        result[1, i] = _measure_rising_slope(plane, known, y, x, row_step, column_step, distance)
        result[2, i] = distance
    return result


@kernel
def _measure_rising_slope(
    plane: np.ndarray, known: np.ndarray, y: int, x: int, row_step: int, column_step: int, distance: int
) -> float:
    """Return the mean slope at which the surface would rise for `distance` pixels from (`y`, `x`) into the hole.

    The steps lead away from the hole. The slope is the smaller of two successive differences (minmod), and less where
    the differences change as they do across a blurred step.
    """
    height, width = known.shape
    rises = np.empty(3)
    for stride in range(min(distance // DISTANCE_PER_SLOPE_STRIDE + 1, MAX_SLOPE_STRIDE), 0, -1):
        rise_count = 0
        previous = plane[y, x]
        while rise_count < len(rises):
            next_y = y + (rise_count + 1) * stride * row_step
            next_x = x + (rise_count + 1) * stride * column_step
            if not (0 <= next_y < height and 0 <= next_x < width and known[next_y, next_x]):
                break
            rises[rise_count] = previous - plane[next_y, next_x]
            previous = plane[next_y, next_x]
            rise_count += 1
        if rise_count >= 2:
            slope = min(rises[0], rises[1]) / stride
            if rise_count == len(rises):
                slope = min(slope, MAX_SLOPE_GROWTH_RATIO * rises[2] / stride)
            if 0 < rises[0] < MAX_STEP_TAIL_RATIO * rises[1]:  # The rest of the rise is a geometric series.
                slope = min(slope, rises[0] ** 2 / (rises[1] - rises[0]) / distance)
            return max(slope, 0.0)
    return 0.0
