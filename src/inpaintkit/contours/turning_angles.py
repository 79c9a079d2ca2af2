"""A Markov model of the turning angles between consecutive chords of an outline, and the cost of curves under it.

Points are complex numbers x + iy. In array shapes, S is the number of `CHORD_LENGTHS` and B is `BIN_COUNT`.
"""

import numpy as np

from inpaintkit.contours.boundary_tracer import Outlines
from inpaintkit.runtime.jit import kernel

CHORD_LENGTHS = (2, 4, 8, 16, 32)  # In pixels. A scale is an index into these.

# Bins are uniform in asinh(angle / ANGLE_SCALE_RADIANS): fine near 0, and coarse at sharp turns.
BIN_COUNT = 41
ANGLE_SCALE_RADIANS = 0.15
MAX_WARPED_ANGLE = float(np.arcsinh(np.pi / ANGLE_SCALE_RADIANS))
ANGLE_BIN_EDGES = ANGLE_SCALE_RADIANS * np.sinh(np.linspace(-MAX_WARPED_ANGLE, MAX_WARPED_ANGLE, BIN_COUNT + 1))
MAX_BIN_COORDINATE = BIN_COUNT - 1.001  # Below the last bin's center, so that interpolation can read the next bin.

# The longest chords that fit in the hole are used. Along a long curve, shorter ones mostly accumulate pixel noise.
MAX_SCALE_COUNT = 3
SMOOTHING_PASS_COUNT = 2  # Of a 1-2-1 filter along an outline.
HISTOGRAM_SIGMA_BINS = 0.9
STRAIGHT_PSEUDOCOUNT = 15  # Without data, edges are straight.
BACKOFF_PSEUDOCOUNT = 15  # An angle with a lower count than this says little about the next one.
UNIFORM_PROBABILITY = 0.001  # The weight of a uniform distribution, for angles that the image does not contain.
COST_DEAD_ZONE_NATS = 0.35  # Angles nearly as frequent as the mode cost nothing, so that sampling noise bends nothing.


def count_angles(outlines: Outlines) -> tuple[np.ndarray, np.ndarray]:
    """Return the S×B counts of turning angles along `outlines`, and the S×B×B counts of pairs one chord apart."""
    angle_counts = np.zeros((len(CHORD_LENGTHS), BIN_COUNT), np.int64)
    pair_counts = np.zeros((len(CHORD_LENGTHS), BIN_COUNT, BIN_COUNT), np.int64)
    _accumulate_angle_counts(outlines.points, outlines.start_indices, outlines.open_count, angle_counts, pair_counts)
    return angle_counts, pair_counts


def compute_angle_costs(pair_counts: np.ndarray) -> np.ndarray:
    """Convert S×B×B `pair_counts` to the symmetric costs, in nats, of each angle following each angle.

    A cost is −log of the transition probability relative to the most probable transition, minus a dead zone.
    """
    from scipy import ndimage

    # An outline is equally probable when reversed or mirrored.
    counts = pair_counts + pair_counts.swapaxes(1, 2)
    counts = (counts + counts[:, ::-1, ::-1]) / 4
    straight_bin = BIN_COUNT // 2
    counts[:, straight_bin, straight_bin] += STRAIGHT_PSEUDOCOUNT
    counts = ndimage.gaussian_filter(counts, (0, HISTOGRAM_SIGMA_BINS, HISTOGRAM_SIGMA_BINS))

    marginal_counts = counts.sum(axis=1, keepdims=True)
    total_counts = marginal_counts.sum(axis=2, keepdims=True)
    marginal_probabilities = (
        1 - UNIFORM_PROBABILITY
    ) * marginal_counts / total_counts + UNIFORM_PROBABILITY / BIN_COUNT
    transition_counts = counts + BACKOFF_PSEUDOCOUNT * marginal_probabilities
    costs = np.log(transition_counts.max(axis=2, keepdims=True) / transition_counts)
    symmetric_costs = (costs + costs.swapaxes(1, 2)) / 2
    return np.maximum(symmetric_costs - COST_DEAD_ZONE_NATS, 0)


def compute_curve_costs(
    curves: np.ndarray, endpoint_pairs: np.ndarray, tails: np.ndarray, transition_costs: np.ndarray, hole_size: int
) -> np.ndarray:
    """Return the cost of the turning angles that each of `curves` adds to the image.

    `curves` and `tails` have one polyline in each row. Curve k continues the known outline
    `tails[endpoint_pairs[k, 0]]` into `tails[endpoint_pairs[k, 1]]`, and tails are ordered away from the curve.
    `transition_costs` is from `compute_angle_costs`. The cost is the mean over the longest chord lengths that fit in
    `hole_size` pixels, and over at least two.
    """
    stop_scale = int(np.searchsorted(CHORD_LENGTHS, max(CHORD_LENGTHS[1], hole_size), side="right"))
    start_scale = max(stop_scale - MAX_SCALE_COUNT, 0)
    # A pair of angles spans three chords, so more distant points are in no pair with the curve.
    tails = tails[:, : 3 * CHORD_LENGTHS[stop_scale - 1]]
    tail_length = tails.shape[1]
    paths = np.hstack([tails[endpoint_pairs[:, 0], ::-1], curves, tails[endpoint_pairs[:, 1]]])
    arc_lengths = np.abs(np.diff(paths, prepend=paths[:, :1])).cumsum(axis=1)
    curve_intervals = np.rint(arc_lengths[:, [tail_length - 1, -tail_length]]).astype(np.int64)
    cost_sums = _sum_path_costs(
        np.ascontiguousarray(paths), np.ascontiguousarray(curve_intervals), transition_costs, start_scale, stop_scale
    )
    return cost_sums / (stop_scale - start_scale)


