"""The nested variogram model, a weighted sum of K basis functions, and the fit of its weights.

A variogram γ(h) is half the expected squared difference between two pixels at the lag h. The basis functions are a
nugget, Gaussian models of several lengths and directions, and a plane of random slope. The weights are fitted so that
the finite differences of the nearby known pixels have their observed mean squares.
"""

import functools
from typing import NamedTuple

import numpy as np

from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import (
    LANE_COUNT,
    broadcast_scalar,
    gather_lanes,
    is_less_than,
    load_lanes,
    load_scalar,
    maximum,
    round_up_to_lanes,
    store_lanes,
)
from inpaintkit.solvers.krige.neighborhoods import MAX_SEARCH_RADIUS_PIXELS, PixelLists

# Each length has an isotropic Gaussian model, and an anisotropic one in each direction.
GAUSSIAN_LENGTHS_PIXELS = 2.3 ** np.arange(6)
DIRECTION_COUNT = 8
ANISOTROPY_RATIO = 3.0
PLANE_LENGTH_PIXELS = 100.0  # The lag at which the variogram of the plane is 1.
MAX_LAG_PIXELS = 2 * MAX_SEARCH_RADIUS_PIXELS  # Within a cell, along each axis.

# Finite differences of the first, second and third order are taken at these (row, column) lags, shortest first.
DIFFERENCE_LAGS = [(scale * y, scale * x) for scale in (1, 2, 4, 8, 16) for y, x in ((0, 1), (1, 0), (1, 1), (1, -1))]
DIFFERENCE_LAGS += [(scale * y, scale * x) for scale in (1, 2, 4) for y, x in ((1, 2), (2, 1), (1, -2), (2, -1))]
DIFFERENCE_LAGS.sort(key=lambda lag: lag[0] ** 2 + lag[1] ** 2)
DIFFERENCE_ORDER_COUNT = 3
PADDING_PIXELS = DIFFERENCE_ORDER_COUNT * int(np.abs(DIFFERENCE_LAGS).max())
ORDER_WEIGHTS = (0.3, 1.0, 0.5)
LAG_WEIGHT_EXPONENT = -0.7  # Differences at long lags overlap, so they are partly redundant.

# The fit to a full crop. A pseudocount is the number of differences of each type that the initial weights count as.
INITIAL_NUGGET_WEIGHT = 0.1
INITIAL_LENGTH_EXPONENT = 1.5  # The initial weight of a Gaussian model is its length to this power.
GLOBAL_SAMPLE_PIXEL_COUNT = 1500
GLOBAL_ITERATION_COUNT = 60
GLOBAL_PSEUDOCOUNT = 0.01

# The fit to a group of cells. A cell with few neighbors has little data, so it gets fewer iterations and lags.
GROUP_PSEUDOCOUNT = 8.0
MAX_GROUP_SAMPLE_PIXEL_COUNT = 100
NEIGHBORS_PER_ITERATION = 4
MAX_GROUP_ITERATION_COUNT = 20
LAG_SET_SIZE = 4
NEIGHBORS_PER_LAG_SET = 10

MIN_WEIGHT = np.float32(1e-12)
MIN_MEAN_SQUARE = np.float32(1e-12)
SCALE_EPSILON = 1e-20


class BasisFunctions(NamedTuple):
    """The K basis variograms, tabulated for half of the lags. The other half follows from γ(−h) = γ(h)."""

    variograms: np.ndarray  # Function k at the lag (y, x) is at [y, MAX_LAG_PIXELS + x, k], for y ≥ 0.
    saturated_counts: np.ndarray  # For each lag, the number of leading functions that have reached their sill of 1.


class DifferenceModel(NamedTuple):
    """The expected mean squares of D types of finite difference under K basis functions.

    The types are ordered by block of `LANE_COUNT` lags, then by order, then by lag. In `mean_squares` and its
    transpose, K is padded with zeros to a multiple of `LANE_COUNT`.
    """

    mean_squares: np.ndarray  # K×D, with each row divided by its maximum.
    transposed_mean_squares: np.ndarray  # D×K
    difference_weights: np.ndarray  # D: the weight of each type in the likelihood.
    basis_scales: np.ndarray  # K: the divisor of each row of `mean_squares`.


