"""Ordinary kriging of each cell in dual form, by Cholesky factorization: mean kᵀK⁻¹y and variance k₀ − kᵀK⁻¹k.

The unknown constant mean is eliminated by kriging the increments from the cell's first neighbor, the reference pixel
p₀. The increments at p and q have the covariance γ(p − p₀) + γ(q − p₀) − γ(p − q).
"""

import numpy as np

from inpaintkit.runtime.jit import kernel
from inpaintkit.solvers.krige.neighborhoods import MAX_NEIGHBOR_COUNT, Cells, PixelLists
from inpaintkit.solvers.krige.variogram import MAX_LAG_PIXELS, BasisFunctions

# A variogram is tabulated as a flat square array, with the lag (y, x) at `ZERO_LAG_INDEX + y * TABLE_WIDTH + x`.
TABLE_WIDTH = 2 * MAX_LAG_PIXELS + 1
ZERO_LAG_INDEX = MAX_LAG_PIXELS * TABLE_WIDTH + MAX_LAG_PIXELS
# Added to the diagonal of K, so that it stays positive definite when the data is perfectly smooth.
RELATIVE_JITTER = 1e-7
ABSOLUTE_JITTER = 1e-40
CHOLESKY_BLOCK_ROW_COUNT = 4  # These rows are computed together, so that each loaded value serves four sums.
MAX_LEAVE_ONE_OUT_COUNT = 32  # Neighbors of one cell.


@kernel
def solve_kriging_systems(
    values: np.ndarray,
    cells: Cells,
    group_starts: np.ndarray,
    basis: BasisFunctions,
    group_weights: np.ndarray,
    needs_variance: bool,
) -> np.ndarray:
    """Return the 3×N kriging means, variances and misfits of H×W `values` at the N targets of G groups of `cells`.

    `group_starts` is a slice of G + 1 elements of `Cells.group_starts`, and `group_weights` holds the G×K weights of
    `basis`. The misfit is that of the target's cell. It and the variance are 0 unless `needs_variance` is set.
    """
    targets = cells.targets
    neighbors = cells.neighbors
    first_cell, stop_cell = group_starts[0], group_starts[-1]
    result = np.zeros((3, targets.starts[stop_cell] - targets.starts[first_cell]))
    variogram = np.empty(TABLE_WIDTH * TABLE_WIDTH)
    matrix = np.zeros((MAX_NEIGHBOR_COUNT + CHOLESKY_BLOCK_ROW_COUNT, MAX_NEIGHBOR_COUNT))  # K, then its factor.
    neighbor_lags = np.empty(MAX_NEIGHBOR_COUNT, np.int64)
    neighbor_semivariances = np.empty(MAX_NEIGHBOR_COUNT)
    dual_weights = np.empty(MAX_NEIGHBOR_COUNT)  # y, then K⁻¹y.
    covariances = np.empty(MAX_NEIGHBOR_COUNT)
    group = 0
    for cell in range(first_cell, stop_cell):
        start = neighbors.starts[cell]
        count = neighbors.starts[cell + 1] - start - 1  # Without the reference pixel.
        reference_y, reference_x = neighbors.rows[start], neighbors.columns[start]
        if cell == group_starts[group]:
            max_lags = _find_max_lags(targets, neighbors, cell, group_starts[group + 1])
            _build_variogram_table(basis, group_weights[group], max_lags, variogram)
            group += 1

        for i in range(count):
            y, x = neighbors.rows[start + 1 + i], neighbors.columns[start + 1 + i]
            neighbor_lags[i] = (y - reference_y) * TABLE_WIDTH + x - reference_x
            dual_weights[i] = np.float64(values[y, x]) - values[reference_y, reference_x]
            neighbor_semivariances[i] = variogram[ZERO_LAG_INDEX + neighbor_lags[i]]
            _compute_covariances(variogram, neighbor_lags, neighbor_semivariances, neighbor_lags[i], i + 1, matrix[i])
        _factorize_cholesky(matrix, count)
        _solve_lower_triangular(matrix, dual_weights, count)
        _solve_upper_triangular(matrix, dual_weights, count)
        misfit = _compute_misfit(matrix, dual_weights, count, covariances) if needs_variance else 0.0

        for target in range(targets.starts[cell], targets.starts[cell + 1]):
            lag = (targets.rows[target] - reference_y) * TABLE_WIDTH + targets.columns[target] - reference_x
            result_index = target - targets.starts[first_cell]
            _compute_covariances(variogram, neighbor_lags, neighbor_semivariances, lag, count, covariances)
            result[0, result_index] = values[reference_y, reference_x] + _sum_products(covariances, dual_weights, count)
            result[2, result_index] = misfit
            if needs_variance:
                _solve_lower_triangular(matrix, covariances, count)
                prior_variance = 2 * variogram[ZERO_LAG_INDEX + lag]
                result[1, result_index] = max(prior_variance - _sum_products(covariances, covariances, count), 0.0)
    return result


@kernel
def _compute_misfit(factor: np.ndarray, dual_weights: np.ndarray, count: int, workspace: np.ndarray) -> float:
    """Return the mean squared standardized leave-one-out error of a sample of `count` neighbors. It is 1 on average.

    The standardized error of neighbor i is (K⁻¹y)ᵢ / √(K⁻¹)ᵢᵢ. `factor` is as written by `_factorize_cholesky`.
    """
    sample_count = min(count, MAX_LEAVE_ONE_OUT_COUNT)
    total = 0.0
    for sample in range(sample_count):
        neighbor = sample * count // sample_count
        for i in range(count):
            workspace[i] = i == neighbor
        _solve_lower_triangular(factor, workspace, count)
        total += dual_weights[neighbor] ** 2 / _sum_products(workspace, workspace, count)
    return total / max(sample_count, 1)