@kernel
def _resample_polyline(points: np.ndarray, is_closed: np.bool_) -> np.ndarray:
    """Resample `points` at intervals of one pixel, and smooth them to reduce the staircase of a hard edge.

    A closed polyline is traversed twice, to supply the chords that wrap around.
    """
    point_count = len(points) * (2 if is_closed else 1)
    total_length = 0.0
    for i in range(1, point_count):
        total_length += abs(points[i % len(points)] - points[(i - 1) % len(points)])

    samples = np.empty(int(total_length) + 2, np.complex128)
    samples[0] = points[0]
    sample_count = 1
    next_sample_distance = 1.0  # From the start of the current segment.
    for i in range(1, point_count):
        segment_start = points[(i - 1) % len(points)]
        segment = points[i % len(points)] - segment_start
        segment_length = abs(segment)
        while next_sample_distance <= segment_length:
            samples[sample_count] = segment_start + segment * (next_sample_distance / segment_length)
            sample_count += 1
            next_sample_distance += 1
        next_sample_distance -= segment_length

    for _ in range(SMOOTHING_PASS_COUNT):
        previous = samples[0]
        for i in range(1, sample_count - 1):
            current = samples[i]
            samples[i] = (previous + 2 * current + samples[i + 1]) * 0.25
            previous = current
    return samples[:sample_count]


@kernel
def _compute_bin_coordinate(path: np.ndarray, index: int, chord_length: int) -> float:
    """Return the turning angle at `path[index]` as a fractional bin index. The first bin's center is 0."""
    outgoing_chord = path[index + chord_length] - path[index]
    incoming_chord = path[index] - path[index - chord_length]
    rotation = outgoing_chord * incoming_chord.conjugate()
    warped_angle = np.arcsinh(np.arctan2(rotation.imag, rotation.real) / ANGLE_SCALE_RADIANS)
    coordinate = (warped_angle / MAX_WARPED_ANGLE + 1) * BIN_COUNT / 2 - 0.5
    return min(max(coordinate, 0.0), MAX_BIN_COORDINATE)


@kernel
def _accumulate_angle_counts(
    points: np.ndarray, start_indices: np.ndarray, open_count: int, angle_counts: np.ndarray, pair_counts: np.ndarray
) -> None:
    """Add the turning angles of the outlines (see `Outlines`) to S×B `angle_counts` and S×B×B `pair_counts`."""
    for k in range(len(start_indices) - 1):
        is_closed = np.bool_(k >= open_count)
        path = _resample_polyline(points[start_indices[k] : start_indices[k + 1]], is_closed)
        bins = np.empty(len(path), np.int64)
        outline_length = (len(path) + 1) // 2 if is_closed else len(path)
        for scale in range(len(CHORD_LENGTHS)):
            chord_length = CHORD_LENGTHS[scale]
            if outline_length > 2 * chord_length:
                for i in range(chord_length, min(len(path) - chord_length, outline_length + 2 * chord_length)):
                    bins[i] = int(_compute_bin_coordinate(path, i, chord_length) + 0.5)
                    if i < outline_length + chord_length:  # Later angles are repeats, which only complete pairs.
                        angle_counts[scale, bins[i]] += 1
                    if i >= 2 * chord_length:
                        pair_counts[scale, bins[i - chord_length], bins[i]] += 1


@kernel
def _sum_path_costs(
    paths: np.ndarray, curve_intervals: np.ndarray, transition_costs: np.ndarray, start_scale: int, stop_scale: int
) -> np.ndarray:
    """Return the cost of each of N `paths`, summed over the scales from `start_scale` to `stop_scale` (exclusive).

    `curve_intervals` (N×2) has the arc lengths at which the new curve starts and ends. Only the pairs of angles around
    that interval are summed.
    """
    path_costs = np.zeros(len(paths))
    for k in range(len(paths)):
        path = _resample_polyline(paths[k], np.bool_(False))
        bin_coordinates = np.empty(len(path))
        for scale in range(start_scale, stop_scale):
            chord_length = CHORD_LENGTHS[scale]
            margin = 3 * chord_length // 2
            start_index = max(curve_intervals[k, 0] - margin + 1, chord_length)
            stop_index = min(curve_intervals[k, 1] + margin, len(path) - chord_length)
            for i in range(start_index, stop_index):
                bin_coordinates[i] = _compute_bin_coordinate(path, i, chord_length)
                if i >= start_index + chord_length:
                    previous_coordinate = bin_coordinates[i - chord_length]
                    cost = _interpolate_cost(transition_costs, scale, previous_coordinate, bin_coordinates[i])
                    path_costs[k] += cost / chord_length  # Pairs less than a chord apart are not independent.
    return path_costs


@kernel
def _interpolate_cost(costs: np.ndarray, scale: int, row: float, column: float) -> float:
    """Interpolate `costs[scale]` bilinearly at the fractional indices `row` and `column`."""
    i, j = int(row), int(column)
    row_cost = costs[scale, i, j] + (column - j) * (costs[scale, i, j + 1] - costs[scale, i, j])
    next_row_cost = costs[scale, i + 1, j] + (column - j) * (costs[scale, i + 1, j + 1] - costs[scale, i + 1, j])
    return row_cost + (row - i) * (next_row_cost - row_cost)