class PaddedPlane(NamedTuple):
    """A flat plane that is padded by `PADDING_PIXELS`, and is NaN wherever it is not known."""

    values: np.ndarray
    width: int  # With the padding.
    lag_offsets: np.ndarray  # Row k holds the flat offsets of k − `DIFFERENCE_ORDER_COUNT` times each lag.

    @classmethod
    def from_values(cls, values: np.ndarray, known: np.ndarray) -> "PaddedPlane":
        """Return the padded plane that holds the `known` pixels of H×W float32 `values`."""
        padded = np.pad(np.where(known, values, np.float32(np.nan)), PADDING_PIXELS, constant_values=np.nan)
        padded_width = padded.shape[1]
        flat_lags = np.array(DIFFERENCE_LAGS) @ [padded_width, 1]
        return cls(
            padded.ravel(),
            padded_width,
            np.outer(np.arange(-DIFFERENCE_ORDER_COUNT, DIFFERENCE_ORDER_COUNT + 1), flat_lags),
        )


def evaluate_basis_functions(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the nugget, the Gaussian models and the plane at the lags (`y`, `x`), along a new first axis."""
    isotropic_squared_distance = y * y + x * x
    squared_distances = [isotropic_squared_distance]
    for angle in np.arange(DIRECTION_COUNT) * np.pi / DIRECTION_COUNT:
        major_lag = x * np.cos(angle) + y * np.sin(angle)
        minor_lag = y * np.cos(angle) - x * np.sin(angle)
        squared_distances.append(major_lag**2 / ANISOTROPY_RATIO + minor_lag**2 * ANISOTROPY_RATIO)
    nugget = isotropic_squared_distance > 0
    gaussians = [
        -np.expm1(-squared_distance / (2 * length**2))
        for length in GAUSSIAN_LENGTHS_PIXELS
        for squared_distance in squared_distances
    ]
    plane = isotropic_squared_distance / PLANE_LENGTH_PIXELS**2
    return np.array([nugget, *gaussians, plane], float)


@functools.cache
def get_basis_functions() -> BasisFunctions:
    """Return the basis functions, tabulated up to `MAX_LAG_PIXELS`."""
    y, x = np.mgrid[: MAX_LAG_PIXELS + 1, -MAX_LAG_PIXELS : MAX_LAG_PIXELS + 1]
    variograms = np.moveaxis(evaluate_basis_functions(y, x), 0, -1)
    return BasisFunctions(np.ascontiguousarray(variograms), (variograms == 1).argmin(axis=2))


@functools.cache
def get_difference_model() -> DifferenceModel:
    """Return the expected mean squares of the finite differences at `DIFFERENCE_LAGS`."""
    lags = np.array(DIFFERENCE_LAGS)
    gamma_h = evaluate_basis_functions(*lags.T)
    gamma_2h = evaluate_basis_functions(*(2 * lags).T)
    gamma_3h = evaluate_basis_functions(*(3 * lags).T)
    first_order = 2 * gamma_h
    second_order = 8 * gamma_h - 2 * gamma_2h
    third_order = 30 * gamma_h - 12 * gamma_2h + 2 * gamma_3h
    mean_squares = np.stack([first_order, second_order, third_order], axis=-1).clip(0)
    difference_weights = np.outer(np.hypot(*lags.T) ** LAG_WEIGHT_EXPONENT, ORDER_WEIGHTS)

    basis_count = len(gamma_h)
    lane_order = (
        np.arange(difference_weights.size).reshape(-1, LANE_COUNT, DIFFERENCE_ORDER_COUNT).swapaxes(1, 2).ravel()
    )
    mean_squares = mean_squares.reshape(basis_count, -1)[:, lane_order]
    basis_scales = mean_squares.max(axis=1)
    mean_squares = np.pad(mean_squares / basis_scales[:, None], [(0, -basis_count % LANE_COUNT), (0, 0)])
    mean_squares = mean_squares.astype(np.float32, order="C")
    difference_weights = difference_weights.ravel()[lane_order].astype(np.float32)
    return DifferenceModel(mean_squares, mean_squares.T.copy(), difference_weights, basis_scales)


def fit_global_weights(plane: PaddedPlane) -> np.ndarray:
    """Fit weights to a sample of all of `plane`, as the initial weights of its cells.

    The result has one weight for each row of `DifferenceModel.mean_squares`, and an arbitrary common scale.
    """
    model = get_difference_model()
    gaussian_weights = GAUSSIAN_LENGTHS_PIXELS.repeat(1 + DIRECTION_COUNT) ** INITIAL_LENGTH_EXPONENT
    plane_weight = GAUSSIAN_LENGTHS_PIXELS[-1] ** INITIAL_LENGTH_EXPONENT
    initial_weights = np.array([INITIAL_NUGGET_WEIGHT, *gaussian_weights, plane_weight]) * model.basis_scales
    weights = np.pad(initial_weights, (0, len(model.mean_squares) - len(initial_weights))).astype(np.float32)
    known_indices = np.flatnonzero(~np.isnan(plane.values))
    odd_stride = (len(known_indices) // GLOBAL_SAMPLE_PIXEL_COUNT) | 1
    sample_indices = known_indices[::odd_stride].copy()
    _fit_weights(
        plane, sample_indices, model, weights, GLOBAL_PSEUDOCOUNT, GLOBAL_ITERATION_COUNT, len(DIFFERENCE_LAGS)
    )
    return weights


@kernel
def fit_group_weights(
    plane: PaddedPlane,
    neighbors: PixelLists,
    group_starts: np.ndarray,
    model: DifferenceModel,
    global_weights: np.ndarray,
) -> np.ndarray:
    """Return the G×K weights of the basis functions for G groups of cells, fitted to `plane` at their `neighbors`.

    `group_starts` is a slice of G + 1 elements of `Cells.group_starts`. Each fit starts from `global_weights`.
    """
    group_weights = np.empty((len(group_starts) - 1, len(model.basis_scales)))
    weights = np.empty_like(global_weights)
    sample_indices = np.empty(MAX_GROUP_SAMPLE_PIXEL_COUNT, np.int64)
    for group in range(len(group_weights)):
        start = neighbors.starts[group_starts[group]]
        neighbor_count = neighbors.starts[group_starts[group + 1]] - start
        sample_count = min(neighbor_count, MAX_GROUP_SAMPLE_PIXEL_COUNT)
        for i in range(sample_count):
            neighbor = start + i * neighbor_count // sample_count
            padded_row = neighbors.rows[neighbor] + PADDING_PIXELS
            sample_indices[i] = padded_row * plane.width + neighbors.columns[neighbor] + PADDING_PIXELS
        for k in range(len(global_weights)):
            weights[k] = global_weights[k]

        neighbors_per_cell = neighbor_count // (group_starts[group + 1] - group_starts[group])
        iteration_count = min(neighbors_per_cell // NEIGHBORS_PER_ITERATION, MAX_GROUP_ITERATION_COUNT)
        lag_set_count = max(neighbors_per_cell // NEIGHBORS_PER_LAG_SET, 1)
        lag_count = min(LAG_SET_SIZE * lag_set_count, plane.lag_offsets.shape[1])
        scale = _fit_weights(
            plane, sample_indices[:sample_count], model, weights, GROUP_PSEUDOCOUNT, iteration_count, lag_count
        )
        for k in range(len(model.basis_scales)):
            group_weights[group, k] = scale * weights[k] / model.basis_scales[k]
    return group_weights


@kernel
def _fit_weights(
    plane: PaddedPlane,
    pixel_indices: np.ndarray,
    model: DifferenceModel,
    weights: np.ndarray,
    pseudocount: float,
    iteration_count: int,
    lag_count: int,
) -> float:
    """Fit `weights` in place to the differences at `pixel_indices` of `plane`, and return their common scale factor.

    Only the first `lag_count` lags are used. Each iteration is a multiplicative update for the Itakura-Saito
    divergence, which increases the likelihood of the differences if they are taken to be independent and Gaussian.
    """
    type_count = round_up_to_lanes(lag_count) * DIFFERENCE_ORDER_COUNT
    workspace = np.empty((5, type_count), np.float32)
    square_sums = workspace[0]
    counts = workspace[1]
    expected = workspace[2]
    observed = workspace[3]
    difference_weights = workspace[4]
    sum_squared_differences(plane, pixel_indices, square_sums, counts)
    _compute_expected_mean_squares(weights, model.mean_squares, expected)

    scale = total_weight = SCALE_EPSILON
    for d in range(type_count):
        lag_index = d // (DIFFERENCE_ORDER_COUNT * LANE_COUNT) * LANE_COUNT + d % LANE_COUNT
        difference_weights[d] = model.difference_weights[d] * (lag_index < lag_count)
        scale += difference_weights[d] * square_sums[d] / expected[d]
        total_weight += difference_weights[d] * counts[d]
    scale /= max(total_weight, 1.0)
    # The observed mean squares, shrunk toward those of the initial weights.
    for d in range(type_count):
        observed[d] = (
            (square_sums[d] / scale + pseudocount * expected[d]) / (counts[d] + pseudocount)
            if difference_weights[d]
            else 0
        )

    # The sums and counts are no longer needed, so their memory is reused.
    numerator_terms = square_sums
    denominator_terms = counts
    for _ in range(iteration_count):
        for d in range(0, type_count, LANE_COUNT):
            store_lanes(denominator_terms, d, load_lanes(difference_weights, d) / load_lanes(expected, d))
            ratios = load_lanes(observed, d) / load_lanes(expected, d)
            store_lanes(numerator_terms, d, load_lanes(denominator_terms, d) * ratios)
        _update_weights(weights, model.transposed_mean_squares, numerator_terms, denominator_terms)
        _compute_expected_mean_squares(weights, model.mean_squares, expected)
    return scale


@kernel
def _update_weights(
    weights: np.ndarray, transposed_mean_squares: np.ndarray, numerator_terms: np.ndarray, denominator_terms: np.ndarray
) -> None:
    """Multiply K `weights` in place by Mᵀn / Mᵀd.

    M is the D×K `transposed_mean_squares`, n is `numerator_terms`, and d is `denominator_terms`.
    """
    for k in range(0, len(weights), LANE_COUNT):
        # Even and odd rows have separate sums, which the CPU can compute in parallel.
        even_numerator = even_denominator = odd_numerator = odd_denominator = broadcast_scalar(0)
        for d in range(0, len(numerator_terms), 2):
            even_row = load_lanes(transposed_mean_squares, (d, k))
            odd_row = load_lanes(transposed_mean_squares, (d + 1, k))
            even_numerator += even_row * load_scalar(numerator_terms, d)
            even_denominator += even_row * load_scalar(denominator_terms, d)
            odd_numerator += odd_row * load_scalar(numerator_terms, d + 1)
            odd_denominator += odd_row * load_scalar(denominator_terms, d + 1)
        factors = (even_numerator + odd_numerator) / (even_denominator + odd_denominator)
        store_lanes(weights, k, maximum(load_lanes(weights, k) * factors, MIN_WEIGHT))


@kernel
def _compute_expected_mean_squares(weights: np.ndarray, mean_squares: np.ndarray, expected: np.ndarray) -> None:
    """Write the product of K `weights` and the leading columns of K×D `mean_squares` into `expected`."""
    for d in range(0, len(expected), DIFFERENCE_ORDER_COUNT * LANE_COUNT):
        first_order = second_order = third_order = broadcast_scalar(MIN_MEAN_SQUARE)
        for k in range(len(weights)):
            first_order += load_lanes(mean_squares, (k, d)) * load_scalar(weights, k)
            second_order += load_lanes(mean_squares, (k, d + LANE_COUNT)) * load_scalar(weights, k)
            third_order += load_lanes(mean_squares, (k, d + 2 * LANE_COUNT)) * load_scalar(weights, k)
        store_lanes(expected, d, first_order)
        store_lanes(expected, d + LANE_COUNT, second_order)
        store_lanes(expected, d + 2 * LANE_COUNT, third_order)


@kernel
def sum_squared_differences(
    plane: PaddedPlane, pixel_indices: np.ndarray, square_sums: np.ndarray, counts: np.ndarray
) -> None:
    """Sum the squares of the forward and backward differences that start at the flat `pixel_indices` of `plane`.

    `square_sums` and `counts` receive one value for each type of difference, in the order of `DifferenceModel`.
    A difference that includes an unknown pixel is omitted.
    """
    for d in range(len(square_sums)):
        square_sums[d] = counts[d] = 0
    for pixel_index in pixel_indices:
        for first_lag in range(0, len(square_sums) // DIFFERENCE_ORDER_COUNT, LANE_COUNT):
            for sign in range(-1, 2, 2):
                value = broadcast_scalar(load_scalar(plane.values, pixel_index))
                previous_first_difference = broadcast_scalar(0)
                previous_second_difference = broadcast_scalar(0)
                for order_index in range(DIFFERENCE_ORDER_COUNT):
                    offset_row = DIFFERENCE_ORDER_COUNT + sign * (order_index + 1)
                    next_value = gather_lanes(plane.values, pixel_index, plane.lag_offsets, (offset_row, first_lag))
                    first_difference = next_value - value
                    difference = first_difference - previous_first_difference - previous_second_difference
                    value = next_value
                    previous_first_difference = first_difference
                    previous_second_difference = difference * order_index  # 0 until there is a second difference.

                    d = DIFFERENCE_ORDER_COUNT * first_lag + order_index * LANE_COUNT
                    square = difference * difference
                    # NaN fails both comparisons, so it adds 0 to the sum and to the count.
                    store_lanes(square_sums, d, load_lanes(square_sums, d) + maximum(square, 0))
                    store_lanes(counts, d, load_lanes(counts, d) + is_less_than(square, np.inf))