@kernel
def _find_max_lags(targets: PixelLists, neighbors: PixelLists, first_cell: int, stop_cell: int) -> tuple[int, int]:
    """Return the largest row lag and column lag within any one cell from `first_cell` to `stop_cell`, exclusive."""
    max_row_lag = max_column_lag = 0
    for cell in range(first_cell, stop_cell):
        top = left = 1 << 30
        bottom = right = 0
        for pixels in (targets, neighbors):
            for i in range(pixels.starts[cell], pixels.starts[cell + 1]):
                top = min(top, pixels.rows[i])
                bottom = max(bottom, pixels.rows[i])
                left = min(left, pixels.columns[i])
                right = max(right, pixels.columns[i])
        max_row_lag = max(max_row_lag, bottom - top)
        max_column_lag = max(max_column_lag, right - left)
    return max_row_lag, max_column_lag


@kernel
def _build_variogram_table(
    basis: BasisFunctions, weights: np.ndarray, max_lags: tuple[int, int], variogram: np.ndarray
) -> None:
    """Write the sum of `basis` with K `weights` into the flat table `variogram`, for lags up to `max_lags`."""
    max_row_lag, max_column_lag = max_lags
    cumulative_sills = np.zeros(len(weights) + 1)
    for k in range(len(weights)):
        cumulative_sills[k + 1] = cumulative_sills[k] + weights[k]
    for y in range(max_row_lag + 1):
        for x in range(-max_column_lag, max_column_lag + 1):
            column = np.uint64(MAX_LAG_PIXELS + x)  # An unsigned index needs no test for a negative value.
            total = cumulative_sills[basis.saturated_counts[y, column]]
            for k in range(basis.saturated_counts[y, column], len(weights)):
                total += weights[np.uint64(k)] * basis.variograms[y, column, np.uint64(k)]
            variogram[ZERO_LAG_INDEX + y * TABLE_WIDTH + x] = variogram[ZERO_LAG_INDEX - y * TABLE_WIDTH - x] = total


@kernel
def _compute_covariances(
    variogram: np.ndarray,
    neighbor_lags: np.ndarray,
    neighbor_semivariances: np.ndarray,
    lag: int,
    count: int,
    output: np.ndarray,
) -> None:
    """Write the covariances of the increment at `lag` with those of the first `count` neighbors into `output`.

    The lags are flat offsets in the table `variogram`, measured from the reference pixel.
    """
    semivariance = variogram[ZERO_LAG_INDEX + lag]
    for i in range(count):
        pair_index = np.uint64(ZERO_LAG_INDEX + lag - neighbor_lags[i])
        output[i] = semivariance + neighbor_semivariances[i] - variogram[pair_index]


@kernel
def _sum_products(first: np.ndarray, second: np.ndarray, count: int) -> float:
    """Return the dot product of the first `count` elements of `first` and `second`."""
    total = 0.0
    for i in range(count):
        total += first[i] * second[i]
    return total


@kernel
def _factorize_cholesky(matrix: np.ndarray, count: int) -> None:
    """Replace the lower triangle of the first `count` rows of `matrix` with its Cholesky factor.

    The diagonal receives the reciprocals of the factor's diagonal. `matrix` needs spare rows to complete the last
    block of `CHOLESKY_BLOCK_ROW_COUNT` rows, and those are overwritten with zeros.
    """
    for top in range(0, count, CHOLESKY_BLOCK_ROW_COUNT):
        for j in range(top):
            sum_0 = sum_1 = sum_2 = sum_3 = 0.0
            for k in range(j):
                value = matrix[j, k]
                sum_0 += value * matrix[top, k]
                sum_1 += value * matrix[top + 1, k]
                sum_2 += value * matrix[top + 2, k]
                sum_3 += value * matrix[top + 3, k]
            for i, total in enumerate((sum_0, sum_1, sum_2, sum_3)):
                matrix[top + i, j] = (matrix[top + i, j] - total) * matrix[j, j] * (top + i < count)
        for i in range(top, min(top + CHOLESKY_BLOCK_ROW_COUNT, count)):
            for j in range(top, i):
                matrix[i, j] = (matrix[i, j] - _sum_products(matrix[i], matrix[j], j)) * matrix[j, j]
            pivot = max(matrix[i, i] - _sum_products(matrix[i], matrix[i], i), 0.0)
            matrix[i, i] = 1 / np.sqrt(pivot + RELATIVE_JITTER * abs(matrix[i, i]) + ABSOLUTE_JITTER)


@kernel
def _solve_lower_triangular(factor: np.ndarray, vector: np.ndarray, count: int) -> None:
    """Replace the first `count` elements of `vector` with L⁻¹ times them, by forward substitution.

    `factor` holds L, as written by `_factorize_cholesky`.
    """
    for i in range(count):
        total = 0.0
        for k in range(i):
            total += factor[i, k] * vector[k]
        vector[i] = (vector[i] - total) * factor[i, i]


@kernel
def _solve_upper_triangular(factor: np.ndarray, vector: np.ndarray, count: int) -> None:
    """Replace the first `count` elements of `vector` with L⁻ᵀ times them, by back substitution.

    `factor` holds L, as written by `_factorize_cholesky`.
    """
    for i in range(count - 1, -1, -1):
        value = vector[i] * factor[i, i]
        vector[i] = value
        for k in range(i):
            vector[k] -= factor[i, k] * value
